"""How fast `trace check` is on many short traces, and on one long one."""

import contextlib
import io
import itertools
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from walproof import measuring, paths
from walproof.bench import steady_io, weighed_check
from walproof.errors import NoVerdict
from walproof.measuring import Benchmark, Context, Finding, Sample
from walproof.results import Result, Row, Table
from walproof.traces import file, job
from walproof.traces.io import IO, IoConstants

_RATE, _PYTHON, _JAVA = "steps/s", "Python peak MB", "Java peak MB"

_EACH, _SHARED = "a TLC for each trace", "one TLC"
_STEPS = 50
# A process for each takes the same time for every trace, so a few tell its rate.
_TRACES = {_EACH: 2, _SHARED: 1000}
# The ratio is of the first. Its traces are runs of `walproof conform` on the engine.
_RECORDED = {
    "storage": ("bench/engine-full-pages.ndjson", "bench/engine-double-writes.ndjson"),
    "replication": ("replication-unpatched-failover.ndjson",),
}

_SHORT, _LONG = 100_000, 1_000_000
# Between traces of which one is ten times the other.
_MOST_GROWTH = 1.25


def _steps_checked(results: Sequence[Result]) -> int:
    for result in results:
        if result.outcome != "holds":
            why = result.cause or result.property
            raise NoVerdict(f"{Path(result.name).name} does not hold: {why}")
    return sum(result.steps or 0 for result in results)


def _cut(name: str, folder: Path) -> Path:
    trace = file.read(paths.TRACES / name)
    file.write(folder / name, replace(trace, steps=trace.steps[: _STEPS + 1]))
    return folder / name


def _check(files: Sequence[Path]) -> int:
    # A line of progress for each file would bury the benchmark's own.
    with contextlib.redirect_stderr(io.StringIO()):
        return _steps_checked(job.check(files))


def _warm_caches() -> None:
    """The first check on a machine fetches TLC, and compiles and archives classes."""
    _check([paths.TRACES / _RECORDED["storage"][0]])


def _many_short(context: Context) -> Finding:
    cut = {spec: [_cut(n, context.scratch) for n in names] for spec, names in _RECORDED.items()}
    context.once("TLC's caches", _warm_caches)

    def run(case: tuple[str, str]) -> Sample:
        way, spec = case
        files = list(itertools.islice(itertools.cycle(cut[spec]), context.scaled(_TRACES[way])))
        began = time.monotonic()
        steps = _check(files) if way == _SHARED else sum(_check([path]) for path in files)
        return {_RATE: steps / (time.monotonic() - began), "traces": len(files), "steps": steps}

    cases = [(way, spec) for spec in _RECORDED for way in _TRACES]
    samples = context.interleave("trace-check", cases, run, 3)
    ratios = {s: measuring.ratio(samples[_SHARED, s], samples[_EACH, s], _RATE) for s in _RECORDED}
    rows = tuple(measuring.row(*case, each) for case, each in samples.items())
    return Finding(
        ratios["storage"],
        [Table(f"Traces of {_STEPS} steps, with TLC's start", "spec", rows, (_RATE,))],
        remark=f"The ratio is of storage; of replication, {ratios['replication'].median:.0f}.",
    )


def growth(short: Row, long: Row) -> str | None:
    grown = [
        f"{name} grows from {before:.0f} to {after:.0f} with the trace."
        for name in (_PYTHON, _JAVA)
        if (after := long.figures[name].median)
        > _MOST_GROWTH * (before := short.figures[name].median)
    ]
    return " ".join(grown) or None


def _one_long(context: Context) -> Finding:
    short, long = context.scaled(_SHORT), context.scaled(_LONG)
    files = {count: context.scratch / f"steady-{count}.ndjson" for count in (short, long)}
    for count, path in files.items():
        file.write_steps(path, IO, IoConstants(checksums=True), steady_io.steps(count))
    context.once("TLC's caches", _warm_caches)

    def run(count: int) -> Sample:
        weighed = weighed_check.run(files[count])
        return {
            _RATE: _steps_checked([weighed.result]) / weighed.seconds,
            _PYTHON: weighed.python_kb / 1024,
            _JAVA: weighed.java_kb / 1024,
        }

    samples = context.interleave("trace-scaling", [short, long], run, 3)
    rows = tuple(measuring.row("io", count, each) for count, each in samples.items())
    return Finding(
        measuring.ratio(samples[long], samples[short], _RATE),
        [Table("One long I/O trace, with TLC's start", "steps", rows, (_RATE, _JAVA))],
        shortfall=growth(*rows),
    )


BENCHMARKS = (
    Benchmark(
        "trace-check",
        f"Steps checked a second, one TLC for all ÷ one TLC for each {_STEPS}-step trace.",
        100,
        _many_short,
    ),
    Benchmark(
        "trace-scaling",
        f"Steps a second, at {_LONG:,} steps ÷ at {_SHORT:,}, in bounded memory: I/O on 16 pages.",
        0.8,
        _one_long,
    ),
)
