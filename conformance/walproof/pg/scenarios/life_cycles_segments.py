"""A table of two files is cut back to about the end of its first, between incremental backups."""

from hypothesis import strategies as st

from walproof.pg.workloads.programs import Program, Verb, any_of, call, verb

LIFE_CYCLES = True
NARROW = True
# Each backup and each check reads all of a gigabyte.
LONG = True
SEGMENT_EDGE = True
SETTINGS = {"autovacuum": "off", "max_standby_streaming_delay": "0"}
IMAGES = 1

# VACUUM cuts a large relation only if that frees 1000 blocks.
_BLOCKS_IN_A_CUT = 1010


def _program(past_the_first_file: int, between: Verb) -> Program:
    return Program(
        "16MB",
        (
            verb("begin", "wal_keep_size", "young"),
            verb("resize", 2 * _BLOCKS_IN_A_CUT),
            verb("back_up"),
            verb("resize", _BLOCKS_IN_A_CUT),
            verb("increment"),
            verb("resize", past_the_first_file),
            between,
            verb("increment"),
        ),
    )


_between = call("restart", any_of(0, 1), any_of("immediate", "power"))
PROGRAMS = st.builds(_program, any_of(0, 1, -1), _between)
