"""What "proved" means for each family of designs: models/proofs/scope.toml."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import msgspec

from walproof import paths
from walproof.proofs import designs, obligations
from walproof.results import Result, as_expected

_OF_A_VARIANT = "that your variant of the core is true to your design, which nothing here checks"


class Scope(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    covers: str
    assumes: tuple[str, ...]
    leaves_out: tuple[str, ...]


def load() -> dict[str, Scope]:
    return msgspec.toml.decode((paths.PROOFS / "scope.toml").read_bytes(), type=dict[str, Scope])


def of_what_is_proved(results: Sequence[Result], models: Path | None) -> str:
    """Names each design whose obligations all hold, unless any result is not as expected."""
    if not all(map(as_expected, results)):
        return ""
    held = {result.name for result in results}
    every = designs.load_own(models) if models else designs.load()
    proved = [
        design for design in every if held.issuperset(obligations.needed_by(design.name, every))
    ]
    lines = []
    for family, scope in load().items():
        if names := [design.name for design in proved if design.entry.family == family]:
            assumed = [_OF_A_VARIANT] * bool(models) + list(scope.assumes)
            lines += ["", f"Proved: the core of {', '.join(names)}, {scope.covers}."]
            for heading, items in (("It assumes:", assumed), ("It leaves out:", scope.leaves_out)):
                lines += [heading, *(_bullet(item) for item in items)]
    return "\n".join(lines)


def _bullet(item: str) -> str:
    return textwrap.fill(item, 100, initial_indent="  - ", subsequent_indent="    ")
