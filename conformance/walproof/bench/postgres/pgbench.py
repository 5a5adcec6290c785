"""pgbench on a throw-away cluster."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from walproof.cluster import installation
from walproof.cluster.installation import Installation
from walproof.cluster.node import Node, StartFailed, conninfo
from walproof.cluster.sandbox import Sandbox
from walproof.errors import NoVerdict


@dataclass(frozen=True)
class Ran:
    transactions: int
    per_second: float
    p99_ms: float


@dataclass(frozen=True)
class Cluster:
    """Loaded with pgbench's tables, and shut down."""

    box: Sandbox
    installed: Installation
    data: Path

    @contextlib.contextmanager
    def copy(self) -> Iterator[Node]:
        """A server that is not yet started, with its copy on disk."""
        with Node(self.box, self.installed) as server, _no_verdict_if_it_fails():
            _must(self.box, ["cp", "-a", self.data, server.data])
            os.sync()
            yield server

    def run(self, server: Node, options: Sequence[str]) -> Ran:
        folder = server.data.parent
        logged = ["--log", f"--log-prefix={folder}/latencies", "--no-vacuum"]
        said = _pgbench(self.box, self.installed, server, [*logged, *options])
        rate = re.search(r"^tps = ([0-9.]+)", said, re.M)
        latencies = []
        for log in folder.glob("latencies.*"):
            latencies += [int(line.split()[2]) for line in log.read_text().splitlines()]
            log.unlink()
        if not rate or not latencies:
            raise NoVerdict(f"pgbench finished no transaction:\n{said}")
        p99 = sorted(latencies)[len(latencies) * 99 // 100] / 1e3
        return Ran(len(latencies), float(rate[1]), p99)


@contextlib.contextmanager
def loaded(box: Sandbox, bin_dir: Path | None, scale: int) -> Iterator[Cluster]:
    installed = installation.identify(box, installation.locate(bin_dir))
    if not shutil.which("pgbench", path=installed.bin):
        raise NoVerdict(f"{installed.bin} holds no pgbench")
    with Node(box, installed) as server:
        server.initdb()
        # So that few recycled segments are left to copy.
        loading = {"fsync": "off", "min_wal_size": "2MB", "max_wal_size": "8MB"}
        with _no_verdict_if_it_fails(), server.running(loading):
            _pgbench(box, installed, server, ["--initialize", "--quiet", f"--scale={scale}"])
            server.shut_down()
        yield Cluster(box, installed, server.data)


def _pgbench(box: Sandbox, installed: Installation, server: Node, options: Sequence[str]) -> str:
    target = f"{conninfo(server.data.parent)} dbname=postgres"
    return _must(box, [installed.bin / "pgbench", *options, target])


def _must(box: Sandbox, command: Sequence[str | Path]) -> str:
    status, said = box.run(command)
    if status:
        last_lines = "\n".join(said.splitlines()[-5:])
        raise NoVerdict(f"{Path(command[0]).name} failed with status {status}:\n{last_lines}")
    return said


@contextlib.contextmanager
def _no_verdict_if_it_fails() -> Iterator[None]:
    try:
        yield
    except StartFailed as error:
        raise NoVerdict(f"the server will not start:\n{error}") from error
