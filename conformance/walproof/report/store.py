"""Each job's latest results, kept as results/JOB.json in the output folder."""

import contextlib
import errno
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from walproof import digest, paths
from walproof.errors import BadInput, NoVerdict
from walproof.report import formats
from walproof.results import RESULTS_VERSION, Result


class _Versioned(msgspec.Struct):
    version: int


class _Stored(_Versioned):
    results: list[Result]


@contextlib.contextmanager
def pending(out: Path, job: str) -> Iterator[None]:
    """Notes that the job has no verdict yet, so that an earlier one cannot stand in for it.

    Bad input means that the job never began, so it brings the earlier results back.
    """
    file = _file(out, job)
    earlier = file.read_bytes() if file.is_file() else None
    cause = f"`walproof {job}` did not finish"
    save(out, job, [Result(name=job, outcome="not-run", seconds=0, cause=cause)])
    try:
        yield
    except BadInput:
        if earlier is None:
            file.unlink()
        else:
            file.write_bytes(earlier)
        raise


def _file(out: Path, job: str) -> Path:
    return out / "results" / f"{job}.json"


def save(out: Path, job: str, results: Sequence[Result]) -> None:
    write_whole(out, _file(out, job), formats.as_json(results) + "\n")


def write_whole(out: Path, file: Path, text: str) -> None:
    """A reader finds the old file or the new."""
    partial = file.with_suffix(f".{os.getpid()}.partial")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        partial.write_text(text, "utf-8")
        partial.replace(file)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        blame = NoVerdict if error.errno in (errno.ENOSPC, errno.EDQUOT) else BadInput
        raise blame(f"cannot write to {out}: {error.strerror}") from error


def load(out: Path) -> list[Result]:
    files = sorted((out / "results").glob("*.json"))
    return [digest.unless_stale(result) for file in files for result in _read(file)]


def recorded_proofs() -> list[Result]:
    return [digest.unless_stale(result) for result in _read(paths.PROOF_RESULTS)]


def documented_proofs() -> str:
    """A line on the run that the manual reports."""
    results = [each for each in _read(paths.PROOF_RESULTS) if each.name.startswith("proof-")]
    held, first = sum(result.outcome == "holds" for result in results), results[0]
    state = "STALE, as the specs have changed" if digest.unless_stale(first).stale else "current"
    counts = f"{held} of {len(results)} obligations held"
    return (
        f"Documented proofs: {counts} under {first.checker}, specs {first.specs_digest}: {state}."
    )


def _read(file: Path) -> list[Result]:
    try:
        content = file.read_bytes()
        version = msgspec.json.decode(content, type=_Versioned).version
        if version != RESULTS_VERSION:
            raise BadInput(f"{file}: results of version {version} need a newer walproof")
        return msgspec.json.decode(content, type=_Stored).results
    except (OSError, msgspec.DecodeError) as error:
        raise BadInput(f"{file}: {error}") from error
