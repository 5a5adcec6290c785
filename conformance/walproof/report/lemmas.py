"""The lemmas with their explanations, which stand once, in the tables of docs/proofs.md."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from walproof import paths


@dataclass(frozen=True)
class Lemma:
    family: str
    name: str
    says: str
    because: str
    threats: tuple[str, ...]


def load() -> Iterator[Lemma]:
    family, columns = "", []
    for line in (paths.DOCS / "proofs.md").read_text("utf-8").splitlines():
        cells = [cell.strip(" *") for cell in line.replace("`", "").split("|")[1:-1]]
        if heading := re.match(r"## Reading the (\w+) proofs", line):
            family = heading[1].title()
        elif line.startswith("| Lemma |"):
            columns = cells
        elif line.startswith("| **`"):
            row = dict(zip(columns, cells, strict=True))
            says = f"{row['Says']} ({row['For']})" if "For" in row else row["Says"]
            threats = tuple(re.findall(r"\w+", row["Threatened by"]))
            yield Lemma(family, row["Lemma"], says, row["True because"], threats)
