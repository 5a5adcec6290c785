"""`trace check` and `trace show`."""

import contextlib
import shlex
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from walproof import paths, progress
from walproof.errors import NoVerdict
from walproof.results import Event, Result
from walproof.traces import file, story
from walproof.traces.checker import MANY_STEPS, Checkers, Verdict
from walproof.traces.values import Step, Trace

# A failure is told from at most so many steps before it.
_STEPS_TOLD = 2000
_SAMPLE_BYTES = 1 << 16


def check(files: Sequence[Path], tlc_jar: Path | None = None) -> list[Result]:
    files = [located(path) for path in files]
    # Each header needs a TLC of its own, so the files take turns by header.
    turns: dict[object, list[int]] = {}
    for position, path in enumerate(files):
        # A pipe can be read only once.
        header = position if path.is_fifo() else file.Reader(path).constants
        turns.setdefault(header, []).append(position)
    results: dict[int, Result] = {}
    for positions in turns.values():
        steps = sum(_about_how_long(files[position]) for position in positions)
        with Checkers(tlc_jar, brief=steps < MANY_STEPS) as checkers:
            results |= {position: _check_file(files[position], checkers) for position in positions}
    return [results[position] for position in range(len(files))]


def check_recordings(files: Sequence[Path]) -> list[Result]:
    """Of builds with a patch's faults, so each must break a rule."""
    return [
        msgspec.structs.replace(
            result,
            name=path.name,
            expected="violated",
            repeat=f"walproof trace check {path.name}",
            purpose=(f"Breaks {result.property}. " if result.property else "")
            + "This is a recorded run of a real build of the patch, now checked by TLC.",
        )
        for path, result in zip(files, check(files), strict=True)
    ]


@contextlib.contextmanager
def show(path: Path) -> Iterator[tuple[Result, Callable[[], Iterator[Event]]]]:
    """Its timeline waits on disk, as none of it may be printed before the file is known whole."""
    reader, encode = file.Reader(located(path)), msgspec.json.Encoder().encode
    with tempfile.TemporaryFile() as spool:
        for event in story.events(reader.kind, reader.steps):
            spool.write(encode(event) + b"\n")

        def timeline() -> Iterator[Event]:
            spool.seek(0)
            return map(msgspec.json.Decoder(Event).decode, spool)

        yield Result(name=str(path), outcome="not-run", seconds=0, steps=event.step), timeline


def located(path: Path) -> Path:
    """The bare name of a trace that comes with walproof works from any folder."""
    ours = paths.TRACES / path.name
    return ours if len(path.parts) == 1 and not path.exists() and ours.is_file() else path


def _about_how_long(path: Path) -> float:
    """In steps."""
    if path.is_fifo():
        return 0
    with path.open("rb") as opened:
        sample = opened.read(_SAMPLE_BYTES)
    return sample.count(b"\n") * path.stat().st_size / max(1, len(sample))


def _check_file(path: Path, checkers: Checkers) -> Result:
    progress.say(f"trace {path}")
    reader = file.Reader(path)
    try:
        result = _check(path, reader, checkers)
    except NoVerdict as error:
        result = Result(name=str(path), outcome="inconclusive", seconds=0, cause=str(error))
    # A bad file is refused even if an earlier step has failed.
    deque(reader.steps, maxlen=0)
    return result


def _check(path: Path, reader: file.Reader, checkers: Checkers) -> Result:
    started = time.monotonic()
    checker = checkers.get(reader.kind, reader.constants)
    recent: deque[Step[Any]] = deque(maxlen=_STEPS_TOLD + 1)
    for number, (step, verdict) in enumerate(checker.judge_all(reader.steps)):
        recent.append(step)
        if verdict.mismatch or verdict.violated:
            so_far = Trace(reader.kind, reader.constants, [*recent])
            seconds = round(time.monotonic() - started, 2)
            return _violation(path, so_far, number, verdict, seconds)
    seconds = round(time.monotonic() - started, 2)
    return Result(name=str(path), outcome="holds", seconds=seconds, steps=number)


def _violation(path: Path, recent: Trace, number: int, verdict: Verdict, seconds: float) -> Result:
    mismatch, untold = bool(verdict.mismatch), number + 1 - len(recent.steps)
    violated = sorted({text.partition(" ")[0] for text in verdict.violated})
    return Result(
        name=str(path),
        outcome="violated",
        property=story.CONFORMS if mismatch else ", ".join(violated),
        seconds=seconds,
        steps=number,
        module=recent.kind.module,
        cause=verdict.mismatch and story.mismatch_cause(recent, verdict.mismatch, untold),
        timeline=tuple(
            msgspec.structs.replace(event, step=event.step + untold)
            for event in story.timeline(recent, mismatch)
        ),
        frames=() if untold else story.frames(recent, mismatch, verdict.violated),
        repeat=f"walproof trace check {shlex.quote(str(path))}",
    )
