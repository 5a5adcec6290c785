"""`walproof bench`, shrunk. No test asks for a speed: only for counts and least delays."""

import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from walproof import measuring
from walproof.bench import job, modes, postgres, recovery, transactions
from walproof.bench.driver import INCOMPRESSIBLE, Setup, slots_by_rule
from walproof.bench.link import Link, Relay
from walproof.bench.postgres.modes import modes_of
from walproof.cluster import installation
from walproof.device import LIMITED, Device, Limiter
from walproof.errors import BadInput
from walproof.measuring import Benchmark, Context, Finding
from walproof.report import formats, plots
from walproof.results import Figure, exit_code
from walproof.tools.engine_server import LOOPBACK

SMALL = 1 / 32


@pytest.fixture
def context(tmp_path):
    return Context(tmp_path, repeats=1, scale=SMALL)


def test_repeats_are_interleaved_and_ratios_are_taken_within_each(tmp_path):
    order, values = [], iter([10, 5, 10, 40, 90, 30])

    def run(case):
        order.append(case)
        return {"speed": next(values)}

    samples = Context(tmp_path).interleave("test", "ab", run, 3)
    assert "".join(order) == "abbaab"
    assert measuring.ratio(samples["a"], samples["b"], "speed") == Figure(3, 2, 4)


@pytest.mark.parametrize(
    ("median", "shortfall", "status"), [(2, None, 0), (1.9, None, 1), (3, "leaks", 1)]
)
def test_a_missed_target_is_not_a_pass(median, shortfall, status):
    finding = Finding(Figure(median, 1, 5), [], shortfall=shortfall)
    result = job.judge(Benchmark("b", "", 2, lambda _: finding), finding)
    assert (result.ratio, result.target, exit_code([result])) == (median, 2, status)


def test_a_crossing_is_found_between_its_points():
    assert modes.crossing({0: 0.5, 10: 0.8, 20: 1.3}, 1, "x") == "rises above 1 at 14 x"
    assert modes.crossing({0: 2, 10: 1.5}, 1, "x") == "stays above 1 from 0 to 10 x"


def test_a_run_has_the_rules_number_of_slots_unless_it_names_one(tmp_path):
    assert slots_by_rule(LIMITED) == 977
    setups = [Setup(), Setup(device=Device(500, 2)), Setup(slots=5)]
    assert [setup.scaled(Context(tmp_path)).slots for setup in setups] == [977, 7813, 5]


def test_a_rival_may_take_as_long_to_recover_as_the_buffer():
    def runs(*points):
        return [{transactions.RECOVERY: ms, transactions.THROUGHPUT: speed} for ms, speed in points]

    buffer = runs((300, 90), (600, 120))
    assert (
        recovery.at_equal_recovery(buffer, [runs((100, 80), (500, 120)), runs((400, 500))]) == 0.9
    )
    assert recovery.at_equal_recovery(buffer, [runs((400, 50))]) == 2


WRITER = """
import os, sys
file = os.open(sys.argv[1], os.O_RDWR | os.O_CREAT)
os.write(file, bytes(100_000))
os.pwritev(file, [bytes(50_000)] * 2, 100_000)
os.fdatasync(file)
for _ in range(1000):
    os.pwrite(file, bytes(100_000), 0)
os.fsync(file)
"""


def test_the_limiter_charges_each_dirty_block_once_and_each_sync_its_latency(tmp_path):
    limiter = Limiter(tmp_path, Device(1, 100))
    began = time.monotonic()
    command = [sys.executable, "-c", WRITER, tmp_path / "file"]
    # Charging every write would take 100 s.
    subprocess.run(command, env=limiter.environment, check=True, timeout=60)
    assert time.monotonic() - began > 0.3 + 0.2
    counts = limiter.counts()[(tmp_path / "file").stat().st_ino]
    assert (counts.written_bytes, counts.fsyncs) == (100_200_000, 2)


READER = """
import os, sys
file = os.open(sys.argv[1], os.O_RDWR | os.O_CREAT)
for block in (0, 2, 1, 10, 20):
    os.pwrite(file, bytes(4096), block * 4096)
os.fsync(file)
os.pread(file, 4096, 10 * 4096)
os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
for block in (1, 2, 20, 1, 2):
    os.pread(file, 100, block * 4096)
"""


def test_the_limiter_charges_each_run_of_blocks_and_each_read_that_the_cache_lacks(tmp_path):
    limiter = Limiter(tmp_path, Device(1000, 0, request_us=50_000))
    began = time.monotonic()
    command = [sys.executable, "-c", READER, tmp_path / "file"]
    subprocess.run(command, env=limiter.environment, check=True, timeout=60)
    assert time.monotonic() - began > 5 * 0.05
    counts = limiter.counts()[(tmp_path / "file").stat().st_ino]
    assert (counts.flushed_bytes, counts.fetched_bytes) == (5 * 4096, 3 * 4096)
    assert counts.requests == 3 + 2


def test_the_link_delays_and_limits_both_ways():
    sent = bytes(range(256)) * 400
    with (
        socket.create_server((LOOPBACK, 0)) as listener,
        Relay(Link(1, 200), listener.getsockname()[1]) as relay,
        socket.create_connection((LOOPBACK, relay.port)) as near,
        listener.accept()[0] as far,
    ):
        for source, sink in [(near, far), (far, near)]:
            began = time.monotonic()
            source.sendall(sent)
            assert sink.recv(len(sent), socket.MSG_WAITALL) == sent
            assert time.monotonic() - began > 0.1 + 0.1


def test_each_mode_writes_what_it_should_and_the_buffers_bytes_count(context):
    def run(protection, **changes):
        setup = replace(Setup(protection), **changes)
        return transactions.run(context, setup, with_recovery=True, with_replay=True)

    off, full, lz4, buffer = map(run, ["off", "full_pages", "lz4", "double_writes"])
    wal = transactions.WAL_BYTES
    assert max(off[wal], buffer[wal]) < 450 < lz4[wal] < full[wal]
    assert run("lz4", noise=INCOMPRESSIBLE)[wal] > 2 * lz4[wal]
    assert buffer["data: write_bytes"] / 4 > buffer["buffer: write_bytes"] > 0
    assert full["buffer: write_bytes"] == 0
    parts = sum(value for name, value in buffer.items() if name.endswith(": write_bytes"))
    assert buffer[transactions.TOTAL_BYTES] == pytest.approx(parts / 1000)
    assert min(buffer["recovery ms"], buffer["replayed txn/s"], buffer["buffer: fsyncs"]) > 0


@pytest.mark.deep
def test_the_engines_benchmarks_give_a_ratio_a_table_and_a_plot(tmp_path):
    names = ["dwb-wal", "dwb-size", "write-combining", "checkpoint-vs-device", "preflush"]
    names += ["dwb-vs-off", "dwb-random-rows", "dwb-latency", "dwb-same-recovery"]
    results = job.run(job.BENCHMARKS, names, repeats=1, scale=SMALL)
    assert {result.name for result in results if result.ratio and result.tables} == set(names)
    [combining] = [result for result in results if result.name == "write-combining"]
    single, combined, plain, *_ = (row.figures for row in combining.tables[0].rows)
    assert single["data writes"].median == 16 * combined["data writes"].median
    assert combined["data MB"] == plain["data MB"]
    assert "combined writes" in formats.as_text(results)
    plots.save(tmp_path, results)
    assert "overlapped" in (tmp_path / "plots" / "preflush-1.svg").read_text()


def test_a_build_is_run_in_the_modes_that_it_has():
    stock = {"wal_compression": ["pglz", "zstd", "on", "off"]}
    assert list(modes_of(stock)) == ["off", "full_pages", "pglz", "zstd"]
    posted = modes_of(stock | {"double_write_buffer": None})
    assert [mode for mode in posted if posted[mode]["double_write_buffer"] == "on"] == [
        "double_writes"
    ]
    later = modes_of(stock | {"io_torn_pages_protection": []})
    assert later["zstd"] == {"io_torn_pages_protection": "full_pages", "wal_compression": "zstd"}


@pytest.mark.deep
def test_pgbench_runs_under_the_limiter(monkeypatch):
    few = {"full_pages": {}, "pglz": {"wal_compression": "pglz"}}
    monkeypatch.setattr(postgres.modes, "modes_of", lambda _: few)
    [result] = job.run(postgres.BENCHMARKS, ["pg-modes"], repeats=1, scale=SMALL)
    assert result.ratio, result.cause
    for row in result.tables[0].rows:
        logged, written = (row.figures[n].median for n in ("WAL bytes/txn", "WAL: write_bytes"))
        assert written / 1000 > 0.9 * logged > 100
        assert row.figures["data: fsyncs"].median > 0


@pytest.mark.deep
def test_a_build_compared_with_itself_writes_each_page_once():
    build = installation.locate(None)
    [result] = job.run(postgres.BENCHMARKS, (), build, repeats=1, scale=SMALL, base_dir=build)
    assert result.name == "pg-checkpoint" and result.ratio, result.cause
    for row in result.tables[0].rows:
        assert row.figures["MB written"].median == pytest.approx(1024 * 8192 / 1e6, rel=0.1)


def test_only_a_base_selects_the_comparison_of_builds():
    with pytest.raises(BadInput, match="give --bin and --base"):
        job.run(postgres.BENCHMARKS, ["pg-checkpoint"])
    with pytest.raises(BadInput, match="--base needs --bin"):
        job.run(postgres.BENCHMARKS, base_dir=Path("base"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["dwb-x"], "no benchmark matches"), (["--bin", "nowhere"], "no such folder")],
)
def test_bad_input_names_its_cause(walproof, arguments, message):
    done = walproof("bench", *arguments)
    assert done.returncode == 2 and message in done.stderr
