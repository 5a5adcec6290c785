"""Hypothesis writes life cycles of up to three servers, and shrinks one that fails."""

from collections.abc import Iterator

from hypothesis import strategies as st

from walproof.pg.lifecycle.work import STATEMENTS
from walproof.pg.workloads.programs import (
    COMMIT_ALL,
    LEAVE_OPEN,
    Argument,
    Program,
    Verb,
    any_of,
    call,
    random_sql,
    verb,
)
from walproof.pg.workloads.sql_topics import TOPICS

LIFE_CYCLES = True
SETTINGS = {"autovacuum": "off", "max_standby_streaming_delay": "0"}
EXAMPLES = 6
IMAGES = 36

_server, _standby, _primary = any_of(0, 1, 2), any_of(1, 2), any_of(0)
_STOPS = "immediate", "fast", "power", "power, by file", "fast, then power"
_stop, _stop_or_crash = any_of(*_STOPS), any_of(*_STOPS, "process")
_UPHEAVALS = "restart", "fail_over", "stop", "clone", "back_up", "increment", "abandon_promotion"
_change = any_of(1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 22)
_few = any_of(0, 1, 2)
_maybe = st.none() | _change
_named = any_of(*STATEMENTS, "load", "shrink", "drop", "prepare", "finish prepared")
# Work takes far less time than what follows it, so several kinds come together.
_work = st.tuples(random_sql(), random_sql() | call("run", _named), st.none() | random_sql())
_crashing_work = random_sql(crash_at=_change, on=_server) | call(
    "run", _named, crash_at=_change, on=_server
)
_crashing_in_a_record = call("run", any_of("long record"), crash_at=_change)
_transact = call("transact", any_of(1, 8))
_increment = call("clone", _primary, incremental=any_of(True))
_restart = call("restart", _server, _stop_or_crash, crash_at=_maybe)
_takes_over = any_of("promotion", "recovery", "early recovery", "backup")
_setting = any_of(
    "track_commit_timestamp",
    "wal_log_hints",
    "wal_recycle",
    "wal_init_zero",
    "hot_standby_feedback",
)
_target = any_of("name", "xid", "lsn", "time")
_watch = call("watch", _standby, any_of(*TOPICS), seed=st.integers(0, 9999))
_to_wal_edge = call("to_edge", any_of("wal"), any_of("page", "segment"), any_of(0, 0, 8, 24, 200))
_to_xid_edge = call("to_edge", any_of("xids"), _few)
_to_multixact_edge = call("to_edge", any_of("multixacts"), any_of("offsets", "members"), _few)
_of_files = call("random_sql", any_of("databases", "tablespaces"), seed=st.integers(0, 9999))
_drop_all = call("run", any_of("drop all"))
_fail_over = call("fail_over", _standby, _stop)
_upheaval = _restart | _fail_over
_split = call("fail_over", _standby, _stop, split=any_of("switch", "vacuum", "long record"))
_catch_up, _increment_alone = call("catch_up"), call("increment")
_second_standby = call("clone", _primary) | st.none()
# The second standby is down through what follows, and then has to find its way.
_left_behind = st.tuples(
    call("clone", _primary), _catch_up, call("stop", any_of(2), _stop), _transact
)
_switch = call("run", any_of("switch", "long record"))
_to_the_first = call("fail_over", any_of(1), _stop)
_failovers = st.lists(
    st.tuples(
        call("checkpoint", any_of(1)), st.none() | _to_wal_edge | _switch, _to_the_first, _transact
    ),
    min_size=1,
    max_size=3,
)

_begin = call(
    "begin",
    any_of("wal_keep_size", "slots", "on", "always"),
    any_of("young", "young", "aged"),
    full_page_writes=any_of("on", "on", "off"),
    max_wal_size=any_of("64MB", "4MB"),
    wal_level=any_of("replica", "logical"),
    track_commit_timestamp=any_of("off", "on"),
)
# Each episode is a few verbs that belong together.
_Episodes = list[list[st.SearchStrategy[object]]]
_EPISODES: _Episodes = [
    [_transact],
    [_crashing_work],
    [_catch_up, st.none() | _to_wal_edge, _crashing_in_a_record, _catch_up],
    # The primary dies in mid-operation and stays down, so that its standbys' WAL ends there.
    [_second_standby, _catch_up, _crashing_in_a_record, _fail_over, _catch_up],
    [_second_standby, _catch_up, random_sql(crash_at=_change), _fail_over, _catch_up],
    [_work, _of_files, _drop_all, _catch_up, call("restart", _standby, _stop_or_crash)],
    [_work, call("checkpoint", _server, crash_at=_maybe)],
    [_work, call("checkpoint", _server), _catch_up],
    [_work, _restart, call("read", _standby)],
    [call("checkpoint", _standby), _work, _restart],
    [_watch, st.none() | call("restart", _standby, _stop_or_crash), _watch],
    [call("stop", _server, _stop, crash_at=_maybe), _work],
    [call("lag", _standby, any_of("disconnect", "pause")), _work, _upheaval],
    [_upheaval],
    [_upheaval],
    [_upheaval, _transact],
    [
        call("run", any_of("prepare", "load")),
        _to_xid_edge,
        call("run", any_of("prepare", "switch")),
        _upheaval,
    ],
    [_to_multixact_edge, call("run", any_of("multixact")), _upheaval],
    [_work, call("clone", _server)],
    [call("clone", _server, alone=_stop, crash_at=_maybe), _catch_up],
    [_work, call("clone", _server, meanwhile=any_of(*TOPICS))],
    [call("flip", _setting), _upheaval, _work, _restart],
    [
        _work,
        LEAVE_OPEN,
        call("checkpoint", _standby),
        _restart | call("clone", _server),
        _catch_up,
        COMMIT_ALL,
        _catch_up,
    ],
    [LEAVE_OPEN, st.none() | _watch, _upheaval, _catch_up, COMMIT_ALL, _catch_up],
    [
        _work,
        call("end_transactions"),
        call("run", any_of("freeze"), crash_at=_maybe, on=_server),
        _upheaval,
    ],
    [_left_behind, _failovers, _catch_up],
    [
        call("clone", _primary),
        call("commit_synchronously", any_of("FIRST", "ANY"), any_of(1, 2), _standby),
    ],
    [_work, _split, call("rewind", meanwhile=any_of(*TOPICS)), _catch_up],
    [call("back_up"), *[_work, _increment_alone] * 3],
    [
        call("back_up"),
        *[call("flip", any_of("summarize_wal")), call("restart", _primary, _stop), _work] * 2,
        _increment_alone,
    ],
    [_work, call("run", any_of("vacuum")), call("back_up"), _work, _transact, _increment],
    [call("back_up"), _work, _upheaval, _increment, _work, _increment],
    [call("back_up"), _work, call("fail_over", _standby, _stop, any_of("backup"))],
    [
        call("checkpoint", _standby),
        _work,
        call("fail_over", _standby, _stop, crash_at=_maybe),
        _work,
        call("restart", _primary, _stop_or_crash),
    ],
    [
        _work,
        _switch,
        call("fail_over", _standby, _stop, restartpoint_at=_change),
        call("restart", _primary, _stop_or_crash),
    ],
    [_work, _split, _work],
    [call("clone", _primary), _catch_up, _split, _catch_up],
    [_work, call("fail_over", _server, _stop, _takes_over), _catch_up],
]
# These need an archive, or none, or WAL that is kept for a backup.
_WITH_AN_ARCHIVE: _Episodes = [
    [_left_behind, _failovers, call("follow_the_archive", any_of(2))],
    [
        _work,
        _restart | call("fail_over", _standby, any_of("fast")),
        _work,
        call("follow_the_archive", _standby),
    ],
]
_WITHOUT_ONE: _Episodes = [[_transact, call("abandon_promotion", _standby, crash_at=_change)]]
_go_back = call("go_back", _standby, _stop, action=any_of(None, "pause", "shutdown"))
_GOING_BACK: _Episodes = [[_work, call("mark", _target), _work, _go_back]] * 2
_FITTING = {
    "wal_keep_size": _WITHOUT_ONE + _GOING_BACK,
    "slots": _WITHOUT_ONE,
    "on": _WITH_AN_ARCHIVE + _GOING_BACK,
    "always": _WITH_AN_ARCHIVE + _GOING_BACK,
}


def _flat(nested: object) -> Iterator[Verb]:
    if isinstance(nested, Verb):
        yield nested
    for each in nested if isinstance(nested, list | tuple) else ():
        yield from _flat(each)


def _sometimes(steps: st.SearchStrategy[object], one_in: int) -> st.SearchStrategy[object]:
    return any_of(*range(1, one_in), 0).flatmap(lambda n: st.none() if n else steps)


def _brink(has_an_archive: bool) -> st.SearchStrategy[object]:
    """States that cost little next to an upheaval, and so are piled up before one."""
    backlog = st.tuples(call("stall_archivers"), _switch) if has_an_archive else _switch
    # A writer would move the WAL off its edge.
    writer = _sometimes(call("keep_writing", any_of("walsender", "backend")), 4)
    return st.tuples(
        _sometimes(LEAVE_OPEN, 6),
        _sometimes(call("run", any_of("prepare")), 4),
        _sometimes(st.tuples(_to_multixact_edge, call("run", any_of("multixact"))), 8),
        _sometimes(_to_xid_edge, 6),
        _sometimes(backlog, 3),
        _sometimes(_to_wal_edge, 3).flatmap(lambda edge: st.just(edge) if edge else writer),
        _sometimes(call("checkpoint", _primary), 8),
    )


def _episode(steps: object, brink: object, nth: int, blow: dict[str, Argument]) -> list[Verb]:
    """The brink goes before one of its upheavals, and the blow with each crash in mid-operation."""
    verbs = [
        verb(each.name, *each.arguments, **dict(each.options), **blow)
        if "crash_at" in dict(each.options)
        else each
        for each in _flat(steps)
    ]
    upheavals = [number for number, each in enumerate(verbs) if each.name in _UPHEAVALS]
    if upheavals and all(each.name != "to_edge" for each in verbs):
        place = upheavals[nth % len(upheavals)]
        # It would start a server that has just crashed.
        if not place or "crash_at" not in dict(verbs[place - 1].options):
            verbs[place:place] = _flat(brink)
    return verbs


def _programs(begin: Verb) -> st.SearchStrategy[Program]:
    keeping = str(begin.arguments[0])
    steps = st.sampled_from(_EPISODES + _FITTING[keeping]).flatmap(lambda each: st.tuples(*each))
    blow = st.fixed_dictionaries(
        {"mishap": any_of(None, None, "error", "shutdown"), "times": any_of(None, None, 4)}
    )
    episode = st.builds(_episode, steps, _brink(keeping in ("on", "always")), _few, blow)
    # In three parts, so that one step of shrinking can drop a third of the program.
    parts = st.tuples(*[st.lists(episode, max_size=3)] * 3)
    verbs = parts.map(lambda drawn: (begin, *_flat(drawn)))
    return st.builds(Program, any_of("512kB", "16MB"), verbs)


PROGRAMS = _begin.flatmap(_programs)
