"""Hypothesis writes the programs, and shrinks one that fails. Simpler choices come first."""

import itertools

from hypothesis import strategies as st

from walproof.pg.scenarios import _broad
from walproof.pg.workloads.programs import runnable, verb

SETTINGS = {**_broad.SETTINGS, "min_wal_size": "2MB", "max_wal_size": "4MB"}
STANDBY = True
EXAMPLES = 5
IMAGES = 20


def _any(*choices: object) -> st.SearchStrategy[object]:
    return st.sampled_from(choices)


def _call(
    name: str, *arguments: st.SearchStrategy[object], **options: st.SearchStrategy[object]
) -> st.SearchStrategy[object]:
    return st.builds(verb, st.just(name), *arguments, **options)


_table = _any("a", "b")
_checkpoint = _call("run", _any("CHECKPOINT"))
_transact = _call(
    "transact",
    _any(2, 10, 40),
    clients=_any(1, 4),
    rows=_any(1, 8, 40),
    deleting=_any(None, 0.9),
    meanwhile=_any(None, "CHECKPOINT", "VACUUM items"),
)
_upkeep = _any(
    "SELECT count(payload) FROM items",
    "VACUUM items",
    "VACUUM (FREEZE) items",
    "SELECT pg_switch_wal()",
    "REINDEX TABLE items",
    "VACUUM FULL items",
)
_side_table = st.one_of(
    _call("load", _table, _any(1, 300, 1500)),
    _call("shrink", _table, _any(1, 100)),
    _call("drop", _table),
)
_script = _call(
    "script",
    _any(
        "btree",
        "gin",
        "gist",
        "brin_hash",
        "heap",
        "transactions",
        "unlogged",
        "logical",
        "databases",
    ),
)
# A verb that is named twice is chosen twice as often.
_verb = st.sampled_from(
    [
        *[_checkpoint, _transact, _call("run", _upkeep), _side_table] * 2,
        _transact,
        _script,
        _call("reload", _any("wal_compression"), _any("pglz", "off")),
        _call("crash_and_restart"),
    ]
).flatmap(lambda chosen: chosen)
# In three parts, so that one step of shrinking can drop a third of the program.
_verbs = st.tuples(*[st.lists(_verb, max_size=5)] * 3).map(itertools.chain.from_iterable)

PROGRAMS = st.builds(runnable, _any("256kB", "512kB", "2MB", "16MB"), _verbs)
