"""Reads the manifests: each folder under models/ lists its models in manifest.toml."""

import fnmatch
import functools
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from walproof import paths
from walproof.errors import BadInput
from walproof.models import config
from walproof.models.config import Settings
from walproof.timeline import narrate
from walproof.tools.tlc_config import read_text

MANIFEST_VERSION = 1

Tier = Literal["quick", "deep"]
Name = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][\w.-]*\Z")]
# By how each pattern begins.
_PATTERNS_IN_WORDS = {
    "^[A-Za-z0-9][": "a name of letters (A to Z), digits, `_`, `-` or `.`",
    "^[ !": "a string of printable ASCII with no quote or backslash",
    "^": "a TLA+ name",
}


class Entry(Settings, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Name
    purpose: str
    tier: Tier = "quick"
    expected: Literal["holds", "violated"]
    property: str | None = None
    distinct_states: int | None = None
    module: Name | None = None
    # The model whose settings it starts from, in place of the manifest's defaults.
    like: Name | None = None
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
    model: tuple[Entry, ...]
    module: Name | None = None
    defaults: Settings = Settings()
    narrator: str | None = None
    optional_actions: tuple[str, ...] | None = None
    # What the reader of any counterexample from this folder should know.
    caveat: str = ""
    # The model that mends each of a patch's decisions.
    mended: Name | None = None


@dataclass(frozen=True)
class Model:
    entry: Entry
    module: Path
    manifest: Path
    line: int
    # With all that it inherits. None if it has a config file.
    settings: Settings | None
    narrator: str | None
    optional_actions: frozenset[str]
    caveat: str
    mended: "Model | None" = None

    @property
    def folder(self) -> Path:
        return self.manifest.parent

    @property
    def config_file(self) -> Path:
        return self.folder / f"{self.entry.name}.cfg"

    @functools.cached_property
    def config(self) -> str:
        """The text that TLC is given."""
        settings, entry = self.settings, self.entry
        if settings is None:
            return read_text(self.config_file)
        if entry.property and entry.invariants is None and entry.properties is None:
            settings = config.checking_only(settings, entry.property)
        return config.text(settings)

    @property
    def may_be_idle(self) -> frozenset[str]:
        return self.optional_actions - frozenset(self.entry.uses)

    def own_modules(self, names: Sequence[str]) -> list[Path]:
        """The files of those modules that a user has put beside the manifest."""
        beside = (self.folder / f"{name}.tla" for name in names)
        return [file for file in beside if file.is_file() and not file.is_relative_to(paths.MODELS)]

    def place(self, config_line: int | None = None) -> str:
        """Where the user wrote that line of its config."""
        if self.settings is not None:
            return f"{self.manifest}:{self.line}: {self.entry.name}"
        return f"{self.config_file}{f':{config_line}' if config_line else ''}"


def load(folder: Path, others: Sequence[Model] = ()) -> list[Model]:
    """A model may be `like` one of the others, or one that comes before it."""
    models: dict[str, Model] = {}
    for file in sorted(folder.rglob("manifest.toml")):
        for model in _load_one(file, {other.entry.name: other for other in others}):
            if models.setdefault(model.entry.name, model) is not model:
                raise BadInput(f"{file}: there are two models named {model.entry.name}")
    return list(models.values())


def load_own(folder: Path) -> list[Model]:
    """A user's models, whose names must not pass for ours."""
    if not folder.is_dir():
        raise BadInput(f"--models {folder}: there is no such folder")
    ours = load(paths.MODELS)
    models = load(folder.resolve(), ours)
    if not models:
        raise BadInput(f"--models {folder}: it holds no manifest.toml with a model")
    names = {model.entry.name for model in ours}
    if taken := next((model for model in models if model.entry.name in names), None):
        raise BadInput(
            f"{taken.manifest}: walproof has a model named {taken.entry.name}; choose another name"
        )
    return models


def shipped(folder: str, name: str) -> Model:
    return next(model for model in load(paths.MODELS / folder) if model.entry.name == name)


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


def _load_one(file: Path, others: Mapping[str, Model]) -> list[Model]:
    text = read_text(file)
    manifest, lines = _parse(file, text), _Lines(text)
    if manifest.narrator not in (None, *narrate.narrators()):
        known = ", ".join(narrate.narrators())
        raise BadInput(f"{file}:{lines.of(None, 'narrator')}: the narrator must be one of {known}")
    models, earlier = [], dict(others)
    for position, entry in enumerate(manifest.model):
        try:
            model = _model(file, lines.of(position), manifest, entry, earlier)
        except ValueError as error:
            raise BadInput(f"{file}:{lines.of(position)}: {entry.name}: {error}") from error
        if not model.module.is_file():
            line = lines.of(position if entry.module else None, "module")
            raise BadInput(f"{file}:{line}: {model.module.name} is missing")
        models.append(model)
        earlier[entry.name] = model
    if not (manifest.mended and models):
        return models
    if not (mended := earlier.get(manifest.mended)):
        # Its config needs no entry of its own.
        entry = Entry(name=manifest.mended, purpose="", expected="holds")
        mended = replace(models[0], entry=entry, settings=None)
        if not mended.config_file.is_file():
            raise BadInput(f"{file}:{lines.of(None, 'mended')}: no model is named {entry.name}")
    return [replace(model, mended=mended) for model in models]


def _parse(file: Path, text: str) -> _Manifest:
    try:
        fields = tomllib.loads(text)
        if fields.get("version") != MANIFEST_VERSION:
            raise BadInput(f"{file}:1: this walproof reads manifests with version = 1")
        return msgspec.convert(fields, _Manifest)
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        raise BadInput(f"{file}:{line[1] if line else len(text.splitlines())}: {error}") from error
    except msgspec.ValidationError as error:
        cause = str(error)
        index = re.search(r"\$\.model\[(\d+)\]", cause)
        key = re.search(r"unknown field `(\w+)`|\.(\w+)(?:\[[\d.]+\])*`$", cause)
        number = _Lines(text).of(int(index[1]) if index else None, key and (key[1] or key[2]))
        if pattern := re.search(r"`str` matching regex '(.*)'", cause):
            words = next(w for p, w in _PATTERNS_IN_WORDS.items() if pattern[1].startswith(p))
            cause = cause.replace(pattern[0], words)
        raise BadInput(f"{file}:{number}: {cause}") from error
    except (RecursionError, ValueError) as error:
        raise BadInput(f"{file}:1: a value is nested too deeply, or is too long") from error


def _model(
    file: Path, line: int, manifest: _Manifest, entry: Entry, earlier: Mapping[str, Model]
) -> Model:
    """Raises ValueError with what is wrong."""
    like = earlier.get(entry.like or "")
    if entry.like and not like:
        raise ValueError(f"it is like {entry.like}, which is neither walproof's nor above it")
    if (entry.expected == "violated") != (entry.property is not None):
        raise ValueError("give a property if, and only if, the model must be violated")
    # Within a manifest, the module of the model that it is like wins over the manifest's.
    own = entry.module or (None if like and like.manifest == file else manifest.module)
    if own:
        module = _module(file.parent, own)
    elif like:
        module = like.module
    else:
        raise ValueError("give its `module`, or the model that it is `like`")
    optional = frozenset(manifest.optional_actions or ())
    if like and manifest.optional_actions is None:
        optional = like.optional_actions
    if unknown := set(entry.uses) - optional:
        raise ValueError(f"uses {', '.join(sorted(unknown))}, which optional_actions does not list")
    narrator = manifest.narrator or (like.narrator if like else None)
    settings = _settings(file, manifest.defaults, entry, like)
    return Model(entry, module, file, line, settings, narrator, optional, manifest.caveat)


def _settings(file: Path, defaults: Settings, entry: Entry, like: Model | None) -> Settings | None:
    config_file = file.with_name(f"{entry.name}.cfg")
    if config_file.is_file():
        if keys := [*(["like"] if like else []), *config.given(entry)]:
            raise ValueError(f"it has both {config_file.name} and `{keys[0]}`; keep one")
        return None
    if like is None:
        base = config.inherit(Settings(), defaults)
    elif like.settings is None:
        raise ValueError(f"it cannot be like {entry.like}, which has a config file")
    elif like.manifest == file:
        base = like.settings
    else:
        base = config.inherit(like.settings, defaults)
    settings = config.inherit(base, entry)
    if not (settings.specification or (settings.init and settings.next)):
        raise ValueError(
            f"{config_file.name} is missing; without it, give `like`, `specification`, "
            "or `init` and `next`"
        )
    return settings


def _module(folder: Path, name: str) -> Path:
    """Beside the manifest, or else one of ours."""
    own = folder / f"{name}.tla"
    if own.is_file():
        return own
    return next(chain(paths.MODELS.glob(f"*/{name}.tla"), paths.SPECS.glob(f"{name}.tla")), own)


class _Lines:
    def __init__(self, text: str) -> None:
        self._lines = text.split("\n")
        starts = [n for n, line in enumerate(self._lines) if re.match(r"\s*\[\[\s*model", line)]
        self._edges = [0, *starts, len(self._lines)]

    def of(self, position: int | None, key: str | None = None) -> int:
        """The line of a key, or else the first, in a model's table or above all of those."""
        table = 0 if position is None else position + 1
        if table + 1 >= len(self._edges):
            return 1
        within = range(self._edges[table], self._edges[table + 1])
        sets_key = rf"\s*(\[\w+\.)?{key}\s*[=.\]]"
        of_key = (number for number in within if key and re.match(sets_key, self._lines[number]))
        return next(of_key, within.start) + 1
