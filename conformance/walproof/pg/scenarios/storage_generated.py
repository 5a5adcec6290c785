"""Hypothesis writes the programs, and shrinks one that fails. Simpler choices come first."""

import itertools

from hypothesis import strategies as st

from walproof.pg.scenarios import _broad
from walproof.pg.workloads.programs import any_of, call, runnable

SETTINGS = {**_broad.SETTINGS, "min_wal_size": "2MB", "max_wal_size": "4MB"}
STANDBY = True
EXAMPLES = 5
IMAGES = 20

_table = any_of("a", "b")
_checkpoint = call("run", any_of("CHECKPOINT"))
_transact = call(
    "transact",
    any_of(2, 10, 40),
    clients=any_of(1, 4),
    rows=any_of(1, 8, 40),
    deleting=any_of(None, 0.9),
    meanwhile=any_of(None, "CHECKPOINT", "VACUUM items"),
)
_upkeep = any_of(
    "SELECT count(payload) FROM items",
    "VACUUM items",
    "VACUUM (FREEZE) items",
    "SELECT pg_switch_wal()",
    "REINDEX TABLE items",
    "VACUUM FULL items",
)
_side_table = st.one_of(
    call("load", _table, any_of(1, 300, 1500)),
    call("shrink", _table, any_of(1, 100)),
    call("drop", _table),
)
_script = call(
    "script",
    any_of(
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
        *[_checkpoint, _transact, call("run", _upkeep), _side_table] * 2,
        _transact,
        _script,
        call("reload", any_of("wal_compression"), any_of("pglz", "off")),
        call("crash_and_restart"),
    ]
).flatmap(lambda chosen: chosen)
# In three parts, so that one step of shrinking can drop a third of the program.
_verbs = st.tuples(*[st.lists(_verb, max_size=5)] * 3).map(itertools.chain.from_iterable)

PROGRAMS = st.builds(runnable, any_of("256kB", "512kB", "2MB", "16MB"), _verbs)
