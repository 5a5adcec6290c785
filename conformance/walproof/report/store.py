"""Each job's latest results, kept as results/JOB.json in the output folder."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from walproof.errors import BadInput
from walproof.report import formats
from walproof.results import RESULTS_VERSION, Result


class _Versioned(msgspec.Struct):
    version: int


class _Stored(_Versioned):
    results: list[Result]


def begin(out: Path, job: str) -> None:
    """Notes that the job has no verdict yet, so that an earlier one cannot stand in for it."""
    cause = f"`walproof {job}` did not finish"
    save(out, job, [Result(name=job, outcome="not-run", seconds=0, cause=cause)])


def save(out: Path, job: str, results: Sequence[Result]) -> None:
    file = out / "results" / f"{job}.json"
    partial = file.with_suffix(".partial")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        partial.write_text(formats.as_json(results) + "\n", "utf-8")
        partial.replace(file)
    except OSError as error:
        raise BadInput(f"cannot write to {out}: {error.strerror}") from error


def load(out: Path) -> list[Result]:
    results = []
    for file in sorted((out / "results").glob("*.json")):
        try:
            content = file.read_bytes()
            version = msgspec.json.decode(content, type=_Versioned).version
            if version != RESULTS_VERSION:
                raise BadInput(f"{file}: results of version {version} need a newer walproof")
            results += msgspec.json.decode(content, type=_Stored).results
        except (OSError, msgspec.DecodeError) as error:
            raise BadInput(f"{file}: {error}") from error
    return results
