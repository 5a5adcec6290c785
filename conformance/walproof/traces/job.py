"""`trace check` and `trace show`."""

import contextlib
import itertools
import shlex
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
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
            while left := {at: files[at] for at in positions if at not in results}:
                _check_in_a_row(left, checkers, results)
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


@dataclass
class _Checking:
    position: int
    path: Path
    reader: file.Reader
    started: float = field(default_factory=time.monotonic)
    recent: deque[Step[Any]] = field(default_factory=lambda: deque(maxlen=_STEPS_TOLD + 1))
    sent: int = 0
    judged: int = 0
    is_read: bool = False

    def seconds(self) -> float:
        return round(time.monotonic() - self.started, 2)


def _check_in_a_row(
    files: Mapping[int, Path], checkers: Checkers, results: dict[int, Result]
) -> None:
    """TLC never waits between two files. If it fails, the files that follow get no result."""
    readers = (_Checking(at, path, file.Reader(path)) for at, path in files.items())
    # The first is the one whose verdict is awaited.
    begun = deque([first := next(readers)])

    def steps() -> Iterator[Step[Any]]:
        for each in itertools.chain([first], readers):
            progress.say(f"trace {each.path}")
            begun.extend([each] * (each is not first))
            # A bad file is refused even if an earlier step has failed.
            for step in each.reader.steps:
                if each.position not in results:
                    each.sent += 1
                    yield step
            each.is_read = True

    def finish_the_passed() -> None:
        while begun and begun[0].is_read and begun[0].judged == begun[0].sent:
            each = begun.popleft()
            held = Result(
                name=str(each.path), outcome="holds", seconds=each.seconds(), steps=each.judged - 1
            )
            results.setdefault(each.position, held)

    try:
        checker = checkers.get(first.reader.kind, first.reader.constants)
        for step, verdict in checker.judge_all(steps()):
            finish_the_passed()
            now = begun[0]
            now.recent.append(step)
            if (verdict.mismatch or verdict.violated) and now.position not in results:
                so_far = Trace(now.reader.kind, now.reader.constants, [*now.recent])
                results[now.position] = _violation(
                    now.path, so_far, now.judged, verdict, now.seconds()
                )
            now.judged += 1
        finish_the_passed()
    except NoVerdict as error:
        finish_the_passed()
        for now in itertools.islice(begun, 1):
            deque(now.reader.steps, maxlen=0)
            failed = Result(name=str(now.path), outcome="inconclusive", seconds=0, cause=str(error))
            results.setdefault(now.position, failed)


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
