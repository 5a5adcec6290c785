"""Each job's latest results, kept as results/JOB.json in the output folder."""

import contextlib
import errno
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from walproof import digest, paths
from walproof.errors import BadInput, NoVerdict
from walproof.results import RESULTS_VERSION, Result


class _Versioned(msgspec.Struct):
    version: int


class _Stored(_Versioned, omit_defaults=True):
    results: list[Result]
    # Of the specs and models when the job began, unless its results do not rest on them all.
    digest: str | None = None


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


def digest_for(job: str) -> str | None:
    """A proof has a narrower digest of its own, and a benchmark gives no verdict on the specs."""
    return None if job in ("prove", "bench") else digest.of_specs_and_models()


def save(out: Path, job: str, results: Sequence[Result], specs: str | None = None) -> None:
    encoded = msgspec.json.encode(_Stored(RESULTS_VERSION, list(results), specs))
    write_whole(out, _file(out, job), msgspec.json.format(encoded.decode()) + "\n")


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
    return [
        msgspec.structs.replace(result, job=file.stem)
        for file in sorted((out / "results").glob("*.json"))
        for result in _current(file)
    ]


def recorded_proofs() -> list[Result]:
    return _current(paths.PROOF_RESULTS)


def _current(file: Path) -> list[Result]:
    stored = _read(file)
    of_proofs, of_all = digest.of_specs(), digest.of_specs_and_models()
    return [
        digest.unless_stale(result, result.specs_digest, of_proofs)
        if result.specs_digest
        else digest.unless_stale(result, stored.digest, of_all)
        for result in stored.results
    ]


def documented_proofs() -> str:
    """A line on the run that the manual reports."""
    results = [r for r in _read(paths.PROOF_RESULTS).results if r.name.startswith("proof-")]
    held, first = sum(result.outcome == "holds" for result in results), results[0]
    is_current = first.specs_digest == digest.of_specs()
    state = "current" if is_current else "STALE, as the specs have changed"
    counts = f"{held} of {len(results)} obligations held"
    return (
        f"Documented proofs: {counts} under {first.checker}, specs {first.specs_digest}: {state}."
    )


def _read(file: Path) -> _Stored:
    try:
        content = file.read_bytes()
        version = msgspec.json.decode(content, type=_Versioned).version
        if version != RESULTS_VERSION:
            raise BadInput(f"{file}: results of version {version} need a newer walproof")
        return msgspec.json.decode(content, type=_Stored)
    except (OSError, msgspec.DecodeError) as error:
        raise BadInput(f"{file}: {error}") from error
