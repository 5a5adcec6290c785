"""A known fault excuses what it causes, and nothing that only looks like it."""

from types import SimpleNamespace
from typing import NamedTuple

import pytest

from walproof.crash.history import History, Move, Sync, Write
from walproof.pg.finding import Finding
from walproof.pg.io import layout, renaming
from walproof.pg.lifecycle import timelines
from walproof.pg.outcome import known, story


class Seen(NamedTuple):
    version: str
    cause: str
    facts: tuple[str, ...] = ()

    def excuse(self):
        found = known.match(Finding("Any", self.cause, facts=frozenset(self.facts)), self.version)
        return found and found.id


INIT, STATE, WAL = "base/5/16400_init", "pg_twophase/000002E5", "pg_wal/000000010000000000000003"
OID_REUSED = ("wal_level = minimal", "a database has the OID of an earlier one")
UNPINNED = 'TRAP: failed Assert("BufferIsPinned(buffer)"), PID: 1, in BufferGetBlockNumber from'
IGNORED_WRITE = "pg_basebackup reports success after a write has failed\n"
NO_WAL = "a server has archived a segment that holds no WAL of its own\n000000010000000000000010"
IN_SEQUENCE = "the live server differs: in the sequence s (base/5/16400), block 0"
STILL_PREPARED = "the recovered server differs: it has the prepared transaction a too"
LACKS_PREPARED = "the recovered server differs: it lacks the prepared transaction a"
LACKS_A_PAGE = "lacks a page of the record"
LACKS_ENTRIES = "the recovered server differs: pg_commit_ts/0000 lacks entries"
LACKS_MEMBERS = "the recovered server differs: pg_multixact/members/0000 lacks entries"
LACKS_LOCK = "a standby lacks an exclusive lock that"
LOCKED_OUT = "a standby keeps a catalog locked, and takes no sessions\non the standby b"
NO_STATE = (
    "FATAL:  could not read two-phase state from WAL at 0/13455A0\n"
    "CONTEXT:  WAL redo at 0/13FFFE8 for XLOG/CHECKPOINT_SHUTDOWN: redo 0/13FFFE8;"
)
AT_A_SHUTDOWN = "\nIts redo began at a shutdown checkpoint."
NO_DIRECTORY = 'could not create directory "pg_tblspc/16419/PG_15_2/5": No such file or directory'
STRAYED = "a server has replayed WAL of a timeline that its target had left"
NO_PROGRESS = "pg_basebackup fails:\nERROR:  WAL summarization is not progressing"
NO_CHECKPOINT = "PANIC:  could not locate a valid checkpoint record"
PAST_THE_END = 'could not read block 9 in file "base/5/1": read only 0 of 8192 bytes\nbase/5/1 is'
OLD_BLOCK = "an incremental backup restores an old version of a block\nblock 7 of base/5/16400"
INVALID_LP = (
    "PANIC:  invalid lp\nCONTEXT:  WAL redo at 0/1 for Heap/DELETE: rel 1663/5/16384, blk 0"
)
STALE_BIT = "in the table t, the visibility map has a bit for block 3 that should be clear"
PAST_THE_MAP = (
    "the visibility map has a bit for block 0 that should be clear\n"
    "in the {} u, which has no such block"
)
CRASHED = "LOG:  startup process (PID 7) was terminated by signal 11: Segmentation fault, in "
IN_REDO = CRASHED + "{} from PerformWalRecovery\nCONTEXT:  WAL redo at 0/8 for {}/INSERT: offnum 1"
SUBSCRIBER_DIFFERS = "a subscriber that has caught up differs from the primary"
SUBSCRIBER_FAILS = "the subscriber does not follow the primary:\nERROR:  "
NO_SLOT = SUBSCRIBER_FAILS + 'replication slot "{}" does not exist'
MISCOUNT = "an index of t finds too {} rows, 160 for 108: {} Scan of the {} index i"
IN_A_DROP, EMPTIED = "passed in smgrdounlinkall", "then emptied base/5/16384"
WAL_REMOVED = "the standby b does not follow the primary a:\nsegment 9 has already been removed"
AHEAD = "the standby b does not follow the primary a:\n0/F00000 is ahead of the WAL flush position"
BAD_LENGTH = "the standby b does not follow a:\ninvalid contrecord length 22 (expected 16843001)"
NO_STATUS = (
    "FATAL:  could not access status of transaction {}\n"
    'DETAIL:  Could not open file "pg_xact/0000": No such file or directory.'
)

# By fault: a finding that it explains, and changes after each of which it does not.
CASES = {
    "truncation-not-synced": (
        Seen("18.6", INVALID_LP, ("no page images", "old lost size base/5/16384")),
        {"facts": ("old lost size base/5/16384",)},
        {"facts": ("no page images", "lost size base/5/16384")},
        {"facts": ("no page images", "old lost size base/5/1", "old lost write base/5/16384")},
        {"cause": "PANIC:  WAL contains references to invalid pages"},
    ),
    "drop-outlasts-checkpoint": (
        Seen("18.6", INVALID_LP, ("no page images", IN_A_DROP, EMPTIED)),
        {"facts": (IN_A_DROP, EMPTIED)},
        {"facts": ("no page images", "passed in RelationTruncate", EMPTIED)},
        {"facts": ("no page images", IN_A_DROP, "then emptied base/5/16390")},
        {"cause": "1 of 9 acknowledged commits missing"},
    ),
    "subscriber-confirms-unflushed": (
        Seen("18.6", SUBSCRIBER_DIFFERS, ("a subscriber crashed after a worker's restart",)),
        {"facts": ("a subscriber crashed",)},
        {"cause": f"{SUBSCRIBER_FAILS}duplicate key value"},
    ),
    "gist-index-only-scan": (
        Seen("18.6", MISCOUNT.format("many", "Index Only", "gist"), ("a rival has vacuumed",)),
        {"facts": ()},
        {"cause": MISCOUNT.format("few", "Index Only", "gist")},
        {"cause": MISCOUNT.format("many", "Bitmap Index", "gist")},
        {"cause": MISCOUNT.format("many", "Index Only", "btree")},
    ),
    "split-record-stuck": (
        Seen("15.20", f"{WAL_REMOVED}\nIt has that segment, in which its redo stands"),
        {"cause": WAL_REMOVED},
    ),
    "table-sync-slot-gone": (
        Seen("15.20", NO_SLOT.format("pg_1_sync_2_3"), ("a subscriber crashed",)),
        {"facts": ()},
        {"cause": NO_SLOT.format("s")},
    ),
    "stream-abort-unstreamed": (
        Seen("18.6", f"the subscriber c fails: {CRASHED}FileSetOpen from BufFileOpenFileSet"),
        {"version": "18.7"},
        {"version": "17.2"},
        {"cause": f"the subscriber c fails: {CRASHED}heap_insert"},
    ),
    "consistent-after-crash-restart": (
        Seen(
            "18.4",
            "the standby a fails: PANIC:  WAL contains references to invalid pages",
            ("a standby's postmaster has outlived a crash",),
        ),
        {"facts": ()},
        {"version": "18.6"},
    ),
    "restartpoint-outlasts-promotion": (
        Seen("18.6", NO_WAL, ("a restartpoint outlasted a promotion",)),
        {"facts": ("promotion",)},
    ),
    "unfinished-record-at-fork": (
        Seen(
            "18.6",
            f"{AHEAD}\nIts redo stands at the fork, in a record that was never finished.",
            ("a standby asked a new timeline for WAL that it lacks",),
        ),
        {"cause": AHEAD},
        {"facts": ()},
    ),
    "stale-record-length": (
        Seen("18.6", f"{BAD_LENGTH} at 0/BFFFF8"),
        {"cause": f"{BAD_LENGTH} at 0/B01FF8"},
    ),
    "unlogged-map-survives": (
        Seen("18.6", PAST_THE_MAP.format("unlogged table"), (f"lost name {INIT}",)),
        {"facts": (f"old lost name {INIT}",)},
        {"cause": PAST_THE_MAP.format("table")},
    ),
    "init-fork-exists": (
        Seen(
            "15.14",
            'FATAL:  could not create file "base/5/16400": File exists',
            (f"lost name {INIT}",),
        ),
        {"version": "21devel"},
        {"facts": (f"lost removal {INIT}",)},
        {"facts": ("lost name base/5/16400",)},
        {"cause": 'FATAL:  could not create file "base/5/16400": Permission denied'},
    ),
    "prepared-transaction-lost": (
        Seen("17.2", "lost: a prepared transaction", (f"new {STATE}",)),
        {"version": "16.9"},
        {"version": "19devel"},
        {"facts": ()},
        {"facts": (f"new {STATE}", "old lost name pg_twophase/000002E4")},
        {"cause": "lost: a prepared transaction, a replication slot"},
    ),
    "prepare-skipped": (
        Seen("18.6", "redo has skipped a PREPARE for a state file that it did not load"),
        {"version": "16.9"},
        {"version": "19devel"},
    ),
    "failed-wal-fsync": (
        Seen("18.0", "1 wrong row(s): row 7 is missing", (f"given up write {WAL}",)),
        {"version": "21devel"},
        {"facts": (f"lost write {WAL}",)},
        {"facts": (f"old given up write {WAL}",)},
        {"facts": ("given up write base/5/16400",)},
        {"cause": "1 of 9 acknowledged commits missing; the first is transaction 3"},
        {"cause": "a client was told that transaction 741 had committed, but the WAL ends"},
    ),
    "prepared-state-file-torn": (
        Seen(
            "16.15", f'FATAL:  incorrect size of file "{STATE}": 0 bytes', (f"lost write {STATE}",)
        ),
        {"version": "16.16"},
        {"version": "20.0"},
        {"facts": (f"old lost write {STATE}",)},
        {"facts": (f"lost write {STATE}", "old torn write pg_twophase/000002E4")},
        {"cause": 'FATAL:  incorrect size of file "pg_replslot/promised/state": 0 bytes'},
    ),
    "two-forks-in-a-segment": (
        Seen("15.20", f"{WAL_REMOVED}\nThat timeline began and ended in that segment."),
        {"cause": WAL_REMOVED},
    ),
    "database-oid-reused": (
        Seen("20devel", "PANIC:  could not open critical system index 2662", OID_REUSED),
        {"facts": OID_REUSED[:1]},
        {"facts": OID_REUSED[1:]},
        {"cause": "the table random_table_0 differs from what clients saw"},
    ),
    "half-dead-page-assertion": (
        Seen("20devel", 'TRAP: failed Assert("leafblkno == scanblkno"), File: "nbtpage.c"'),
        {"cause": 'TRAP: failed Assert("!P_ISHALFDEAD(opaque)"), File: "nbtpage.c"'},
    ),
    "brin-redo-assertion": (
        Seen("20devel", f"{UNPINNED} brin_redo", ("no page images",)),
        {"facts": ()},
        {"cause": f"{UNPINNED} heap_redo"},
    ),
    "bulk-write-misses-backup": (
        Seen(
            "15.20",
            'a standby fails as it follows the primary: index "i" contains unexpected zero page',
            ("copied between the record and the write of a new page",),
        ),
        {"facts": ()},
    ),
    "backup-label-unchecked": (
        Seen("18.3", f"{IGNORED_WRITE}backup_label"),
        {"version": "18.4"},
        {"cause": f"{IGNORED_WRITE}base.tar"},
    ),
    "recycled-segment-archived": (
        Seen("20devel", f"{NO_WAL}, in which its timeline ends"),
        {"cause": NO_WAL},
    ),
    "prepared-abort-lost": (
        Seen("15.18", STILL_PREPARED, ("held anywhere", "redo begins after ROLLBACK PREPARED")),
        {"version": "15.20"},
        {"facts": ("redo begins after ROLLBACK PREPARED",)},
        {"facts": ("held after XLogInsert of Transaction/COMMIT_PREPARED",)},
        {"cause": "the recovered server differs: it lacks the prepared transaction a"},
    ),
    "unlogged-sequence-reset": (
        Seen("18.4", "a write to the unlogged sequence s fails: bad magic number in sequence"),
        {"version": "18.5"},
        {"version": "19.0"},
        {"version": "20devel"},
        {"cause": "a write to the sequence s fails: bad magic number in sequence"},
        {"cause": "a write to the unlogged sequence s fails: could not read block 0"},
    ),
    "unlogged-bloom-index": (
        Seen("16.1", "using the unlogged bloom index i fails: could not read block 0"),
        {"version": "15.14"},
        {"cause": "using the bloom index i fails: could not read block 0"},
        {"cause": "using the unlogged gin index i fails: could not read block 0"},
        {"cause": "using the unlogged bloom index i fails: invalid page in block 3 of relation"},
    ),
    "sequence-set-logged": (
        Seen("15.20", f"{IN_SEQUENCE} was logged with log_cnt 32, so the replay gives 1 value(s)"),
        {"version": "21devel"},
        {"cause": f"{IN_SEQUENCE} has last_value 2 and log_cnt 31, and in the replay 1 and 0"},
    ),
    "brin-redo-crash": (
        Seen("18.6", IN_REDO.format("BufferGetBlockNumber", "BRIN"), ("no page images",)),
        {"version": "20devel"},
        {"facts": ()},
        {"facts": ("no page images", "the build leaves out page images")},
        {"cause": IN_REDO.format("PageAddItemExtended", "BRIN")},
        {"cause": IN_REDO.format("BufferGetBlockNumber", "Gin")},
    ),
    "recycled-wal-unsynced": (
        Seen("18.6", "1 of 9 acknowledged commits missing", ("renaming WAL", f"lost name {WAL}")),
        {"facts": (f"lost name {WAL}",)},
    ),
    "multixact-lost": (
        Seen("18.6", LACKS_MEMBERS, ("held after XLogInsert of MultiXact/CREATE_ID",)),
        {"facts": ("held before XLogInsert of MultiXact/CREATE_ID",)},
        {"cause": "the table t differs from what clients saw before\nabsent, not 3 rows"},
        {"cause": LACKS_ENTRIES},
    ),
    "crashed-lock-kept": (
        Seen("18.6", f"{LOCKED_OUT}\nThere has been a crash, and a transaction is prepared."),
        {"cause": LOCKED_OUT},
    ),
    "prepare-on-old-timeline": (
        Seen("15.20", f"the standby a fails: {NO_STATE} tli 3; prev tli 2; fpw true"),
        {"cause": f"the standby a fails: {NO_STATE} tli 3; prev tli 3; fpw true"},
    ),
    "prepared-lock-lost": (
        Seen("18.6", f"{LACKS_LOCK} a prepared transaction holds\non b{AT_A_SHUTDOWN}"),
        {"cause": f"{LACKS_LOCK} a prepared transaction holds\non b"},
        {"cause": f"{LACKS_LOCK} the primary holds\non b{AT_A_SHUTDOWN}"},
    ),
    "tablespace-not-synced": (
        Seen("15.20", NO_DIRECTORY, ("old lost name pg_tblspc/16419",)),
        {"facts": ("old lost name pg_tblspc/16419/PG_15_2/5",)},
        {"cause": 'could not open file "pg_tblspc/16419/PG_15_2/5/16420": No such file'},
    ),
    "old-timeline-restored": (
        Seen("15.20", f"{STRAYED}\nb restored 0211, and lacked 0311"),
        {"cause": f"{STRAYED}\nb restored 0211, and had 0311"},
    ),
    "summarizer-goes-back": (
        Seen("18.6", NO_PROGRESS, ("promotion", "the summarizer lacks WAL")),
        {"facts": ("promotion",)},
        {"facts": ("the summarizer lacks WAL",)},
    ),
    "summarizer-stopped-early": (
        Seen(
            "18.6",
            "the standby c is not promoted:\nWARNING:  still waiting for WAL summarization",
            ("promotion", "a shutdown waited for the summarizer"),
        ),
        {"facts": ("promotion",)},
        {"cause": "the standby c is not promoted:\nLOG:  archive recovery complete"},
    ),
    "stale-minimum-recovery-point": (
        Seen("15.20", "an index has a zero page", ("promotion", "stale minimum recovery point")),
        {"facts": ("promotion",)},
    ),
    "history-file-unlinked": (
        Seen("15.20", NO_CHECKPOINT, ("replacing a history file",)),
        {"version": "18.6"},
        {"facts": ()},
    ),
    "spgist-page-cache-ahead": (
        Seen("18.6", f"a server fails: {PAST_THE_END} the spgist index i"),
        {"cause": f"a server fails: {PAST_THE_END} the gist index i"},
        {"cause": f"using the spgist index i fails: {PAST_THE_END} the spgist index i"},
    ),
    "truncated-blocks-restored": (
        Seen("18.6", f"{OLD_BLOCK}, which VACUUM had cut off"),
        {"cause": OLD_BLOCK},
    ),
    "slot-moved-back": (
        Seen("18.6", "the slot a needs WAL that has been removed", ("a standby lacked WAL",)),
        {"facts": ()},
        {"cause": "the slot random_slot_0 needs WAL that has been removed"},
    ),
    "moved-table-aborted": (
        Seen(
            "18.6",
            "the index random_table_1_n_idx disagrees",
            ("moved and written random_table_1",),
        ),
        {"facts": ("moved and written random_table_0",)},
        {"cause": "the table random_table_1 differs from what clients saw"},
    ),
    "gone-page-checked": (
        Seen("19devel", "FATAL:  inconsistent page found", ("no page images", LACKS_A_PAGE)),
        {"facts": ("no page images",)},
        {"facts": (LACKS_A_PAGE,)},
        {"cause": "PANIC:  invalid max offset number"},
    ),
    "gist-deleted-flag": (
        Seen("18.6", "FATAL:  inconsistent page found\nCONTEXT:  WAL redo at 0/1 for Gist/DELETE"),
        {"version": "15.20"},
        {"cause": "FATAL:  inconsistent page found\nCONTEXT:  WAL redo for Gist/PAGE_UPDATE"},
    ),
    "visibility-map-stale": (
        Seen("18.4", STALE_BIT, ("incremental backup",)),
        {"version": "18.6"},
        {"facts": ()},
        {"cause": LACKS_ENTRIES},
    ),
    "summarizer-stuck": (
        Seen(
            "18.4",
            "the standby c is not promoted:\nstill waiting for WAL summarization",
            ("promotion",),
        ),
        {"version": "18.6"},
        {"cause": "the standby c is not promoted:\nwaiting for WAL to become available"},
    ),
    "moved-init-fork-lost": (
        Seen(
            "17.2",
            "reading the unlogged table t fails: no",
            ("lost an init fork that skipped WAL",),
        ),
        {"version": "16.9"},
        {"facts": (f"lost write {INIT}",)},
        {"cause": "reading the table t fails: could not read block 0"},
    ),
    "skipped-wal-torn": (
        Seen("15.20", 'FATAL:  invalid page in block 0 of relation "base/5/1"', ("skipped WAL",)),
        {"facts": ()},
        {"facts": ("skipped WAL", "old torn write base/5/16400")},
        {"cause": "I/O rule WalBeforePage: a page is written before its WAL is durable"},
    ),
    "relation-map-ahead": (
        Seen("18.6", "PANIC:  could not open", ("stopped before move base/5/pg_filenode.map",)),
        {"facts": ()},
        {"facts": ("lost name base/5/pg_filenode.map",)},
    ),
    "state-file-ahead": (
        Seen("18.6", LACKS_PREPARED, (f"stopped before move {STATE}",)),
        {"facts": (f"stopped before write {STATE}",)},
        {"cause": STILL_PREPARED},
    ),
    "database-drop-ahead": (
        Seen(
            "20devel",
            'FATAL:  "base/16384" is not a valid data directory',
            ("stopped before dropping a database",),
        ),
        {"facts": ()},
        {"cause": 'invalid page in block 0 of relation "base/5/16390"'},
        {"cause": "PANIC:  WAL contains references to invalid pages", "facts": ()},
    ),
    "slru-truncation-ahead": (
        Seen("18.6", LACKS_ENTRIES, ("stopped before move pg_commit_ts/0000",)),
        {"facts": ("stopped before write pg_commit_ts/0000",)},
        {"cause": LACKS_PREPARED},
    ),
    "first-xid-after-wraparound": (
        Seen("15.20", f"the primary a fails: {NO_STATUS.format(3)}"),
        {"cause": NO_STATUS.format(32768)},
        {"cause": NO_STATUS.format(4)},
    ),
    "visibility-map-torn": (
        Seen("19devel", "I/O rule TearIsRepairable: a write", ("visibility map", "no checksums")),
        {"version": "19.0"},
        {"version": "17.11"},
        {"facts": ("visibility map", "checksums")},
        {"facts": ("no checksums",)},
        {"cause": "I/O rule WalBeforePage: a page is written before its WAL is durable"},
    ),
}


@pytest.mark.parametrize("fault", [fault.id for fault in known.faults()])
def test_a_fault_does_not_excuse_a_near_miss(fault):
    seen, *changes = CASES[fault]
    assert seen.excuse() == fault
    assert [change for change in changes if seen._replace(**change).excuse()] == []


@pytest.mark.parametrize(
    ("steps", "races"),
    [
        ("sync rename write sync folder", [range(1, 5)]),
        ("sync rename write", [range(1, 4)]),
        ("sync rename sync folder write", []),
        # Neither is durable_rename, so each is a fault of its own.
        ("rename write sync folder", []),
        ("sync rename write sync rename", []),
    ],
)
def test_only_a_race_with_durable_rename_is_taken_for_one(steps, races):
    kinds = {
        "sync": Sync(1, 7, WAL, range(0)),
        "rename": Move(1, 7, WAL, (1, "old"), (1, "new")),
        "write": Write(2, 7, WAL, 0, b"x"),
        "folder": Sync(1, 1, "pg_wal", range(0)),
    }
    history = History(None, [kinds[each] for each in steps.split()], [])
    assert list(renaming.races(history)) == races


@pytest.mark.parametrize(
    ("log", "right"),
    [
        ("3.history 2:0x11", "3:0x11"),
        ("3.history 1:0x10", "2:0x10"),
        ("3.history 1:0x0F 2:0x10 3:0x11", None),
        # It had not heard of the new timeline, or had refused it.
        ("2:0x11 3.history", None),
        ("3.history forked 2:0x12", None),
    ],
)
def test_a_segment_strays_only_from_a_target_that_the_server_has(tmp_path, log, right):
    def name(short):
        number, _, segment = short.replace(".", ":").partition(":")
        return f"{int(number):08X}" + (".history" if "." in short else f"{int(segment, 0):016X}")

    (tmp_path / "00000003.history").write_text("1\t0/10000A0\tx\n\n2\t0/1144460\tx\n")
    sizes = SimpleNamespace(segment_size=1 << 20, segment_start=lambda p: int(p[-8:], 16) << 20)
    lines = (
        "forked off current" if each == "forked" else f'restored log file "{name(each)}"'
        for each in log.split()
    )
    found = timelines.stray_segment("\n".join(lines), tmp_path, sizes)
    assert (found and found[1]) == (right and name(right))


def test_only_the_emptying_of_a_databases_directory_counts_as_its_drop():
    def removal(name):
        return Move(1, 0, f"base/9/{name}", (0, name), None)

    a_table = [removal("16400"), Sync(1, 0, "global/pg_control", range(0))]
    the_database = [removal("1259"), removal("PG_VERSION"), removal("2600")]
    history = SimpleNamespace(
        steps=[*a_table, *the_database, Move(1, 0, "base/8/1", (0, ""), None)]
    )
    assert story._dropping_databases(history) == {2, 3, 4}


@pytest.mark.parametrize(
    ("files", "lacks"),
    [
        ({"base/5/9": 11}, False),
        ({"base/5/9": 10}, True),
        ({"base/5/9_vm": 11, "base/6/9": 11}, True),
    ],
)
def test_a_page_is_lacking_only_if_its_file_ends_before_it(files, lacks):
    sizes = SimpleNamespace(first_page=layout.first_page, block_size=8)
    image = SimpleNamespace(files={path: bytes(8 * blocks) for path, blocks in files.items()})
    cause = "blkref #0: rel 1663/5/9, blk 0 FPW; blkref #1: rel 1663/5/9, blk 10 FPW"
    assert story._lacks_a_redone_page(image, sizes, cause) == lacks
