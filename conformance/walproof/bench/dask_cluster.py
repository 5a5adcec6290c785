"""A Dask scheduler and its workers on loopback, started as the manual says."""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from walproof.errors import NoVerdict
from walproof.tools import children

_SECONDS = 60
_QUIET = {"DASK_LOGGING__DISTRIBUTED": "critical"}
_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@dataclass
class Cluster:
    folder: Path
    stack: contextlib.ExitStack
    address: str = ""
    workers: list[subprocess.Popen[str]] = field(default_factory=list)

    def spawn(
        self, *arguments: str | Path, environment: Mapping[str, str] | None = None
    ) -> subprocess.Popen[str]:
        command = [sys.executable, "-m", "dask", *arguments, *_LOOPBACK]
        variables = {**_QUIET, **(environment or {})}
        return self.stack.enter_context(children.spawn(command, self.folder, environment=variables))

    def add_workers(
        self, cores: Sequence[int], environment: Mapping[str, str] | None = None
    ) -> None:
        """Each has one thread, and keeps to its core."""
        import distributed

        options = "--nthreads", "1", "--no-nanny", "--local-directory", str(self.folder)
        for core in cores:
            self.workers.append(
                self.spawn("worker", self.address, *options, environment=environment)
            )
            os.sched_setaffinity(self.workers[-1].pid, [core])
        with distributed.Client(self.address) as client:
            client.wait_for_workers(sum(each.poll() is None for each in self.workers), _SECONDS)


@contextlib.contextmanager
def running(folder: Path, cores: Sequence[int]) -> Iterator[Cluster]:
    if not find_spec("distributed"):
        raise NoVerdict("it needs Dask: pip install 'walproof[dask]'")
    with contextlib.ExitStack() as stack:
        cluster, file = Cluster(folder, stack), folder / "scheduler.json"
        scheduler = cluster.spawn("scheduler", "--port", "0", "--scheduler-file", file)
        deadline = time.monotonic() + _SECONDS
        while not cluster.address:
            if scheduler.poll() is not None or time.monotonic() > deadline:
                raise NoVerdict("Dask's scheduler does not start")
            time.sleep(0.05)
            with contextlib.suppress(OSError, ValueError):
                cluster.address = json.loads(file.read_bytes())["address"]
        if cores:
            cluster.add_workers(cores)
        yield cluster
