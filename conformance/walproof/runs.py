"""How a job describes its run, so that the run can be told from others and can go stale."""

import hashlib
import os
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

import msgspec

from walproof import text


class Source(msgspec.Struct, frozen=True, omit_defaults=True):
    """A file that a run depends on, or the files of a folder."""

    # Percent-encoded, since a path need not be UTF-8.
    path: str
    # For a folder, the globs that choose among its files at any depth. The default is all.
    patterns: tuple[str, ...] = ("*",)

    @classmethod
    def of(cls, path: Path, *patterns: str) -> "Source":
        return cls(quote(os.fsencode(path.absolute())), patterns or ("*",))

    def located(self) -> Path:
        return Path(os.fsdecode(unquote_to_bytes(self.path)))


def _now() -> datetime:
    return datetime.now(UTC)


class Run(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Two runs are the same run if they differ in nothing but `sources` and `date`."""

    job: str
    build: str | None = None
    version: str | None = None
    settings: dict[str, str] = {}
    standby_settings: dict[str, str] = {}
    # The globs that chose its scenarios, models or benchmarks.
    names: tuple[str, ...] = ()
    seed: int | None = None
    # Each further option that was given, by its flag without the dashes.
    options: dict[str, str | tuple[str, ...]] = {}
    # What it depends on outside walproof. The store adds walproof's own files.
    sources: tuple[Source, ...] = ()
    date: datetime = msgspec.field(default_factory=_now)


def identity(run: Run) -> str:
    inputs = msgspec.structs.asdict(run) | {"names": sorted(set(run.names))}
    del inputs["sources"], inputs["date"]
    # By way of its stored form, so that a run that was read back is still the same run.
    ordered = msgspec.json.encode(msgspec.json.decode(text.json(inputs)), order="sorted")
    return hashlib.sha256(ordered).hexdigest()[:16]


def options(**given: object) -> dict[str, str | tuple[str, ...]]:
    """Without those that were not given. A path means the same from any folder."""

    def word(value: object) -> str:
        return str(value.resolve() if isinstance(value, Path) else value)

    return {
        name.replace("_", "-"): tuple(map(word, v)) if isinstance(v, list | tuple) else word(v)
        for name, v in given.items()
        if v is not None and v is not False and v not in ([], ())
    }
