"""A logical subscriber follows the primary through the crashes of either."""

import itertools

from hypothesis import strategies as st

from walproof.pg.workloads.programs import Program, Verb, any_of, call, verb

LIFE_CYCLES = True
NARROW = True
LONG = True
SETTINGS = {
    "autovacuum": "off",
    "max_standby_streaming_delay": "0",
    "logical_decoding_work_mem": "64kB",
}
EXAMPLES = 2
IMAGES = 4

_BEGIN = verb("begin", "slots", "young", wal_level="logical", max_wal_size="4MB")
_SUBSCRIBER = 3

_options = st.tuples(
    any_of("streaming = off", "streaming = on"),
    any_of("", ", two_phase = on"),
    any_of("", ", synchronous_commit = local"),
)
_subscribe = call("subscribe", _options.map("".join))
_server = any_of(0, _SUBSCRIBER)
_stop = any_of("immediate", "fast", "power", "power, by file", "fast, then power", "process")
_maybe = st.none() | any_of(1, 2, 3, 4, 6, 8, 12)
_topic = any_of("rows", "rows", "subtransactions", "prepared", "rewrites", "catalogs", "slots")
_work = call("random_sql", _topic, seed=st.integers(0, 9999), crash_at=_maybe, on=_server)
_then = st.one_of(
    call("restart", _server, _stop),
    call("checkpoint", _server, crash_at=_maybe),
    call("stop", any_of(_SUBSCRIBER), any_of("fast", "power")),
    call("publish"),
    call("catch_up"),
)


def _program(pool: str, subscribe: Verb, episodes: list[tuple[Verb, Verb]]) -> Program:
    return Program(pool, (_BEGIN, subscribe, *itertools.chain(*episodes)))


_episodes = st.lists(st.tuples(_work, _then), max_size=8)
PROGRAMS = st.builds(_program, any_of("16MB", "1MB"), _subscribe, _episodes)
