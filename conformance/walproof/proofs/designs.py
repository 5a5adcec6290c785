"""The designs that have a proof: proofs.toml in models/proofs/, or in a user's folder."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec

from walproof import digest, paths
from walproof.errors import BadInput
from walproof.models.config import Identifier, Value, in_tla
from walproof.models.manifest import Name
from walproof.tools import tla_modules
from walproof.tools.tlc_config import read_text

MANIFEST = "proofs.toml"
# `prove` writes modules of these names.
DESIGN_MODULE, ROOT_MODULE, RULES_MODULE = "Design", "Induction", "SmallRules"

Obligation = Literal["init", "step", "safety", "reduction"]
Constants = dict[Identifier, Value]


class Control(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """With these operators replaced, an obligation must fail on the lemma or property `breaks`."""

    name: Name
    overrides: dict[Identifier, Identifier]
    breaks: Identifier
    fails: Obligation = "step"


class Entry(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Name
    like: Name | None = None
    # The first part of its modules' names.
    family: Literal["Storage", "Streaming", "Disk"] | None = None
    # A module that adds to the family's.
    module: Identifier | None = None
    invariant: Identifier | None = None
    hard_state: Identifier | None = None
    constants: Constants = {}
    overrides: dict[Identifier, Identifier] = {}
    # The constants that differ in the large core that maps onto this one, and in TLC's samples.
    reduced_from: Constants = {}
    sampled_with: Constants = {}
    # The designs whose proofs this one needs.
    rests_on: tuple[Name, ...] = ()
    control: tuple[Control, ...] = ()


class _Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    version: Literal[1]
    design: tuple[Entry, ...]


@dataclass(frozen=True)
class Design:
    entry: Entry
    # Every module that Apalache is given. A user's takes the place of ours of the same name.
    files: Mapping[str, Path]

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def modules(self) -> list[str]:
        own = [self.entry.module] if self.entry.module else []
        return list(dict.fromkeys([f"{self.entry.family}Controls", *own]))

    @property
    def used(self) -> list[Path]:
        return tla_modules.closure(self.modules, self.files.values())

    @property
    def obligations(self) -> tuple[Obligation, ...]:
        inductive: tuple[Obligation, ...] = ("init", "step", "safety")
        return (*inductive, "reduction") if self.entry.reduced_from else inductive

    @property
    def lemmas(self) -> list[str]:
        return self._conjuncts(str(self.entry.invariant))

    @property
    def properties(self) -> list[str]:
        """The parts give a violation its name. The whole comes too, so that none can be missed."""
        return list(dict.fromkeys([*self._conjuncts("Safety"), "Safety"]))

    @property
    def steps(self) -> list[str]:
        """The lines of Next, if it is a list with a bullet on each. Otherwise it is one step."""
        lines = [line for line in self._body("Next").splitlines() if line.strip()]
        bullets = {line[: line.find("\\/") + 2] for line in lines}
        if "Next" in self.entry.overrides or [each.strip() for each in bullets] != ["\\/"]:
            return ["Next"]
        return [line.strip()[2:].strip() for line in lines]

    def arity(self, operator: str) -> int | None:
        """None if no module defines it."""
        found = re.search(rf"^{operator}(?:\((.*?)\))? *==", self._code, re.M)
        return None if not found else found[1].count(",") + 1 if found[1] else 0

    @property
    def declared(self) -> list[str]:
        """The constants of its modules, and of its reduction."""
        roots = [*self.modules, f"{self.entry.family}Reduction"]
        code = _code_of(tla_modules.closure(roots, self.files.values()))
        one = r"\w+(?:\([\s_,]*\))?"
        lists = re.findall(rf"\bCONSTANTS?\s+({one}(?:\s*,\s*{one})*)", code)
        return re.findall(r"\w+", " ".join(lists))

    @cached_property
    def _code(self) -> str:
        return _code_of(self.used)

    def _body(self, name: str) -> str:
        found = re.search(rf"^{name} ==(.*(?:\s*\n +.*)*)", self._code, re.M)
        return found[1] if found else ""

    def _conjuncts(self, name: str, within: tuple[str, ...] = ()) -> list[str]:
        """The names that a definition joins, if it does no more than that."""
        parts = [part.strip() for part in self._body(name).split("/\\") if part.strip()]
        whole = name in self.entry.overrides or name in within
        if whole or len(parts) < 2 or not all(self.arity(re.escape(part)) == 0 for part in parts):
            return [name]
        inner = [each for part in parts for each in self._conjuncts(part, (*within, name))]
        return list(dict.fromkeys(inner))


def _code_of(files: list[Path]) -> str:
    text = "\n".join(map(read_text, files))
    return re.sub(r"\(\*.*?\*\)|\\\*[^\n]*", " ", text, flags=re.S)


def as_bounds(constants: Constants, overrides: Mapping[str, str]) -> str:
    settings = [f"{name} = {in_tla(value)}" for name, value in constants.items()]
    return ", ".join([*settings, *(f"{name} <- {by}" for name, by in overrides.items())])


def load() -> list[Design]:
    return _load(paths.PROOFS / MANIFEST, _ours(), {})


def load_own(folder: Path) -> list[Design]:
    if not folder.is_dir():
        raise BadInput(f"--models {folder}: there is no such folder")
    if not (folder / MANIFEST).is_file():
        raise BadInput(f"--models {folder}: it holds no {MANIFEST}")
    own = {file.stem: file for file in sorted(folder.glob("*.tla"))}
    for file in own.values():
        read_text(file)  # for its errors
    if taken := own.keys() & {DESIGN_MODULE, ROOT_MODULE, RULES_MODULE}:
        raise BadInput(f"{own[min(taken)]}: `prove` writes a module of that name; choose another")
    files = {file.stem: file for file in digest.specs_for_apalache()} | _ours() | own
    ours = load()
    designs = _load(folder / MANIFEST, files, {design.name: design.entry for design in ours})
    # A proof of ours that these need is done again only if the user has replaced a module of it.
    needed = {name for design in designs for name in design.entry.rests_on}
    again = [Design(design.entry, files) for design in ours if design.name in needed]
    return designs + [design for design in again if {*design.used} & {*own.values()}]


def _ours() -> dict[str, Path]:
    # Apalache gets no module that a result's digest leaves out.
    return {file.stem: file for file in digest.proof_modules()}


def _load(file: Path, files: Mapping[str, Path], others: Mapping[str, Entry]) -> list[Design]:
    try:
        entries = msgspec.toml.decode(read_text(file), type=_Manifest).design
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"{file}: {error}") from error
    if not entries:
        raise BadInput(f"{file}: it has no [[design]]")
    designs, earlier = [], dict(others)
    for entry in entries:
        try:
            designs.append(_checked(Design(_inherited(entry, earlier), files)))
        except ValueError as error:
            raise BadInput(f"{file}: {entry.name}: {error}") from error
        earlier[entry.name] = designs[-1].entry
    return designs


def _inherited(entry: Entry, earlier: Mapping[str, Entry]) -> Entry:
    if entry.name in earlier:
        raise ValueError("there is a design of that name already; choose another")
    if unknown := [name for name in (entry.like, *entry.rests_on) if name and name not in earlier]:
        raise ValueError(f"there is no design {unknown[0]}; there are {', '.join(earlier)}")
    if not entry.like:
        return entry
    like, keys = earlier[entry.like], msgspec.structs.asdict(entry)
    # A variant may do without a rule that a control shows to be needed, so those stay behind.
    for key in keys.keys() - {"control"}:
        base = getattr(like, key)
        keys[key] = base | keys[key] if isinstance(base, dict) else keys[key] or base
    return Entry(**keys)


def _checked(design: Design) -> Design:
    entry = design.entry
    if not (entry.family and entry.invariant and entry.hard_state):
        raise ValueError("give `like`, or else `family`, `invariant` and `hard_state`")
    if entry.module and entry.module not in design.files:
        raise ValueError(f"{entry.module}.tla is missing")
    if entry.reduced_from and f"{entry.family}Reduction" not in design.files:
        raise ValueError(f"`reduced_from` needs {entry.family}Reduction.tla, which is missing")
    if unknown := {*entry.constants, *entry.reduced_from} - {*design.declared}:
        raise ValueError(f"{' and '.join(design.modules)} have no constant {min(unknown)}")
    tables = [entry.overrides, *(control.overrides for control in entry.control)]
    pairs = [pair for table in tables for pair in table.items()]
    breaks = [control.breaks for control in entry.control if control.fails != "reduction"]
    named = [entry.invariant, entry.hard_state, *breaks, *(name for pair in pairs for name in pair)]
    if undefined := [name for name in named if design.arity(name) is None]:
        raise ValueError(f"{' and '.join(design.modules)} define no operator {undefined[0]}")
    for rule, by in pairs:
        if design.arity(rule) != design.arity(by):
            raise ValueError(f"{by} must take as many parameters as {rule}: {design.arity(rule)}")
    names = ["not-empty", *(control.name for control in entry.control)]
    for control in entry.control:
        if control.fails not in design.obligations:
            raise ValueError(f"it has no obligation `{control.fails}` for {control.name} to fail")
        if names.count(control.name) > 1:
            raise ValueError(f"it has two guards named {control.name}")
    return design
