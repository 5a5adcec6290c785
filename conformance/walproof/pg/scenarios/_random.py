"""Programs of random SQL, for the scenarios that differ only in their settings."""

import itertools

from hypothesis import strategies as st

from walproof.pg.workloads.programs import (
    COMMIT_ALL,
    LEAVE_OPEN,
    Program,
    Verb,
    any_of,
    call,
    random_sql,
)

_between = any_of(*["checkpoint"] * 3, *["evict"] * 2, "crash_and_restart").flatmap(call)
_straddling = st.tuples(LEAVE_OPEN, call("checkpoint"), COMMIT_ALL)
_episode = st.tuples(random_sql()) | st.tuples(random_sql(), _between) | _straddling
# In three parts, so that one step of shrinking can drop a third of the program.
_parts = st.tuples(*[st.lists(_episode, max_size=3)] * 3)


def _program(pool: str, parts: tuple[list[tuple[Verb, ...]], ...]) -> Program:
    return Program(pool, tuple(itertools.chain(*itertools.chain(*parts))))


PROGRAMS = st.builds(_program, any_of("512kB", "1MB"), _parts)
