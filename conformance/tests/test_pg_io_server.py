"""The decoder and the aimed crashes, on recordings of a real server."""

import functools
import re
import struct
import subprocess
import threading
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

from walproof.crash.history import FailedSync, Sync, Write
from walproof.pg import installation, recording, recovery, sandbox
from walproof.pg.io import aim, breaches, events, formats, layout, sums
from walproof.pg.io.formats import dwbuf
from walproof.pg.io.log import Log
from walproof.pg.io.review import review
from walproof.pg.scenarios import Scenario
from walproof.results import BrokenRule, Result
from walproof.traces import file
from walproof.traces.checker import Checkers

HOLDS = Result(name="scenario", outcome="holds", seconds=0)
QUIET = {"shared_buffers": "512kB", "autovacuum": "off", "wal_keep_size": "64MB"}


def light(work):
    work.transact(20, clients=1)
    work.run("CHECKPOINT")
    work.transact(20, clients=1)


def unprotected_on_purpose(work):
    light(work)
    for statement in (
        "CREATE UNLOGGED TABLE fleeting AS SELECT * FROM items",
        "CREATE TABLE bulk AS SELECT * FROM items",
        "CREATE INDEX ON bulk (payload)",
        "SELECT pg_switch_wal()",
        "DELETE FROM bulk WHERE key > 500",
        "VACUUM bulk",
        "CHECKPOINT",
        "DROP TABLE bulk",
    ):
        work.run(statement)


class Bench:
    def __init__(self, box):
        self.box = box
        self.installed = installation.identify(box, installation.locate(None))
        self.cluster = recording.prepare(box, self.installed, {})

    def record(self, drive, **settings):
        scenario = Scenario("scenario", QUIET, drive)
        return recording.record(
            self.box, self.installed, self.cluster, scenario, settings, Random(0)
        )

    def review(self, recorded):
        recover = functools.partial(recovery.recover, self.box, self.installed, recorded)
        return review(recorded, recover)


@pytest.fixture(scope="module")
def bench():
    box = sandbox.Sandbox(threading.Event())
    try:
        yield Bench(box)
    finally:
        box.remove()


@pytest.fixture(scope="module")
def checkers():
    with Checkers() as started:
        yield started


@pytest.fixture(scope="module")
def stock(bench):
    return bench.record(unprotected_on_purpose, wal_compression="pglz")


@pytest.fixture(scope="module")
def imageless(bench):
    return bench.record(light, full_page_writes="off")


def with_steps(recorded, steps):
    return replace(recorded, history=replace(recorded.history, steps=steps))


def test_a_stock_server_keeps_the_rules(bench, stock, tmp_path):
    done = bench.review(stock)
    result = done.added_to(HOLDS, tmp_path)
    assert (result.outcome, result.cause, result.saved) == ("holds", None, None)
    assert result.io_events > 500
    writes = [step.state for step in done.trace.steps if step.action == "WritePage"]
    assert {"main", "fsm", "vm", "unlogged"} <= {write.fork for write in writes}
    assert any(write.bulk for write in writes)
    assert done.trace.constants.checksums
    assert not events.decode(stock.history).unknown_files


def test_the_wal_reader_agrees_with_pg_waldump(bench, stock, tmp_path):
    history, control = stock.history, bench.cluster.files[layout.CONTROL_FILE]
    sizes = layout.read(control, 1 << 20)
    log = Log(history, sizes, layout.checkpoint_and_redo(control)[0])
    for step in history.steps:
        if isinstance(step, Write) and sizes.segment_start(step.path):
            segment = tmp_path / Path(step.path).name
            if not segment.exists():
                segment.write_bytes(bench.cluster.files.get(step.path, bytes(1 << 20)))
            with segment.open("r+b") as opened:
                opened.seek(step.offset)
                opened.write(step.data)
    command = [bench.installed.bin / "pg_waldump", "-p", tmp_path]
    command += ["-s", f"0/{log.start:X}", "-e", f"0/{log.end:X}"]
    dumped = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    reference = r"blkref #\d+: rel \d+/(\d+)/(\d+)(?: fork (\w+))? blk (\d+)( FPW)?"
    theirs = [
        [
            (f"{database}-{relation}-{fork or 'main'}-{block}", bool(image))
            for database, relation, fork, block, image in re.findall(reference, record)
        ]
        for record in dumped.split("rmgr: ")[1:]
    ]
    ours = [
        [(block.page.word(), block.image) for block in record.blocks]
        for records in log.written.values()
        for record in records
    ]
    assert len(ours) > 3000
    assert ours == theirs


def test_a_crash_aimed_at_a_broken_rule_confirms_the_damage(bench, imageless, tmp_path):
    done = bench.review(imageless)
    [loss, *_] = done.confirmed.failure.image.losses
    assert loss.survived == (True,) + (False,) * 15
    result = done.added_to(HOLDS, tmp_path)
    [broken] = result.broken_rules
    assert (broken.rule, broken.damage) == ("TearIsRepairable", "NoTornPageServed")
    assert "confirmed damage" in (Path(result.saved) / "io-rules.txt").read_text()
    assert file.read(Path(result.saved) / "io.ndjson") == done.trace


def test_a_broken_rule_is_a_violation_though_no_crash_does_damage(imageless, tmp_path):
    result = review(imageless, lambda _image: None).added_to(HOLDS, tmp_path)
    assert (result.outcome, result.property) == ("violated", "TearIsRepairable")
    assert result.broken_rules == (BrokenRule("TearIsRepairable", result.broken_rules[0].times),)
    assert "a broken rule only" in result.cause


def test_with_no_images_and_unknown_files_crash_images_alone_decide(imageless, tmp_path):
    private = Write(1, 10**6, "pg_private/copies", 0, b"?")
    opaque = with_steps(imageless, [*imageless.history.steps, private])
    result = review(opaque, lambda _image: None).added_to(HOLDS, tmp_path)
    assert (result.outcome, result.io_events) == ("holds", None)
    assert "no decoder knows pg_private/copies" in result.cause


@pytest.mark.parametrize("data_sync_retry", ["off", "on"])
def test_a_sync_does_not_bring_back_what_a_failed_one_dropped(bench, checkers, data_sync_retry):
    def drive(work):
        work.transact(10, clients=1, rows=10)
        work.fail_checkpoint_sync("items")
        work.transact(10, clients=1, rows=10)

    history = bench.record(
        drive, data_sync_retry=data_sync_retry, restart_after_crash="off"
    ).history
    assert any(isinstance(step, FailedSync) for step in history.steps)
    found = breaches.find(events.decode(history).trace, checkers)
    expected = {"CheckpointSkipsNoPage"} if data_sync_retry == "on" else set()
    assert {breach.rule for breach in found} == expected


def test_an_init_record_repairs_no_page_that_redo_reads_before_it(bench, checkers):
    def drive(work):
        for statement in (
            "CREATE TABLE refilled WITH (vacuum_truncate = off) AS SELECT generate_series(1, 200)",
            "CHECKPOINT",
            "DELETE FROM refilled",
            "VACUUM refilled",
            "INSERT INTO refilled SELECT generate_series(1, 100)",
            "CHECKPOINT",
        ):
            work.run(statement)
        work.transact(4, clients=1)

    recorded = bench.record(drive, full_page_writes="off")
    [path] = (path for path, name in recorded.glossary.relations.items() if name == "refilled")
    page = f"5-{Path(path).name}-main-0"
    decoded = events.decode(recorded.history)
    [breach] = (found for found in breaches.find(decoded.trace, checkers) if found.page == page)
    [image] = aim.images(recorded.history, recorded.span, decoded, [breach])
    failure = recovery.recover(bench.box, bench.installed, recorded, image)
    assert breach.rule == "TearIsRepairable"
    assert f"invalid page in block 0 of relation {path}" in failure.violation.cause.replace('"', "")


def test_wal_that_cannot_be_read_gives_no_verdict(stock, tmp_path):
    steps = [
        replace(step, data=bytes(len(step.data)))
        if isinstance(step, Write) and step.path.startswith("pg_wal/")
        else step
        for step in stock.history.steps
    ]
    result = review(with_steps(stock, steps), lambda _image: None).added_to(HOLDS, tmp_path)
    assert result.outcome == "inconclusive"
    assert "cannot read the WAL" in result.cause


def test_slots_are_decoded_with_both_checksums(bench, imageless):
    page = bench.cluster.files["global/1262"][:8192]

    def slot(number, content, crc_error=0):
        body = struct.pack("<5IQIHH", 1664, 0, 1262, 0, 0, 0, number, 1, 0) + content
        data = struct.pack("<I", sums.crc32c(body) ^ crc_error) + body
        return Write(1, 10**6, "pg_dwbuf/dwbuf_000", 40 + 8232 * number, data)

    added = [slot(0, page), slot(1, page[:-1] + b"?"), slot(0, page, crc_error=1)]
    added.append(Sync(1, 10**6, "pg_dwbuf/dwbuf_000", range(3)))
    decoded = events.decode(with_steps(imageless, [*imageless.history.steps, *added]).history)
    *copies, synced = decoded.trace.steps[-4:]
    word = "0-1262-main-0"
    assert [(c.state.slot, c.state.page, c.state.old_page, c.state.valid) for c in copies] == [
        (0, word, "", True),
        (1, word, "", False),
        (0, word, word, False),
    ]
    assert synced.action == "Sync"
    assert dwbuf in formats.known()
    assert not decoded.unknown_files


def test_crc32c_gives_the_published_check_value():
    assert sums.crc32c(b"123456789") == 0xE3069283
