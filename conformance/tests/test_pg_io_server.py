"""The decoder and the aimed crashes, on recordings of a real server."""

import struct
from dataclasses import replace
from pathlib import Path
from random import Random

import msgspec
import pytest

from walproof.crash.history import FailedSync, Sync, Write
from walproof.pg.checkers import io_rules
from walproof.pg.finding import Examination
from walproof.pg.io import breaches, events, formats, layout, sums, wal, waldump
from walproof.pg.io.formats import dwbuf
from walproof.pg.io.log import Log
from walproof.pg.outcome import verdict
from walproof.pg.run import runner
from walproof.pg.scenario import Scenario
from walproof.pg.search import aim, trial, workers
from walproof.results import BrokenRule
from walproof.traces import file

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
        "CREATE TABLESPACE spare LOCATION ''",
        "CREATE TABLE apart TABLESPACE spare AS SELECT generate_series(1, 200)",
        "SELECT pg_switch_wal()",
        "DELETE FROM bulk WHERE key > 500",
        "VACUUM bulk",
        "CHECKPOINT",
        "DROP TABLE bulk",
    ):
        work.run(statement)


def refilling_and_moving(work):
    for statement in (
        "CREATE TABLESPACE spare LOCATION ''",
        "CREATE TABLE apart TABLESPACE spare AS SELECT generate_series(1, 200)",
        "CREATE TABLE refilled WITH (vacuum_truncate = off) AS SELECT generate_series(1, 200)",
        "CHECKPOINT",
        "DELETE FROM apart",
        "DELETE FROM refilled",
        "VACUUM refilled",
        "INSERT INTO refilled SELECT generate_series(1, 100)",
        "CHECKPOINT",
    ):
        work.run(statement)
    work.transact(4, clients=1)


def record(harness, drive, **settings):
    run = runner.record(harness, Scenario("scenario", QUIET | settings, drive=drive), Random(0))
    assert (run.findings, run.doubts) == ([], [])
    return run.recordings[0]


@pytest.fixture(scope="module")
def stock(harness):
    return record(harness, unprotected_on_purpose, wal_compression="pglz")


@pytest.fixture(scope="module")
def imageless(harness):
    return record(harness, light, full_page_writes="off")


@pytest.fixture(scope="module")
def refilled(harness):
    return record(harness, refilling_and_moving, full_page_writes="off")


@pytest.fixture
def review(harness, tmp_path):
    """Holds a recording to the rules. Gives the result, and all that was found."""

    def run(recorded):
        io_rules.check(harness, recorded, found := Examination(), "")
        return verdict.merged(harness, recorded.scenario, found, tmp_path).result, found

    return run


@pytest.fixture
def harmless_crashes(monkeypatch):
    monkeypatch.setattr(workers, "search", lambda *_: None)


def with_steps(recorded, steps):
    history = replace(recorded.history, steps=steps)
    return replace(recorded, history=history, log=Log(history, recorded.layout))


def decode(recorded):
    return events.decode(recorded.history, recorded.layout, recorded.log, formats.known())


def path_of(recorded, table):
    [path] = (path for path, name in recorded.glossary.relations.items() if name == table)
    return path


def test_a_stock_server_keeps_the_rules(review, stock):
    result, _ = review(stock)
    assert (result.outcome, result.cause, result.saved) == ("holds", None, None)
    assert result.io_events > 500
    decoded = decode(stock)
    writes = [step.state for step in decoded.trace.steps if step.action == "WritePage"]
    assert {"main", "fsm", "vm", "unlogged"} <= {write.fork for write in writes}
    assert any(write.bulk for write in writes)
    assert decoded.trace.constants.checksums
    assert not decoded.unknown_files


def test_a_future_segment_that_is_filled_but_not_synced_holds_up_no_wal(review, stock):
    zeros = Write(1, 10**6, "pg_wal/0000000100000000000000F0", 0, b"", 8192)
    result, _ = review(with_steps(stock, [zeros, *stock.history.steps[1:]]))
    assert (result.outcome, result.cause) == ("holds", None)


def test_the_wal_reader_agrees_with_pg_waldump(harness, stock, monkeypatch):
    monkeypatch.setattr(waldump, "_RECORDS", 10**6)
    assert waldump.compare(harness, stock, "") == len(stock.log.ends) > 3000


def test_wal_of_an_unknown_version_is_believed_only_if_pg_waldump_reads_it_alike(
    harness, review, imageless, monkeypatch
):
    newer = replace(imageless)
    for segment in newer.wal.values():
        for page in range(0, len(segment), 8192):
            segment.write(page, b"\xff\xd1")
    result, _ = review(newer)
    assert (result.outcome, result.io_events) == ("inconclusive", None)
    assert "version, D1FF, is not known, and pg_waldump reads it otherwise" in result.cause
    monkeypatch.setattr(wal, "KNOWN_MAGICS", ())
    waldump.confirm_format(harness, imageless)


def test_a_crash_aimed_at_a_broken_rule_confirms_the_damage(review, imageless):
    result, found = review(imageless)
    [loss, *_] = found.new()[0].crash.image.losses
    assert loss.survived == (True,) + (False,) * 15
    [broken] = result.broken_rules
    assert (broken.rule, broken.damage) == ("TearIsRepairable", "NoTornPageServed")
    assert "confirmed damage" in (Path(result.saved) / "io-rules.txt").read_text()
    trace = decode(imageless).trace
    assert file.read(Path(result.saved) / "io.ndjson") == replace(trace, steps=list(trace.steps))


@pytest.mark.usefixtures("harmless_crashes")
def test_a_broken_rule_is_a_violation_though_no_crash_does_damage(review, imageless):
    result, _ = review(imageless)
    assert (result.outcome, result.property) == ("violated", "TearIsRepairable")
    assert result.broken_rules == (BrokenRule("TearIsRepairable", result.broken_rules[0].times),)
    assert "a broken rule only" in result.cause


@pytest.mark.usefixtures("harmless_crashes")
def test_with_no_images_and_unknown_files_crash_images_alone_decide(review, imageless):
    private = Write(1, 10**6, "pg_private/copies", 0, b"?")
    result, _ = review(with_steps(imageless, [*imageless.history.steps, private]))
    assert (result.outcome, result.io_events) == ("holds", None)
    assert "no decoder knows pg_private/copies" in result.cause


@pytest.mark.parametrize("data_sync_retry", ["off", "on"])
def test_a_sync_does_not_bring_back_what_a_failed_one_dropped(harness, data_sync_retry):
    def drive(work):
        work.transact(10, clients=1, rows=10)
        work.fail_checkpoint_sync("items")
        work.transact(10, clients=1, rows=10)

    recorded = record(harness, drive, data_sync_retry=data_sync_retry)
    assert any(isinstance(step, FailedSync) for step in recorded.history.steps)
    found = breaches.find(decode(recorded).trace, harness.checkers)
    expected = {"CheckpointSkipsNoPage"} if data_sync_retry == "on" else set()
    assert {breach.rule for breach in found} == expected


def assert_first_page_can_tear(harness, recorded, table):
    path, decoded = path_of(recorded, table), decode(recorded)
    page = layout.first_page(path).word()
    found = breaches.find(decoded.trace, harness.checkers)
    [breach] = (each for each in found if each.page == page)
    assert breach.rule == "TearIsRepairable"
    [image] = aim.images(recorded.history, recorded.span, decoded, [breach])
    first, *_ = trial.judge(harness, recorded.case(image), image, None).findings
    assert f"invalid page in block 0 of relation {path}" in first.cause.replace('"', "")


def test_an_init_record_repairs_no_page_that_redo_reads_before_it(harness, refilled):
    assert_first_page_can_tear(harness, refilled, "refilled")


def test_a_relation_in_a_tablespace_is_held_to_the_rules(harness, refilled):
    assert path_of(refilled, "apart").startswith("pg_tblspc/")
    assert_first_page_can_tear(harness, refilled, "apart")


def test_a_logged_relation_at_an_unknown_path_gives_no_verdict(review, refilled):
    steps = [
        msgspec.structs.replace(step, path=step.path.replace("pg_tblspc/", "elsewhere/"))
        for step in refilled.history.steps
    ]
    result, _ = review(with_steps(refilled, steps))
    assert result.outcome == "inconclusive"
    relation = Path(path_of(refilled, "apart")).name
    assert f"relation {relation} of database 5, whose file is at no path" in result.cause


def test_wal_that_cannot_be_read_gives_no_verdict(review, stock):
    steps = [
        msgspec.structs.replace(step, head=b"", zeros=step.size)
        if isinstance(step, Write) and step.path.startswith("pg_wal/")
        else step
        for step in stock.history.steps
    ]
    result, _ = review(with_steps(stock, steps))
    assert result.outcome == "inconclusive"
    assert "cannot read the WAL" in result.cause


def test_lsns_too_large_for_tlc_are_ranked_and_the_breaches_stay(
    harness, stock, imageless, monkeypatch
):
    # Its pages are then ahead of the WAL too, and so is its control file.
    steps = [
        msgspec.structs.replace(step, covers=range(0))
        if isinstance(step, Sync) and step.path.startswith("pg_wal/")
        else step
        for step in imageless.history.steps
    ]
    unsynced = with_steps(imageless, steps)
    plain = decode(unsynced)
    expected = breaches.find(plain.trace, harness.checkers)
    assert {"TearIsRepairable", "WalBeforePage", "WalBeforeControl"} <= {b.rule for b in expected}
    monkeypatch.setattr(events, "_NEVER", stock.log.start // 2)
    ranked = decode(unsynced)
    assert (plain.ranked, ranked.ranked) == (False, True)
    assert max(step.state.lsn for step in ranked.trace.steps) < events._NEVER
    assert breaches.find(ranked.trace, harness.checkers) == expected
    assert breaches.find(decode(stock).trace, harness.checkers) == []


SEGMENT = 1 << 20
CONTINUES = 0x1


def wal_record(xid, previous, size):
    body = struct.pack("<BI", 254, size - 29) + b"x" * (size - 29)
    header = struct.pack("<IIQBB2x", size, xid, previous, 0, wal.XACT)
    return header + struct.pack("<I", sums.crc32c(body + header)) + body


def wal_page(number, flags, content):
    header = struct.pack("<HHIQ", 0xD110, flags, 1, SEGMENT + number * 8192)
    return (header.ljust(24 if number else 40, b"\0") + content).ljust(8192, b"\0")


@pytest.mark.parametrize(
    ("flags", "xids"),
    [(0x8, [3]), (0x4, [3]), (CONTINUES, [2]), (CONTINUES | 0x4, [2])],
    ids=["overwritten before 19", "overwritten in 20devel", "whole", "whole, with a flag of 15"],
)
def test_the_wal_goes_on_after_a_record_that_was_cut_short(flags, xids):
    start = SEGMENT + 40
    stream = wal_record(1, 0, 64) + wal_record(2, start, 9000)
    reader = wal.Reader(layout.Layout(8192, 131072, 8192, SEGMENT, True), {}, start)
    assert [each.xid for each in reader.write(SEGMENT, 0, wal_page(0, 0x2, stream[:8152]))] == [1]
    rest = stream[8152:] if flags & CONTINUES else wal_record(3, start, 64)
    assert [each.xid for each in reader.write(SEGMENT, 8192, wal_page(1, flags, rest))] == xids
    assert reader.end == SEGMENT + 8192 + 24 + len(rest)


def test_slots_are_decoded_with_both_checksums(imageless):
    page = imageless.base.image.files["global/1262"].read(0, 8192)

    def slot(number, content, crc_error=0):
        body = struct.pack("<5IQIHH", 1664, 0, 1262, 0, 0, 0, number, 1, 0) + content
        data = struct.pack("<I", sums.crc32c(body) ^ crc_error) + body
        return Write(1, 10**6, "pg_dwbuf/dwbuf_000", 40 + 8232 * number, data)

    added = [slot(0, page), slot(1, page[:-1] + b"?"), slot(0, page, crc_error=1)]
    added.append(Sync(1, 10**6, "pg_dwbuf/dwbuf_000", range(3)))
    decoded = decode(with_steps(imageless, [*imageless.history.steps, *added]))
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
