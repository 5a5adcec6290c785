"""What the I/O recorder costs a server under pgbench."""

from walproof import measuring
from walproof.bench.postgres import pgbench
from walproof.bench.postgres.pgbench import Cluster
from walproof.cluster import sandbox
from walproof.cluster.recorded import RecordedFolder
from walproof.cluster.sandbox import Sandbox
from walproof.errors import NoVerdict
from walproof.measuring import Benchmark, Context, Finding, Sample
from walproof.results import Table

_THROUGHPUT = "transactions/s"
_PLAIN, _RECORDED = "unrecorded", "recorded"
_SCALE, _SECONDS = 4, 4
_OPTIONS = ("--client=4", "--jobs=2")
_DEFAULTS = "default settings"
# With a small pool, as in most scenarios, nearly every transaction writes pages too.
_SETTINGS = {_DEFAULTS: {}, "a pool of 1 MB": {"shared_buffers": "1MB"}}


def _run(cluster: Cluster, way: str, load: str, seconds: int) -> Sample:
    with cluster.copy() as server:
        folder = RecordedFolder(cluster.box, server.data) if way == _RECORDED else None
        with server.running(_SETTINGS[load], folder.environment if folder else None):
            began = folder.now() if folder else 0
            ran = cluster.run(server, [*_OPTIONS, f"--time={seconds}"])
            journalled = folder.now() - began if folder else 0
        if folder and not journalled:
            raise NoVerdict("the recorder saw none of pgbench's I/O")
    return {
        _THROUGHPUT: ran.per_second,
        "p99 ms": ran.p99_ms,
        "journal bytes/txn": journalled / ran.transactions,
    }


def _measure(context: Context, box: Sandbox) -> Finding:
    with pgbench.loaded(box, context.bin_dir, context.scaled(_SCALE)) as cluster:
        cases = [(way, load) for load in _SETTINGS for way in (_PLAIN, _RECORDED)]
        samples = context.interleave(
            "recorder", cases, lambda case: _run(cluster, *case, context.scaled(_SECONDS)), 3
        )
    ratios = {
        load: measuring.ratio(samples[_RECORDED, load], samples[_PLAIN, load], _THROUGHPUT)
        for load in _SETTINGS
    }
    rows = tuple(measuring.row(*case, each) for case, each in samples.items())
    title = f"pgbench on PostgreSQL {cluster.installed.version}, with and without the recorder"
    headline = ratios.pop(_DEFAULTS)
    remark = " ".join(f"With {load}, the ratio is {r.median:.2f}." for load, r in ratios.items())
    return Finding(headline, [Table(title, "settings", rows, (_THROUGHPUT,))], remark=remark)


BENCHMARK = Benchmark(
    "recorder",
    "pgbench throughput, recorded ÷ unrecorded.",
    0.9,
    lambda context: sandbox.within(lambda box: _measure(context, box)),
)
