"""Hypothesis writes life cycles of up to three servers, and shrinks one that fails."""

import itertools

from hypothesis import strategies as st

from walproof.pg.lifecycle.work import STATEMENTS
from walproof.pg.workloads.programs import Program, Verb, any_of, call

LONG = True
LIFE_CYCLES = True
SETTINGS = {"autovacuum": "off"}
EXAMPLES = 3
IMAGES = 18

_server, _standby = any_of(0, 1, 2), any_of(1, 2)
_stop = any_of("immediate", "fast", "power", "power, by file")
_change = any_of(1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 22)
_few = any_of(0, 1, 2)
_maybe = st.none() | _change
_work = any_of(*STATEMENTS, "load", "shrink", "drop", "prepare", "finish prepared", "database")

_begin = call(
    "begin",
    any_of("wal_keep_size", "slots", "on", "always"),
    full_page_writes=any_of("on", "on", "off"),
    max_wal_size=any_of("64MB", "4MB"),
)
# Each episode is a few verbs that belong together.
_EPISODES = [
    [call("transact", any_of(1, 8))],
    [call("run", _work), call("run", _work)],
    [call("run", _work, crash_at=_change, on=_server)],
    [call("run", any_of("long record"), crash_at=_change)],
    [call("run", _work), call("checkpoint", _server, crash_at=_maybe)],
    [call("run", _work), call("restart", _server, _stop, crash_at=_maybe), call("read", _standby)],
    [call("stop", _server, _stop, crash_at=_maybe), call("run", _work)],
    [call("lag", _standby, any_of("disconnect", "pause")), call("run", _work)],
    [call("stall_archivers"), call("run", any_of("switch", "long record"))],
    [call("to_edge", any_of("wal"), any_of("page", "segment"), any_of(0, 8, 24, 200))],
    [call("to_edge", any_of("xids"), _few), call("run", any_of("prepare", "load", "switch"))],
    [
        call("to_edge", any_of("multixacts"), any_of("offsets", "members"), _few),
        call("run", any_of("multixact")),
    ],
    [call("clone", _server)],
    [call("back_up"), call("run", _work), call("clone", any_of(0), incremental=st.booleans())],
    [call("fail_over", _standby, _stop, crash_at=_maybe), call("run", _work)],
    [
        call("fail_over", _standby, _stop, restartpoint_at=_change),
        call("restart", any_of(0), _stop),
    ],
    [
        call(
            "fail_over", _server, _stop, any_of("promotion", "recovery", "early recovery", "backup")
        )
    ],
    [call("catch_up")],
]
_episode = st.sampled_from(_EPISODES).flatmap(lambda verbs: st.tuples(*verbs))
# In three parts, so that one step of shrinking can drop a third of the program.
_parts = st.tuples(*[st.lists(_episode, max_size=4)] * 3)


def _program(pool: str, begin: Verb, parts: tuple[list[tuple[Verb, ...]], ...]) -> Program:
    return Program(pool, (begin, *itertools.chain(*itertools.chain(*parts))))


PROGRAMS = st.builds(_program, any_of("512kB", "16MB"), _begin, _parts)
