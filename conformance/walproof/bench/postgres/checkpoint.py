"""An immediate checkpoint of one dirty table, on a build and on its base."""

import contextlib
import time
from pathlib import Path

from walproof import measuring
from walproof.cluster import installation, sandbox
from walproof.cluster.node import Node, StartFailed
from walproof.cluster.sandbox import Sandbox
from walproof.errors import NoVerdict
from walproof.measuring import Benchmark, Context, Finding, Sample
from walproof.results import Table

_TIME, _PROCESSOR, _WRITES = "checkpoint ms", "processor ms", "write calls"
_BUILD, _BASE = "build", "base"
# The write combining mail's table of 15 GB, at about a sixtieth of its size.
_PAGES = 32_768
_SETTINGS = {
    "shared_buffers": "512MB",
    "max_wal_size": "4GB",
    "checkpoint_timeout": "1d",
    "autovacuum": "off",
    "bgwriter_lru_maxpages": "0",
}
# The mail's 128 blocks. Older builds have a lower limit, or none.
_COMBINING = {"io_combine_limit": "1MB", "io_max_combine_limit": "1MB"}
_FIRST_WITH_LIMITS = 18


def _load(box: Sandbox, bin_dir: Path, pages: int, stack: contextlib.ExitStack) -> Node:
    server = stack.enter_context(Node(box, installation.identify(box, bin_dir)))
    server.initdb()
    major = int((server.data / "PG_VERSION").read_text())
    try:
        stack.enter_context(
            server.running(_SETTINGS | (_COMBINING if major >= _FIRST_WITH_LIMITS else {}))
        )
    except StartFailed as error:
        raise NoVerdict(f"the server will not start:\n{error}") from error
    server.session = server.keep_connection()
    # One row to a page, with room for its next versions.
    server.run("CREATE TABLE pages (n int, filler char(500)) WITH (fillfactor = 10)")
    server.run(f"INSERT INTO pages SELECT 0, '' FROM generate_series(1, {pages})")
    server.run("CHECKPOINT")
    return server


def _counters(pid: object) -> dict[str, float]:
    """The kernel's, which the machine's load changes far less than it does the time."""
    io = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    nanoseconds = int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])
    return {
        _TIME: 1e3 * time.monotonic(),
        _PROCESSOR: nanoseconds / 1e6,
        _WRITES: int(io["syscw"]),
        "MB written": int(io["wchar"]) / 1e6,
    }


def _checkpoint(server: Node) -> Sample:
    server.run("UPDATE pages SET n = n + 1")
    pid = server.ask("SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'")
    before = _counters(pid)
    server.run("CHECKPOINT")
    return {name: after - before[name] for name, after in _counters(pid).items()}


def _measure(context: Context, box: Sandbox) -> Finding:
    folders = {
        _BASE: installation.locate(context.base_dir, "--base"),
        _BUILD: installation.locate(context.bin_dir),
    }
    with contextlib.ExitStack() as stack:
        pages = context.scaled(_PAGES)
        servers = {name: _load(box, folder, pages, stack) for name, folder in folders.items()}
        samples = context.interleave(
            "checkpoints", list(servers), lambda name: _checkpoint(servers[name]), 11
        )
    ratios = {
        name: measuring.ratio(samples[_BASE], samples[_BUILD], name)
        for name in (_TIME, _PROCESSOR, _WRITES)
    }
    rows = tuple(measuring.row(name, "PostgreSQL", each) for name, each in samples.items())
    remark = (
        f"The base takes {ratios[_PROCESSOR].median:.2f} times the checkpointer's processor time, "
        f"and {ratios[_WRITES].median:.1f} times the write calls."
    )
    table = Table(f"An immediate checkpoint of {pages:,} pages", "", rows, (_TIME,))
    return Finding(ratios[_TIME], [table], remark=remark)


BENCHMARK = Benchmark(
    "pg-checkpoint",
    "Time of an immediate checkpoint, the base ÷ the build.",
    1.2,
    lambda context: sandbox.within(lambda box: _measure(context, box)),
    needs_bin=True,
    needs_base=True,
)
