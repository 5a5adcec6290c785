"""Each rule of StorageIo, broken and kept, and the saved traces of real servers."""

import re

import pytest

from walproof import paths
from walproof.pg.io import breaches
from walproof.pg.search import aim
from walproof.traces import file as trace_file
from walproof.traces import job, story
from walproof.traces.checker import Checkers
from walproof.traces.io import IO, IoConstants, IoEvent, PageImage
from walproof.traces.values import Step, Trace

WAL, FOLDER, DATA, BUFFER, CONTROL, NEXT_WAL = range(1, 7)
A, B = "5-1-main-0", "5-1-main-1"
NEVER = 10**6


def wal(lsn, *images, file=WAL):
    held = frozenset(PageImage(page, lsn) for page in images)
    return "WriteWal", {"file": file, "lsn": lsn, "images": held}


def sync(file, **fields):
    return "Sync", {"file": file, "pages": file == DATA, **fields}


def write(lsn, **fields):
    usual = {"file": DATA, "page": A, "fork": "main", "old_lsn": 5, "change": lsn, "sectors": 2}
    return "WritePage", {**usual, "lsn": lsn, **fields}


def copy(lsn, **fields):
    usual = {"file": BUFFER, "page": A, "fork": "main", "change": NEVER, "valid": True}
    return "WriteCopy", {**usual, "lsn": lsn, **fields}


def control(redo):
    return "WriteControl", {"file": CONTROL, "redo": redo, "lsn": redo}


LOGGED = [wal(20), sync(WAL)]
IMAGED = [wal(20, A), sync(WAL)]
COPIED = [*LOGGED, copy(20), sync(BUFFER)]
CHECKPOINT = [wal(40), sync(WAL), control(30)]
REUSE = copy(20, page=B, old_page=A)
RENAME = "Name", {"file": WAL, "folder": FOLDER}
RECYCLE = "RemoveWal", {"lsn": 25}

# A case's events, and the rules that the last of them breaks. The others break none.
CASES = {
    "image": ([*IMAGED, write(20)], ""),
    "no image": ([*LOGGED, write(20)], "TearIsRepairable"),
    "another page's image": ([wal(20, B), sync(WAL), write(20)], "TearIsRepairable"),
    "image before the redo point": (
        [*IMAGED, write(20), sync(DATA), *CHECKPOINT, write(40, old_lsn=20)],
        "TearIsRepairable",
    ),
    "image not durable": ([wal(20, A), write(5)], "TearIsRepairable"),
    "one sector": ([*LOGGED, write(20, sectors=1)], ""),
    "visibility map": ([*LOGGED, write(20, fork="vm")], ""),
    "visibility map ahead of WAL": ([write(20, fork="vm")], "WalBeforePage"),
    "exempt": ([write(20, fork="fsm"), write(20, fork="unlogged"), write(20, bulk=True)], ""),
    "WAL not synced": ([*IMAGED, wal(30), write(30)], "WalBeforePage"),
    "WAL written during the sync": (
        [*IMAGED, wal(30), sync(WAL, last=2), write(30)],
        "WalBeforePage",
    ),
    "earlier segment not synced": (
        [*IMAGED, wal(25), wal(30, file=NEXT_WAL), sync(NEXT_WAL), write(30)],
        "WalBeforePage",
    ),
    "segment's name volatile": ([*IMAGED, RENAME, wal(30), sync(WAL), write(30)], "WalBeforePage"),
    "segment's name durable": ([RENAME, *IMAGED, sync(FOLDER), write(20)], ""),
    "copy": ([*COPIED, write(20), sync(DATA), REUSE], ""),
    "copy not synced": ([*LOGGED, copy(20), write(20)], "TearIsRepairable"),
    "copy gone": ([*COPIED, REUSE, write(20)], "TearIsRepairable"),
    "copy stale": ([*LOGGED, copy(5, change=8), sync(BUFFER), write(20)], "TearIsRepairable"),
    "copy ahead of WAL": ([copy(20)], "WalBeforeCopy"),
    "copy not valid": ([*LOGGED, copy(20, valid=False)], "CopyIsValid"),
    "slot reused": ([*COPIED, write(20), REUSE], "CopyOutlivesWrite"),
    "slot reused, with a second copy": (
        [*COPIED, copy(20, slot=1), sync(BUFFER), write(20), REUSE],
        "",
    ),
    "checkpoint": ([*IMAGED, write(20), sync(DATA), *CHECKPOINT, sync(CONTROL), RECYCLE], ""),
    "checkpoint not flushed": ([*LOGGED, wal(40), control(30)], "WalBeforeControl"),
    "data not synced": (
        [*IMAGED, write(20), *CHECKPOINT],
        "DataBeforeControl RedoPointKeepsRepair",
    ),
    "an old change under a new LSN": (
        [*IMAGED, wal(35, A), sync(WAL), write(35, change=20), *CHECKPOINT],
        "DataBeforeControl",
    ),
    "a change written during the sync": (
        [
            *IMAGED,
            write(20),
            wal(35, A),
            sync(WAL),
            write(25, old_lsn=20),
            write(35, old_lsn=25),
            sync(DATA, last=5),
            *CHECKPOINT,
        ],
        "DataBeforeControl",
    ),
    "a synchronous write over an unsynced one": (
        [*IMAGED, write(15), write(20, old_lsn=15), sync(DATA, first=4), *CHECKPOINT],
        "",
    ),
    "zeros over a logged page": ([write(0)], "TearIsRepairable"),
    "zeros over a new page": ([write(0, old_lsn=0)], ""),
    "hints not synced": ([*IMAGED, write(5), *CHECKPOINT], "RedoPointKeepsRepair"),
    "truncated": ([*IMAGED, write(20), ("Cut", {"file": DATA}), *CHECKPOINT], ""),
    "page skipped": ([*LOGGED, *CHECKPOINT, write(20, sectors=1)], "CheckpointSkipsNoPage"),
    "control file not synced": ([*CHECKPOINT, RECYCLE], "ControlBeforeRecycling"),
}


@pytest.fixture(scope="module")
def broken():
    def judge(events, checksums=True):
        steps = [Step(action="Init", state=IoEvent(lsn=12, redo=10))]
        for at, (action, fields) in enumerate(events, 1):
            steps.append(Step(action=action, state=IoEvent(**{"at": at, "last": at, **fields})))
        found = breaches.find(Trace(IO, IoConstants(checksums), steps), checkers)
        assert {breach.line for breach in found} <= {len(events)}
        return " ".join(breach.rule for breach in found)

    with Checkers() as checkers:
        yield judge


@pytest.mark.parametrize("case", CASES)
def test_rule(broken, case):
    events, rules = CASES[case]
    assert broken(events) == rules


def test_hints_can_tear_only_with_checksums(broken):
    assert broken([write(5)]) == "TearIsRepairable"
    assert broken([write(5)], checksums=False) == ""
    assert broken([*LOGGED, write(20)], checksums=False) == "TearIsRepairable"


def test_the_visibility_map_needs_repair_only_without_checksums(broken):
    # Clearing a bit leaves the page's LSN as it is.
    for torn in ([write(5, fork="vm")], [*LOGGED, write(20, fork="vm")]):
        assert broken(torn) == ""
        assert broken(torn, checksums=False) == "TearIsRepairable"
    assert broken([write(5, fork="vm", sectors=1)], checksums=False) == ""
    assert broken([*IMAGED, write(20, fork="vm")], checksums=False) == ""


def test_every_rule_has_a_case_and_an_aim():
    rules = set(re.findall(r'Of\("(\w+)"', (paths.SPECS / "StorageIo.tla").read_text()))
    assert rules == aim.AIMS.keys() == {rule for _, told in CASES.values() for rule in told.split()}


def test_the_saved_traces_of_the_posted_buffer_break_their_rules():
    files = [
        paths.TRACES / f"io-dwb-{name}.ndjson" for name in ("checkpoint-checksum", "wraparound")
    ]
    checksum, wraparound = job.check(files)
    assert (checksum.property, wraparound.property) == ("CopyIsValid", "CopyOutlivesWrite")
    assert "over the copy of block" in wraparound.timeline[-1].note
    assert story.timeline(trace_file.read(files[1])) == wraparound.timeline
