"""The posted double-write patch: what a build of it does, tied to the models in models/dwb.

The build's faults can mask each other. So each case opens the saved crash image, and asserts what
the buffer held for the damaged page. Saved traces of such runs are checked without the build.
"""

import contextlib
import os
import re
import struct
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import NamedTuple

import pytest
from msgspec import structs

from walproof import paths
from walproof.cluster import installation, sandbox
from walproof.crash.disk import Disk
from walproof.crash.history import Write
from walproof.models import manifest
from walproof.pg.finding import INVALID_PAGE
from walproof.pg.harness import Harness
from walproof.pg.io import breaches, layout, sums
from walproof.pg.io.formats import dwbuf
from walproof.pg.outcome import saved
from walproof.pg.run import runner
from walproof.pg.scenario import Scenario
from walproof.pg.search import trial
from walproof.traces import file
from walproof.traces.checker import Checkers
from walproof.traces.io import IoEvent
from walproof.traces.values import Step

BIN = os.environ.get("WALPROOF_DWB_BIN") and Path(os.environ["WALPROOF_DWB_BIN"]).absolute()
SEED = os.environ.get("WALPROOF_DWB_SEED", "0")
PROPERTY = {m.entry.name: m.entry.property for m in manifest.load(paths.MODELS / "dwb")}
BLOCK = 8192
NO_START, AT_ONCE, AFTER_RESTART = "will not start", "finds the damage", "after a clean restart"

needs_build = pytest.mark.skipif(
    not BIN, reason="set WALPROOF_DWB_BIN to the bin folder of baotiao/postgres at 59e27587ff"
)


class Slot(NamedTuple):
    lsn: int
    # Whether the page in it has its checksum.
    usable: bool


def lsn_of(page):
    high, low = struct.unpack_from("<II", page)
    return high << 32 | low


def has_checksum(page, block):
    return int.from_bytes(page[8:10], "little") == sums.page_checksum(page, block)


class Wreck:
    """A violation, with its crash image and the log of the recovery."""

    def __init__(self, result):
        folder = Path(result["saved"])
        self.property, self.cause = result["property"], result["cause"]
        self.when = result["timeline"][-1]["note"]
        self.damage = {rule["rule"]: rule.get("damage") for rule in result.get("broken_rules", ())}
        self.log = (folder / "server.log").read_text()
        _, image, _ = saved.load_case(folder)
        self.files = {path: bytes(content) for path, content in image.files.items()}
        self.point = image.point
        self.redo = layout.checkpoint_and_redo(self.files[layout.CONTROL_FILE])[1]
        self.trace = file.read(folder / "io.ndjson") if self.damage else None

    @property
    def invalid(self):
        """The page that the server complains of, as a path and a block."""
        block, path = INVALID_PAGE.search(self.cause).groups()
        return path, int(block)

    @property
    def repaired(self):
        found = re.findall(r"recovered torn page \d+/(\d+)/(\d+) fork 0 block (\d+)", self.log)
        return {(f"base/{database}/{name}", int(block)) for database, name, block in found}

    @property
    def is_silent(self):
        return AT_ONCE in self.when and not re.search("WARNING|ERROR|FATAL|PANIC", self.log)

    def home(self, path, block):
        return self.files[path][block * BLOCK :][:BLOCK]

    def copies(self, path, block):
        """The page's whole slots, in the order in which repair would prefer them."""
        page = layout.first_page(path)._replace(block=block)
        start, size = dwbuf.slots(BLOCK)
        found = []
        for content in (self.files[name] for name in sorted(filter(dwbuf.PATH.match, self.files))):
            for at in range(start, len(content), size):
                copy = dwbuf.read(content[at : at + size])
                if copy and copy.page == page and copy.intact:
                    found.append(Slot(lsn_of(copy.content), has_checksum(copy.content, block)))
        return sorted(found, key=lambda slot: -slot.lsn)

    def has_good_copy(self, path, block):
        """Whether repair would pick a usable copy that is no older than the torn page."""
        needed = max(lsn_of(self.home(path, block)), self.redo)
        return any(best.usable and best.lsn >= needed for best in self.copies(path, block)[:1])

    def events(self, action, path, block):
        """That page's events in the recording."""
        word = f"{'-'.join(path.split('/')[1:])}-main-{block}"
        return [s.state for s in self.trace.steps if (s.action, s.state.page) == (action, word)]


@pytest.fixture
def wreck(walproof):
    """Runs a scenario with the buffer off, which must hold, and then with it on."""

    def run(scenario, *settings):
        def outcome(buffer):
            options = ["--bin", BIN, "--seed", SEED, "--scenario", scenario]
            for setting in (f"double_write_buffer={buffer}", *settings):
                options += ["-c", setting]
            done = walproof("pg", *options, results=True)
            [result] = done.results
            return done.returncode, result

        status, control = outcome("off")
        assert (status, control["outcome"]) == (0, "holds"), control
        assert control["crash_images"] > 0
        status, result = outcome("on")
        assert (status, result["outcome"]) == (1, "violated"), result
        return Wreck(result)

    return run


@needs_build
def test_repair_not_persisted(wreck):
    found = wreck("storage-freeze")
    assert found.property == PROPERTY["dwb-repair-not-persisted"]
    # A comparison of pages, where the image gets one, sees it before any read does.
    if torn := re.search(r"\((\S+)\), block (\d+) is still torn", found.cause):
        assert (torn[1], int(torn[2])) in found.repaired
    else:
        assert AFTER_RESTART in found.when
        assert found.invalid in found.repaired


@needs_build
def test_hint_tear(wreck):
    found = wreck("storage-reads")
    assert found.property == PROPERTY["dwb-hint-tear"]
    assert AT_ONCE in found.when
    assert found.has_good_copy(*found.invalid)
    assert found.invalid not in found.repaired


@needs_build
def test_wraparound(wreck):
    found = wreck("storage-second-crash", "double_write_buffer_size=1")
    assert found.property == found.damage["CopyOutlivesWrite"] == PROPERTY["dwb-wraparound"]
    assert NO_START in found.when
    assert not found.copies(*found.invalid)
    # It had a good copy. No checkpoint has ended since, so it was no reset that freed the slot.
    last = [c for c in found.events("WriteCopy", *found.invalid) if c.at < found.point][-1]
    assert last.valid
    controls = [step.state.at for step in found.trace.steps if step.action == "WriteControl"]
    assert not [at for at in controls if last.at < at < found.point]


@needs_build
def test_checkpoint_checksum(wreck):
    found = wreck("storage-eviction")
    assert found.property == found.damage["CopyIsValid"] == PROPERTY["dwb-checkpoint-checksum"]
    assert NO_START in found.when
    best = found.copies(*found.invalid)[0]
    assert not best.usable
    assert found.redo < best.lsn <= lsn_of(found.home(*found.invalid))


@needs_build
def test_copy_ahead_of_wal(wreck):
    found = wreck("storage-stalled-wal")
    assert "WalBeforeCopy" in found.damage
    # The model mends the copy's checksum, and is silent. As posted, repair refuses the copy.
    assert found.property == PROPERTY["dwb-checkpoint-checksum"]
    assert NO_START in found.when
    ahead, good, *_ = found.copies(*found.invalid)
    assert good == Slot(lsn_of(found.home(*found.invalid)), usable=True)
    # It was made before the first crash, and still outranks the copy made after it.
    made = [copy.lsn for copy in found.events("WriteCopy", *found.invalid)]
    assert ahead.lsn > good.lsn
    assert made.index(ahead.lsn) < made.index(good.lsn)


@needs_build
def test_stale_slot(wreck):
    found = wreck("storage-slow-checkpoint")
    assert found.property == found.damage["CopyOutlivesWrite"] == "AckedCommitsSurvive"
    assert found.is_silent
    [page] = found.repaired
    restored = found.copies(*page)[0].lsn
    # The model's NoStalePageServed: the last checkpoint left a later version on disk.
    assert any(restored < write.lsn <= found.redo for write in found.events("WritePage", *page))


@needs_build
def test_no_checksums(wreck):
    found = wreck("storage-no-checksums")
    assert found.property == PROPERTY["dwb-no-checksums"]
    assert found.is_silent
    assert "wrong row" in found.cause
    assert not found.repaired
    assert "CopyOutlivesWrite" not in found.damage


@needs_build
def test_recovery_reuses_slots(wreck):
    found = wreck("storage-smaller-pool")
    assert found.property == PROPERTY["dwb-recovery-reuses-slots"]
    assert NO_START in found.when
    # The copy was there when recovery began, and gone when redo first read the page.
    assert found.has_good_copy(*found.invalid)
    assert found.invalid not in found.repaired


@needs_build
def test_backup_without_images(wreck):
    found = wreck("storage-backup")
    # The harness has no BackupRestores: a backup is judged as a crash image is.
    assert (found.property, "backup_label" in found.files) == ("NoTornPageServed", True)
    assert NO_START in found.when
    assert not found.has_good_copy(*found.invalid)
    assert found.invalid not in found.repaired
    # Given an image in the page's first record, redo would not have read the page at all.
    assert "WAL redo at" in found.cause
    assert "FPW" not in found.cause


@needs_build
def test_failed_fsync(wreck):
    """As in rule-drop-cache-at-start: redo skips a cached page whose write was dropped."""
    found = wreck("storage-failed-fsync")
    # Redo may also stumble over the old page that a later power loss brings back.
    damage = ("AckedCommitsSurvive", "RecoveredIsPrefix", "RecoverySucceeds")
    assert found.damage["CheckpointSkipsNoPage"] in damage


@needs_build
def test_repair_works():
    """Update, evict, update, crash, tear."""

    def drive(work):
        for keys in (range(0, 240, 8), range(4, 240, 8)):
            work.evict()
            work.transact(1, clients=1, rows=len(keys), deleting=0, keys=keys)

    def recover(harness):
        scenario = Scenario("repair", {"shared_buffers": "512kB"}, drive=drive)
        [recorded] = runner.record(harness, scenario, Random(1)).recordings
        assert len(recorded.ledger.commits) == 2
        [items] = [path for path, name in recorded.glossary.relations.items() if name == "items"]

        def tear_first_page(step, sectors):
            torn = isinstance(step, Write) and (step.path, step.offset) == (items, 0)
            return [not torn or sector == 0 for sector in range(sectors)]

        disk = Disk(recorded.history)
        disk.advance(recorded.span[-1])
        image = disk.crash(tear_first_page)
        assert not has_checksum(image.files[items].read(0, BLOCK), 0)
        without = replace(recorded, settings={**recorded.settings, "double_write_buffer": "off"})
        return [
            trial.judge(harness, each.case(image), image, each.reference(image)).findings
            for each in (recorded, without)
        ]

    def with_harness(box):
        with contextlib.ExitStack() as stack:
            installed = installation.identify(box, BIN)
            return recover(Harness(stack, box, installed, {"double_write_buffer": "on"}))

    with_buffer, without_buffer = sandbox.within(with_harness)
    assert with_buffer == []
    assert without_buffer[0].property == PROPERTY["dwb-restart-without-buffer"]


@pytest.fixture(scope="module")
def broken():
    """The rules that TLC finds broken in those steps of a trace, each with its event."""

    def judge(trace, steps=None):
        trace = replace(trace, steps=steps or trace.steps)
        found = breaches.find(trace, checkers)
        return {breach.rule: trace.steps[breach.line].state for breach in found}

    with Checkers() as checkers:
        yield judge


def saved_trace(model):
    assert PROPERTY[model], "the trace is named after a model of a fault"
    return file.read(paths.TRACES / f"io-{model}.ndjson")


def states(trace, action):
    return [step.state for step in trace.steps if step.action == action]


def synced_before_last_step(trace):
    """The steps, had the written page's file been synced in time."""
    write = states(trace, "WritePage")[-1]
    sync = IoEvent(at=write.at + 1, file=write.file, last=write.at, pages=True)
    return [*trace.steps[:-1], Step(action="Sync", state=sync), trace.steps[-1]]


def test_trace_of_wraparound(broken):
    trace = saved_trace("dwb-wraparound")
    [(rule, reuse)] = broken(trace).items()
    copy, _ = states(trace, "WriteCopy")
    assert (rule, reuse.slot, reuse.old_page) == ("CopyOutlivesWrite", copy.slot, copy.page)
    assert all(control.at < copy.at for control in states(trace, "WriteControl"))
    assert not broken(trace, synced_before_last_step(trace))


def test_trace_of_checkpoint_checksum(broken):
    trace = saved_trace("dwb-checkpoint-checksum")
    [(rule, copy)] = broken(trace).items()
    assert rule == "CopyIsValid"
    mended = Step(action="WriteCopy", state=structs.replace(copy, valid=True))
    assert not broken(trace, [*trace.steps[:-1], mended])


def test_trace_of_copy_ahead_of_wal(broken):
    trace = saved_trace("dwb-copy-ahead-of-wal")
    found = broken(trace)
    assert found.keys() == {"WalBeforeCopy", "CopyIsValid"}
    ahead, later = found["WalBeforeCopy"], states(trace, "WriteCopy")[-1]
    assert all(wal.lsn < ahead.lsn for wal in states(trace, "WriteWal"))
    assert (later.page, later.valid) == (ahead.page, True)
    assert later.lsn < ahead.lsn


def test_trace_of_stale_slot(broken):
    trace = saved_trace("dwb-stale-slot")
    [(rule, reuse)] = broken(trace).items()
    assert rule == "CopyOutlivesWrite"
    slots = {(copy.file, copy.slot): copy for copy in states(trace, "WriteCopy")}
    [left] = [copy for copy in slots.values() if copy.page == reuse.old_page]
    # All that is left is a valid copy which lacks a change that redo will not replay.
    assert left.valid
    assert left.change <= states(trace, "WriteControl")[-1].redo
    assert not broken(trace, synced_before_last_step(trace))


@needs_build
def test_a_standby_without_the_buffer_is_unprotected(walproof):
    def run(mode):
        arguments = ["-c", f"double_write_buffer={mode}", "--scenario", "streaming-other-settings"]
        [result] = walproof("pg", "--bin", BIN, *arguments, "--seed", SEED, results=True).results
        return result

    assert run("off")["outcome"] == "holds"
    wreck = Wreck(result := run("on"))
    assert wreck.property == "NoTornPageServed" and "dwb-standby-unprotected" in PROPERTY
    assert NO_START in wreck.when and "WAL redo" in wreck.cause
    assert "double_write_buffer" not in saved.load_case(Path(result["saved"]))[0].case.settings
