"""What a second Dask worker gains, with a real scheduler on loopback."""

import os
import tempfile
import time
from pathlib import Path

from walproof import describe, measuring
from walproof.bench import dask_cluster
from walproof.errors import NoVerdict
from walproof.executor.session import Where
from walproof.measuring import Benchmark, Context, Finding, Sample
from walproof.pg import job
from walproof.pg.request import Request
from walproof.results import Table, exit_code

_RATE = "scenarios/min"
_SCENARIOS = (
    *("storage-bulk-load", "storage-eviction", "storage-hints", "storage-truncate-drop"),
    *("storage-vacuum", "storage-freeze", "storage-reads", "streaming-cascade"),
    *("streaming-failover", "streaming-restart"),
)


def _measure(context: Context) -> Finding:
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise NoVerdict("it takes two cores")
    request = Request(context.bin_dir, scenarios=_SCENARIOS[: context.scaled(len(_SCENARIOS))])

    def sample(workers: int) -> Sample:
        with (
            tempfile.TemporaryDirectory(dir=context.scratch) as out,
            dask_cluster.running(Path(out), cores[:workers]) as cluster,
        ):
            where, began = Where(None, cluster.address, describe.pg(request)), time.monotonic()
            results = job.run(Path(out), request, where).results
            seconds = time.monotonic() - began
        if exit_code(results):
            raise NoVerdict("a scenario does not hold, which cuts it short")
        return {_RATE: len(results) * 60 / seconds}

    samples = context.interleave("workers", [1, 2], sample, 3)
    rows = tuple(measuring.row("Dask", count, each) for count, each in samples.items())
    table = Table("Scenarios on workers of one core each", "workers", rows, (_RATE,))
    return Finding(measuring.ratio(samples[2], samples[1], _RATE), [table])


BENCHMARK = Benchmark(
    "workers", "Scenarios a minute, on two Dask workers of one core each ÷ on one.", 1.7, _measure
)
