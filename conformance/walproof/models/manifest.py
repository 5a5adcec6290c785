"""Reads the manifests: each folder under models/ lists its models in manifest.toml."""

import fnmatch
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from walproof import paths
from walproof.errors import BadInput
from walproof.timeline import narrate
from walproof.tools.tlc_config import read_text

MANIFEST_VERSION = 1

Tier = Literal["quick", "deep"]
Name = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][\w.-]*\Z")]
_NAME_IN_WORDS = "a name of letters, digits, `_`, `-` or `.`"


class Entry(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Name
    purpose: str
    tier: Tier = "quick"
    expected: Literal["holds", "violated"]
    property: str | None = None
    distinct_states: int | None = None
    module: Name | None = None
    # Which of the manifest's optional actions this model must take.
    uses: tuple[str, ...] = ()
    # For a fault: PostgreSQL's function, the smallest fix, and the options of `pg` that show it.
    function: str | None = None
    fix: str | None = None
    on_build: str | None = None
    # The trace of such a run, in traces/.
    recording: str | None = None


class _Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    version: int
    module: Name
    model: tuple[Entry, ...]
    narrator: str | None = None
    optional_actions: tuple[str, ...] = ()
    # What the reader of any counterexample from this folder should know.
    caveat: str = ""
    # The model that mends each of a patch's decisions.
    mended: Name | None = None


@dataclass(frozen=True)
class Model:
    entry: Entry
    module: Path
    config: Path
    narrator: str | None
    may_be_idle: frozenset[str]
    caveat: str
    mended_config: Path | None = None


def load(folder: Path) -> list[Model]:
    models: dict[str, Model] = {}
    for file in sorted(folder.rglob("manifest.toml")):
        for model in _load_one(file):
            if models.setdefault(model.entry.name, model) is not model:
                raise BadInput(f"{file}: there are two models named {model.entry.name}")
    return list(models.values())


def load_own(folder: Path) -> list[Model]:
    """A user's models, whose names must not pass for ours."""
    if not folder.is_dir():
        raise BadInput(f"--models {folder}: there is no such folder")
    models = load(folder.resolve())
    if not models:
        raise BadInput(f"--models {folder}: it holds no manifest.toml with a model")
    ours = {model.entry.name for model in load(paths.MODELS)}
    if taken := [model for model in models if model.entry.name in ours]:
        file = taken[0].config.with_name("manifest.toml")
        raise BadInput(
            f"{file}: walproof has a model named {taken[0].entry.name}; choose another name"
        )
    return models


def select(models: list[Model], globs: Sequence[str], tier: Tier | None) -> list[Model]:
    """A model named in full runs whatever its tier. Otherwise the default tier is quick."""
    chosen = set()
    for glob in globs or ["*"]:
        named = [model for model in models if fnmatch.fnmatchcase(model.entry.name, glob)]
        in_tier = {
            model.entry.name
            for model in named
            if model.entry.tier == (tier or "quick") or model.entry.name == glob
        }
        if not in_tier:
            where = f" in the {tier or 'quick'} tier" if named else ""
            raise BadInput(f"no model{where} matches {glob!r}")
        chosen |= in_tier
    return [model for model in models if model.entry.name in chosen]


def _load_one(file: Path) -> list[Model]:
    try:
        text = read_text(file)
        fields = tomllib.loads(text)
        if fields.get("version") != MANIFEST_VERSION:
            raise BadInput(f"{file}:1: this walproof reads manifests with version = 1")
        manifest = msgspec.convert(fields, _Manifest)
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        raise BadInput(f"{file}:{line[1] if line else len(text.splitlines())}: {error}") from error
    except msgspec.ValidationError as error:
        index = re.search(r"\$\.model\[(\d+)\]", str(error))
        key = re.search(r"unknown field `(\w+)`|\.(\w+)(?:\[\d+\])?`$", str(error))
        line_number = _line(text, int(index[1]) if index else None, key and (key[1] or key[2]))
        cause = re.sub(r"`str` matching regex '.*'", _NAME_IN_WORDS, str(error))
        raise BadInput(f"{file}:{line_number}: {cause}") from error
    except (RecursionError, ValueError) as error:
        raise BadInput(f"{file}:1: a value is nested too deeply, or is too long") from error
    if manifest.narrator not in (None, *narrate.narrators()):
        known = ", ".join(narrate.narrators())
        raise BadInput(
            f"{file}:{_line(text, None, 'narrator')}: the narrator must be one of {known}"
        )
    models = []
    for position, entry in enumerate(manifest.model):
        model = Model(
            entry,
            _module(file.parent, entry.module or manifest.module),
            file.parent / f"{entry.name}.cfg",
            manifest.narrator,
            frozenset(manifest.optional_actions) - frozenset(entry.uses),
            manifest.caveat,
            file.parent / f"{manifest.mended}.cfg" if manifest.mended else None,
        )
        if not model.module.is_file():
            line_number = _line(text, position if entry.module else None, "module")
            raise BadInput(f"{file}:{line_number}: {model.module.name} is missing")
        if fault := _fault(model, manifest):
            raise BadInput(f"{file}:{_line(text, position)}: {entry.name}: {fault}")
        models.append(model)
    return models


def _module(folder: Path, name: str) -> Path:
    """Beside the manifest, or else one of ours."""
    own = folder / f"{name}.tla"
    ours = [*paths.MODELS.glob(f"*/{name}.tla"), *paths.SPECS.glob(f"{name}.tla")]
    return ours[0] if ours and not own.is_file() else own


def _fault(model: Model, manifest: _Manifest) -> str | None:
    if (model.entry.expected == "violated") != (model.entry.property is not None):
        return "give a property if, and only if, the model must be violated"
    if unknown := set(model.entry.uses) - set(manifest.optional_actions):
        return f"uses {', '.join(sorted(unknown))}, which optional_actions does not list"
    files = (model.config, model.mended_config)
    missing = [file for file in files if file and not file.is_file()]
    return f"{missing[0].name} is missing" if missing else None


def _line(text: str, position: int | None, key: str | None = None) -> int:
    """The line of a key, or else the first, in a model's table or above all tables."""
    lines = text.splitlines()
    starts = [number for number, line in enumerate(lines) if re.match(r"\s*\[\[\s*model", line)]
    edges, table = [0, *starts, len(lines)], 0 if position is None else position + 1
    if table > len(starts):
        return 1
    within = range(edges[table], edges[table + 1])
    of_key = (number for number in within if key and re.match(rf"\s*{key}\s*=", lines[number]))
    return next(of_key, within.start) + 1
