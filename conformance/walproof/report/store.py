"""Keeps each run in results/runs/, and a copy of each job's latest as results/JOB.json."""

import contextlib
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import msgspec

from walproof import digest, text
from walproof.errors import BadInput, NoVerdict
from walproof.results import RESULTS_VERSION, Coverage, Finding, Output, Result
from walproof.runs import Run, identity
from walproof.whole_file import write_whole


class _Versioned(msgspec.Struct, frozen=True):
    version: int


class Stored(_Versioned, frozen=True, omit_defaults=True):
    results: Sequence[Result]
    findings: Sequence[Finding] | None = None
    coverage: Coverage | None = None
    run: Run | None = None
    # Of the specs and models when the job began, unless its results do not rest on them all.
    digest: str | None = None
    # Of all else that they rest on. A file that was written without a run has none.
    rests_on: dict[str, str] = {}
    # Where it was read from.
    file: str | None = None


@dataclass(frozen=True)
class Job:
    name: str
    # Either may raise BadInput or NoVerdict.
    describe: Callable[[], Run]
    work: Callable[[], Output]


def keep(out: Path, job: str, describe: Callable[[], Run], work: Callable[[], Output]) -> Output:
    """Does the work, and keeps its output in place of the same run's earlier one."""
    return keep_all(out, [Job(job, describe, work)])[job]


def keep_all(out: Path, jobs: Sequence[Job]) -> dict[str, Output]:
    """Each job is without a verdict from the moment that the first begins."""
    with contextlib.ExitStack() as stack:
        begun = {job.name: stack.enter_context(_begun(out, job)) for job in jobs}
        return {name: finish() for name, finish in begun.items()}


@contextlib.contextmanager
def _begun(out: Path, job: Job) -> Iterator[Callable[[], Output]]:
    """Notes that the run has no verdict yet, so that an earlier one cannot stand in for it.

    Bad input means that the run never began, so it brings the earlier results back.
    """
    latest = out / "results" / f"{job.name}.json"
    _keep_without_a_run(out, latest)
    try:
        run = job.describe()
    except NoVerdict as error:
        # With nothing to tell it from other runs, it lasts only until the job's next.
        failed = _not_run(job.name, str(error))
        write_whole(out, latest, text.json(Stored(RESULTS_VERSION, failed.results)) + "\n")
        yield lambda: failed
        return
    # A proof has a narrower digest of its own, and a benchmark gives no verdict on the specs.
    specs = None if job.name in ("prove", "bench") else digest.of_specs_and_models()
    rests_on, files = digest.of_run(run), (_file(out, run), latest)

    def save(output: Output) -> bytes:
        parts = output.results, output.findings, output.coverage
        content = text.json(Stored(RESULTS_VERSION, *parts, run, specs, rests_on)) + "\n"
        for file in files:
            write_whole(out, file, content)
        return content.encode()

    def finish() -> Output:
        try:
            output = job.work()
        except NoVerdict as error:
            output = _not_run(job.name, str(error))
        save(output)
        return output

    earlier = {file: _content(file) for file in files}
    pending = save(_not_run(job.name, f"`walproof {job.name}` did not finish"))
    try:
        yield finish
    except BadInput:
        # Unless this run or another has finished since.
        for file in (file for file in files if _content(file) == pending):
            if (content := earlier[file]) is None:
                file.unlink()
            else:
                write_whole(out, file, content.decode(errors="replace"))
        raise


def _not_run(job: str, cause: str) -> Output:
    return Output([Result(name=job, outcome="not-run", seconds=0, cause=cause)])


def _content(file: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        return file.read_bytes()
    return None


def _file(out: Path, run: Run) -> Path:
    return out / "results" / "runs" / f"{run.job}-{identity(run)}.json"


def _keep_without_a_run(out: Path, latest: Path) -> None:
    """Results that name no run have no other copy, and the job is about to write over them."""
    try:
        stored = read(latest)
    except BadInput:
        return
    if not stored.run and any(result.outcome != "not-run" for result in stored.results):
        run = _inferred(latest, stored)
        write_whole(out, _file(out, run), text.json(msgspec.structs.replace(stored, run=run)))


def _inferred(file: Path, stored: Stored) -> Run:
    """The run of a file that names none, as far as its date and its commands tell."""
    words: list[str] = []
    with contextlib.suppress(ValueError):
        words = shlex.split(next((r.repeat for r in stored.results if r.repeat), ""))

    def settings(flag: str) -> dict[str, str]:
        given = (word.partition("=") for before, word in pairwise(words) if before == flag)
        return {name: value for name, _, value in given}

    return Run(
        job=file.stem,
        build=dict(pairwise(words)).get("--bin"),
        settings=settings("-c"),
        standby_settings=settings("--standby-c"),
        seed=int(seed) if (seed := dict(pairwise(words)).get("--seed", "")).isdecimal() else None,
        # No later run is known to be the same one.
        options={"from": file.name},
        date=datetime.fromtimestamp(file.stat().st_mtime, UTC),
    )


def load(out: Path) -> list[tuple[Run, Stored]]:
    """Each run as it was stored, the oldest first."""
    folder, found = out / "results", {}
    for file in [*sorted(folder.glob("*.json")), *sorted(folder.glob("runs/*.json"))]:
        stored = read(file)
        run = stored.run or _inferred(file, stored)
        name = text.encodable(str(file.relative_to(out)))
        found[identity(run)] = run, msgspec.structs.replace(stored, run=run, file=name)
    return sorted(found.values(), key=lambda each: each[0].date.timestamp())


def read(file: Path) -> Stored:
    try:
        content = file.read_bytes()
        version = msgspec.json.decode(content, type=_Versioned).version
        if version != RESULTS_VERSION:
            raise BadInput(f"{file}: results of version {version} need a newer walproof")
        return msgspec.json.decode(content, type=Stored)
    except (OSError, msgspec.DecodeError) as error:
        raise BadInput(f"{file}: {error}") from error
