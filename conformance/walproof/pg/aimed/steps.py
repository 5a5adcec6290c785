"""Reads steps.toml, which says what each action of a folder's models stands for on a server."""

import fnmatch
import tomllib
from pathlib import Path
from typing import Literal

import msgspec

from walproof import paths
from walproof.models import manifest
from walproof.models.manifest import Model

_TABLE = "steps.toml"
PREFIX = "aimed-"

Crash = Literal["power loss", "process crash", "first consistent point"]


class Stage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    actions: tuple[str, ...]
    place: str | None = None

    def is_at(self, where: str) -> bool:
        return self.place is not None and fnmatch.fnmatchcase(where, f"{self.place}*")


class Operation(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    stages: tuple[Stage, ...]
    # A backend is the session that runs the SQL.
    process: Literal["backend", "checkpointer", "startup"] = "backend"
    sql: tuple[str, ...] = ()
    then: Literal["evict", "replay"] | None = None

    def stage_of(self, action: str) -> int | None:
        return next((n for n, stage in enumerate(self.stages) if action in stage.actions), None)


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    configuration: dict[str, str]
    setup: tuple[str, ...]
    warm_up: str
    settings: dict[str, str]
    silent: frozenset[str]
    crashes: dict[str, Crash]
    operation: tuple[Operation, ...]


def load(folder: Path) -> Table:
    return msgspec.convert(tomllib.loads((folder / _TABLE).read_text("utf-8")), Table)


def models() -> dict[str, Model]:
    """By its scenario's name: each model whose `on_build` says that it is acted out."""
    folders = sorted(table.parent for table in paths.MODELS.glob(f"*/{_TABLE}"))
    every = {PREFIX + m.entry.name: m for folder in folders for m in manifest.load(folder)}
    return {name: m for name, m in every.items() if m.entry.on_build == f"--scenario {name}"}
