"""The designs that have a proof: models/proofs/proofs.toml, and the lemmas in the specs."""

import re
from typing import Literal

import msgspec

from walproof import paths
from walproof.errors import BadInput


class Control(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """With `wrong` in the place of `rule`, some step must break the lemma `breaks`."""

    name: str
    rule: str
    wrong: str
    breaks: str


class Design(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    # The first part of its modules' names.
    family: Literal["Storage", "Streaming"]
    invariant: str
    constants: str
    hard_state: str
    control: tuple[Control, ...]
    # A counterexample is found sooner, and is easier to read, with fewer pages.
    control_constants: str | None = None
    sampled_constants: str | None = None

    @property
    def lemmas(self) -> list[str]:
        return self._conjuncts(self.invariant)

    @property
    def properties(self) -> list[str]:
        """The parts give a violation its name. The whole comes too, so that none can be missed."""
        return list(dict.fromkeys([*self._conjuncts("Safety"), "Safety"]))

    def _conjuncts(self, name: str) -> list[str]:
        """The names that a definition joins, if it does no more than that."""
        spec = (paths.SPECS / f"{self.family}Proof.tla").read_text("utf-8")
        code = re.sub(r"\(\*.*?\*\)|\\\*[^\n]*", " ", spec, flags=re.S)
        found = re.search(rf"^{name} ==(.*(?:\s*\n +.*)*)", code, re.M)
        parts = [part.strip() for part in found[1].split("/\\") if part.strip()] if found else []
        if len(parts) < 2 or not all(part.isidentifier() for part in parts):
            return [name]
        return [inner for part in parts for inner in self._conjuncts(part)]


class _Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    version: Literal[1]
    design: tuple[Design, ...]


def as_bounds(constants: str) -> str:
    return re.sub(r"\s+(?=\w+ =)", ", ", constants.strip())


def load() -> tuple[Design, ...]:
    file = paths.PROOFS / "proofs.toml"
    try:
        return msgspec.toml.decode(file.read_text("utf-8-sig"), type=_Manifest).design
    except (OSError, msgspec.DecodeError) as error:
        raise BadInput(f"{file}: {error}") from error
