"""The manual's tables of bounds and state counts, made from the manifests.

A table follows a line such as `<!-- counts storage-* quick: Pages=PageCount, Extras -->`.
It has the models that match a glob and must hold, of one tier if that is named.
A column is a constant, an override or a key of the manifest, with an optional heading.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase

from walproof.models.manifest import Model

_TABLE = re.compile(r"(?m)^(<!-- counts (\S+)(?: (quick|deep))?: (.*) -->\n)\n?(?:\|.*\n)*")


def renewed(page: str, every: Sequence[Model]) -> str:
    def table(found: re.Match[str]) -> str:
        marker, glob, tier, columns = found.groups()
        chosen = [
            model
            for model in every
            if fnmatchcase(model.entry.name, glob)
            and model.entry.expected == "holds"
            and tier in (None, model.entry.tier)
        ]
        if not chosen:
            raise ValueError(f"no model fits {marker}")
        return f"{marker}\n{_table(chosen, glob, columns.split(', '))}"

    return _TABLE.sub(table, page)


def _table(models: Sequence[Model], glob: str, columns: Sequence[str]) -> str:
    """Models that the columns do not tell apart share a row."""
    prefix = glob[: glob.partition("*")[0].rfind("-") + 1]
    sharing = defaultdict(list)
    for model in models:
        cells = tuple(_cell(model, column.rpartition("=")[2]) for column in columns)
        sharing[cells].append(model.entry)
    headings = [f"`{prefix}…`", *(column.partition("=")[0] for column in columns), "States"]
    rows = [
        [
            "; ".join(f"`{entry.name.removeprefix(prefix)}`" for entry in entries),
            *cells,
            "; ".join(f"{entry.distinct_states or 0:,}" for entry in entries),
        ]
        for cells, entries in sharing.items()
    ]
    lines = [f"| {' | '.join(cells)} |\n" for cells in (headings, *rows)]
    return "".join([lines[0], "|---" * len(headings) + "|\n", *lines[1:]])


def _cell(model: Model, name: str) -> str:
    assert model.settings, f"{model.entry.name} has a config file"
    given = model.settings.constants | model.settings.overrides
    if name not in given and name.islower():
        value = getattr(model.settings if hasattr(model.settings, name) else model.entry, name)
    else:
        value = given[name]
    members = value if isinstance(value, tuple) else () if value is None else (value,)
    return ", ".join(("no", "yes")[m] if isinstance(m, bool) else str(m) for m in members)
