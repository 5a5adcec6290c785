"""`trace check` and `trace show`."""

import shlex
import time
from collections.abc import Sequence
from pathlib import Path

from walproof import progress
from walproof.errors import NoVerdict
from walproof.results import Result
from walproof.traces import file, story
from walproof.traces.checker import Checkers
from walproof.traces.values import Trace


def check(files: Sequence[Path], tlc_jar: Path | None = None) -> list[Result]:
    traces = [file.read(path) for path in files]
    results = []
    with Checkers(tlc_jar) as checkers:
        for path, trace in zip(files, traces, strict=True):
            progress.say(f"trace {path}: {len(trace.steps) - 1} steps")
            try:
                results.append(_check(path, trace, checkers))
            except NoVerdict as error:
                results.append(
                    Result(name=str(path), outcome="inconclusive", seconds=0, cause=str(error))
                )
    return results


def show(path: Path) -> Result:
    trace = file.read(path)
    return Result(
        name=str(path),
        outcome="not-run",
        seconds=0,
        steps=len(trace.steps) - 1,
        timeline=story.timeline(trace),
    )


def _check(path: Path, trace: Trace, checkers: Checkers) -> Result:
    started = time.monotonic()
    checker = checkers.get(trace.kind, trace.constants)
    for number, step in enumerate(trace.steps):
        verdict = checker.judge(step)
        if verdict.mismatch or verdict.violated:
            so_far = Trace(trace.kind, trace.constants, trace.steps[: number + 1])
            violated = sorted({text.partition(" ")[0] for text in verdict.violated})
            return Result(
                name=str(path),
                outcome="violated",
                property=story.CONFORMS if verdict.mismatch else ", ".join(violated),
                seconds=round(time.monotonic() - started, 2),
                steps=number,
                cause=verdict.mismatch and story.mismatch_cause(so_far, verdict.mismatch),
                timeline=story.timeline(so_far, bool(verdict.mismatch)),
                repeat=f"walproof trace check {shlex.quote(str(path))}",
            )
    seconds = round(time.monotonic() - started, 2)
    return Result(name=str(path), outcome="holds", seconds=seconds, steps=len(trace.steps) - 1)
