"""The lemmas of each proof, with links to the rules and lemmas that their explanations cite."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from walproof.models.manifest import Model
from walproof.proofs import designs
from walproof.report import lemmas
from walproof.report.lemmas import Lemma
from walproof.report.modules import Modules

_NUMBERED = re.compile(r"\b[Rr]ules? \d+(?:(?:, | and )\d+)*")
_CITED = re.compile(r"\b(\d+|(?:[A-Z][a-z]+){2,})\b")

# A module and a line.
Place = tuple[str, int]


@dataclass(frozen=True)
class Proof:
    name: str
    lemmas: Sequence[Lemma]


def load() -> list[Proof]:
    explained = {(lemma.family, lemma.name): lemma for lemma in lemmas.load()}
    return [
        Proof(design.name, [explained[str(design.entry.family), name] for name in design.lemmas])
        for design in designs.load()
    ]


def linked(
    text: str, family: str, modules: Modules, models: Sequence[Model]
) -> Iterator[tuple[str, Place | None]]:
    """The text in pieces, each with the definition that it cites."""
    numbered = [range(*found.span()) for found in _NUMBERED.finditer(text)]
    done = 0
    for found in _CITED.finditer(text):
        if not found[0].isdigit():
            place = modules.find(found[0], f"{family}Proof")
        elif any(found.start() in span for span in numbered):
            place = _rule(found[0], modules, models)
        else:
            continue
        yield from ((text[done : found.start()], None), (found[0], place))
        done = found.end()
    yield text[done:], None


def _rule(number: str, modules: Modules, models: Sequence[Model]) -> Place | None:
    """Of the double-write buffer: the operator that the first model of that rule replaces."""
    for model in (each for each in models if each.module.stem == "StorageVariants"):
        if model.entry.name.startswith(f"rule-dw{number}-") and model.entry.overrides:
            return modules.find(next(iter(model.entry.overrides)), model.module.stem)
    return None
