"""The engine's comparison of modes, on a real server under pgbench."""

import itertools
import statistics
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from walproof import measuring
from walproof.bench.postgres import pgbench
from walproof.bench.postgres.pgbench import Cluster, Ran
from walproof.cluster import sandbox
from walproof.cluster.node import Node
from walproof.cluster.sandbox import Sandbox
from walproof.cluster.settings import Settings
from walproof.device import BARE, LIMITED, Device, FileCounts, Limiter
from walproof.errors import NoVerdict
from walproof.measuring import Benchmark, Context, Finding, Sample
from walproof.pg.io import formats
from walproof.results import Table

_THROUGHPUT, _TOTAL_BYTES = "transactions/s", "total bytes/txn"
_BUFFER = "double_writes"
# The buffer's mail at a sixteenth of its size. So few branches would make TPC-B wait for row locks.
_SCALE, _SECONDS, _MOST_SECONDS = 6, 4, 120
_SETTINGS = {"shared_buffers": "64MB", "max_wal_size": "4MB", "min_wal_size": "4MB"}
_SETTINGS |= {"wal_sync_method": "fdatasync", "checkpoint_warning": "0", "log_checkpoints": "off"}
_OPTIONS = ("--builtin=simple-update", "--protocol=prepared", "--client=64", "--jobs=2")
# What the mails measured for the buffer, and for pglz.
_BUFFER_TARGET, _PGLZ_TARGET = 1.73, 1.19


def modes_of(choices: Mapping[str, list[str] | None]) -> dict[str, Settings]:
    """From a build's settings, each with its choices if it is an enum."""
    full: Settings = {"full_page_writes": "on"}
    off, buffer = {"full_page_writes": "off"}, None
    if "io_torn_pages_protection" in choices:
        full, off, buffer = (
            {"io_torn_pages_protection": m} for m in ("full_pages", "off", _BUFFER)
        )
    elif "double_write_buffer" in choices:
        full, off = ({**each, "double_write_buffer": "off"} for each in (full, off))
        buffer = {"double_write_buffer": "on"}
    methods = [m for m in ("pglz", "lz4", "zstd") if m in (choices["wal_compression"] or ())]
    modes = {"off": off, "full_pages": full} | {m: {**full, "wal_compression": m} for m in methods}
    return modes | ({_BUFFER: buffer} if buffer else {})


def _run(cluster: Cluster, settings: Settings, device: Device, seconds: int) -> Sample:
    with cluster.copy() as server:
        limiter = Limiter(server.data.parent, device)
        cluster.box.give(limiter.state)
        with server.running(settings, limiter.environment), server.connect() as connection:
            position = "SELECT pg_current_wal_insert_lsn() - '0/0'"
            cluster.run(server, [*_OPTIONS, "--time=1"])
            before, [(wal_before,)] = limiter.counts(), connection.execute(position)
            ran = _through_a_checkpoint(cluster, server, seconds, wal_before)
            after, [(wal_after,)] = limiter.counts(), connection.execute(position)
            written, fsyncs = _by_kind(server, before, after)
        began = time.monotonic()
        with server.running(settings, limiter.environment):
            recovery = time.monotonic() - began
    count = ran.transactions
    sample = {
        _THROUGHPUT: ran.per_second,
        "p99 ms": ran.p99_ms,
        "WAL bytes/txn": float(wal_after - wal_before) / count,
        _TOTAL_BYTES: written.total() / count,
        "fsyncs/1000 txn": 1e3 * fsyncs.total() / count,
        "recovery ms": 1e3 * recovery,
    }
    for kind in ("WAL", "data", "buffer", "other"):
        sample[f"{kind}: write_bytes"] = 1e3 * written[kind] / count
        sample[f"{kind}: fsyncs"] = 1e3 * fsyncs[kind] / count
    return sample


def _through_a_checkpoint(cluster: Cluster, server: Node, seconds: int, began: object) -> Ran:
    """Until a whole one is done, or a mode whose checkpoints fall behind would look fast."""
    rounds: list[Ran] = []
    with server.connect() as connection:
        while len(rounds) * seconds < _MOST_SECONDS:
            rounds.append(cluster.run(server, [*_OPTIONS, f"--time={seconds}"]))
            passed = "SELECT FROM pg_control_checkpoint() WHERE redo_lsn - '0/0' > %s"
            if connection.execute(passed, [began]).rowcount:
                return Ran(
                    sum(each.transactions for each in rounds),
                    statistics.mean(each.per_second for each in rounds),
                    max(each.p99_ms for each in rounds),
                )
    raise NoVerdict(f"no whole checkpoint was done in {_MOST_SECONDS} s of pgbench")


def _by_kind(
    server: Node, before: Mapping[int, FileCounts], after: Mapping[int, FileCounts]
) -> tuple[Counter[str], Counter[str]]:
    # The segments change names and come and go, so they are what is not found elsewhere.
    kinds = {}
    for file in server.data.parent.rglob("*"):
        if "pg_wal" not in file.parts and (inode := _inode(file)):
            kinds[inode] = _kind(file, server.data)
    written: Counter[str] = Counter()
    fsyncs: Counter[str] = Counter()
    for inode, counts in after.items():
        earlier, kind = before.get(inode, FileCounts()), kinds.get(inode, "WAL")
        written[kind] += counts.written_bytes - earlier.written_bytes
        fsyncs[kind] += counts.fsyncs - earlier.fsyncs
    return written, fsyncs


def _inode(file: Path) -> int | None:
    try:
        return file.stat().st_ino
    except FileNotFoundError:
        return None


def _kind(file: Path, data: Path) -> str:
    path = str(file.relative_to(data)) if file.is_relative_to(data) else ""
    if any(known.PATH.fullmatch(path) for known in formats.known()):
        return "buffer"
    return "data" if path.startswith("base/") else "other"


def _measure(context: Context, box: Sandbox) -> Finding:
    with pgbench.loaded(box, context.bin_dir, context.scaled(_SCALE)) as cluster:
        with cluster.copy() as server, server.running({}), server.connect() as connection:
            modes = modes_of(
                dict(connection.execute("SELECT name, enumvals FROM pg_settings").fetchall())
            )

        def run(case: tuple[Device, str]) -> Sample:
            return _run(
                cluster, _SETTINGS | dict(modes[case[1]]), case[0], context.scaled(_SECONDS)
            )

        samples = context.interleave(
            "pgbench", [*itertools.product((BARE, LIMITED), modes)], run, 3
        )
    rows = tuple(measuring.row(mode, str(device), each) for (device, mode), each in samples.items())
    title = f"pgbench on PostgreSQL {cluster.installed.version}, with frequent checkpoints"
    mode, target = (_BUFFER, _BUFFER_TARGET) if _BUFFER in modes else ("pglz", _PGLZ_TARGET)
    return Finding(
        measuring.ratio(samples[LIMITED, mode], samples[LIMITED, "full_pages"], _THROUGHPUT),
        [Table(title, "device", rows, (_THROUGHPUT, _TOTAL_BYTES))],
        target=target,
        remark=f"The ratio is of {mode}. Whether it is safe in this build is for `walproof pg`.",
    )


BENCHMARK = Benchmark(
    "pg-modes",
    f"pgbench throughput, the build's buffer, or else pglz, ÷ full_pages, {LIMITED}.",
    _BUFFER_TARGET,
    lambda context: sandbox.within(lambda box: _measure(context, box)),
    needs_bin=True,
)
