"""Runs benchmarks one after another, and holds each ratio against its target."""

import fnmatch
import os
import platform
import re
import shlex
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from walproof import progress
from walproof.bench import checkpoints, modes, preflush, recovery, sizing, traces
from walproof.errors import BadInput, NoVerdict
from walproof.measuring import Benchmark, Context, Finding
from walproof.results import Result
from walproof.tools import parallel

BENCHMARKS = (
    *modes.BENCHMARKS,
    *recovery.BENCHMARKS,
    *sizing.BENCHMARKS,
    *checkpoints.BENCHMARKS,
    *preflush.BENCHMARKS,
    *traces.BENCHMARKS,
)


def run(
    benchmarks: Sequence[Benchmark],
    globs: Sequence[str] = (),
    bin_dir: Path | None = None,
    repeats: int | None = None,
    scale: float = 1.0,
    base_dir: Path | None = None,
) -> list[Result]:
    chosen = _select(benchmarks, globs, bin_dir, base_dir)
    given = ["--bin", str(bin_dir)] if bin_dir else []
    given += ["--base", str(base_dir)] if base_dir else []
    with tempfile.TemporaryDirectory(prefix="walproof-bench-") as scratch:
        context = Context(Path(scratch), bin_dir, repeats, scale, base_dir)
        machine, results = _machine(context.scratch), []
        for benchmark in chosen:
            started = time.monotonic()
            result = msgspec.structs.replace(
                _measure(benchmark, context),
                seconds=round(time.monotonic() - started, 2),
                purpose=benchmark.purpose,
                machine=machine,
                repeat=shlex.join(["walproof", "bench", benchmark.name, *given]),
            )
            progress.say(f"bench {result.name}: {result.ratio}, {result.seconds:.1f} s")
            results.append(result)
    return results


def _select(
    benchmarks: Sequence[Benchmark],
    globs: Sequence[str],
    bin_dir: Path | None,
    base_dir: Path | None,
) -> list[Benchmark]:
    if base_dir and not bin_dir:
        raise BadInput("--base needs --bin, the build to compare it with")
    if not globs:
        given = bool(bin_dir), bool(base_dir)
        return [each for each in benchmarks if (each.needs_bin, each.needs_base) == given]
    names = [each.name for each in benchmarks]
    for glob in globs:
        if not fnmatch.filter(names, glob):
            raise BadInput(f"no benchmark matches {glob!r}; there are {', '.join(names)}")
    chosen = [b for b in benchmarks if any(fnmatch.fnmatchcase(b.name, glob) for glob in globs)]
    if not base_dir and (named := [b for b in chosen if b.needs_base and b.name in globs]):
        raise BadInput(f"{named[0].name} compares two builds; give --bin and --base")
    return [each for each in chosen if base_dir or not each.needs_base]


def _measure(benchmark: Benchmark, context: Context) -> Result:
    try:
        return judge(benchmark, benchmark.run(context))
    except NoVerdict as error:
        return Result(
            name=benchmark.name,
            outcome="inconclusive",
            seconds=0,
            target=benchmark.target,
            cause=str(error),
        )


def judge(benchmark: Benchmark, finding: Finding) -> Result:
    ratio, target = finding.ratio, finding.target or benchmark.target
    met = ratio.median >= target and not finding.shortfall
    return Result(
        name=benchmark.name,
        outcome="holds" if met else "violated",
        property=None if met else "Target",
        seconds=0,
        ratio=ratio.median,
        spread=(ratio.low, ratio.high),
        target=target,
        tables=tuple(finding.tables),
        cause="\n".join(filter(None, [finding.shortfall, finding.remark])) or None,
    )


def _machine(scratch: Path) -> str:
    named = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    above = [(len(at), kind) for _, at, kind, *_ in mounts if scratch.resolve().is_relative_to(at)]
    return (
        f"{parallel.cores()} cores of {named[1] if named else platform.machine()}, "
        f"{memory:.0f} GiB, {max(above, default=(0, 'files'))[1]} "
        f"on Linux {platform.release().partition('-')[0]}"
    )
