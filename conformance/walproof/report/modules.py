"""The TLA+ modules for the report: highlighted, with each name linked to its definition."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup, escape

from walproof import paths
from walproof.tools import tla_modules

_KEYWORD = re.compile(
    "ASSUME|BOOLEAN|CASE|CHOOSE|CONSTANTS?|DOMAIN|ELSE|ENABLED|EXCEPT|EXTENDS|FALSE|IF|IN|INSTANCE"
    "|LAMBDA|LET|LOCAL|MODULE|OTHER|SUBSET|THEN|TRUE|UNCHANGED|UNION|VARIABLES?|WITH"
    "|await|define|else|goto|if|macro|process|variables|while|with"
)
# Where the rules are that a finding with no module of its own breaks.
_OF_REAL_SERVERS = ("StorageIo", "StorageProperties", "StreamingObserved")
# PlusCal stands in a comment, but is read as code.
_COMMENT = r"\(\*(?! --algorithm).*?\*\)|\\\*[^\n]*"
_TOKEN = re.compile(rf'(?P<c>{_COMMENT})|(?P<s>"[^"\n]*")|\\\w+|(?P<name>\w+)|[^\w"(\\]+|.', re.S)
_DEFINITION = re.compile(r"(?: {4})?(\w+)(?:\([^)]*\))? ==| {2}(\w+):(?!=)")
_PROPERTY_FIELD = re.compile(r" {4}([A-Z]\w+) +\|->")
_TRANSLATION = re.compile(r"\\\* BEGIN TRANSLATION.*\\\* END TRANSLATION", re.S)


@dataclass(frozen=True)
class Module:
    name: str
    path: str
    # Without its PlusCal's translation, which leaves the numbers of the lines before it alone.
    text: str
    uses: tuple[str, ...]
    lines_of: dict[str, int]
    # Properties that are only a field of a record of properties.
    fields: dict[str, int]


class Modules:
    def __init__(self) -> None:
        files = [*sorted(paths.SPECS.glob("*.tla")), *sorted(paths.MODELS.glob("*/*.tla"))]
        files += sorted(paths.TRACES.glob("*.tla"))
        self.by_name = {file.stem: _read(file) for file in files}
        self.find = functools.cache(self._find)

    def _find(self, name: str, seen_from: str | None) -> tuple[str, int] | None:
        """The module and line that define a name, nearest first."""
        reach = [] if seen_from else list(_OF_REAL_SERVERS)
        reach += [seen_from] if seen_from in self.by_name else []
        for each in reach:
            module = self.by_name[each]
            if name in module.lines_of:
                return each, module.lines_of[name]
            reach += [used for used in module.uses if used in self.by_name and used not in reach]
        fields = ((each, self.by_name[each].fields.get(name)) for each in reach)
        return next(((each, line) for each, line in fields if line), None)

    def highlighted(self, module: Module) -> list[Markup]:
        """Its lines."""
        return [Markup(line) for line in "".join(self._pieces(module)).splitlines()]

    def _pieces(self, module: Module) -> Iterator[str]:
        for token in _TOKEN.finditer(module.text):
            text, kind = token[0], token.lastgroup
            if kind == "name" and (found := self._target(text, module)):
                yield f'<a href="#{found[0]}-{found[1]}">{text}</a>'
            elif kind == "name" and _KEYWORD.fullmatch(text):
                yield f"<b>{text}</b>"
            elif kind in ("c", "s"):
                tag = "i" if kind == "c" else "u"
                yield "\n".join(f"<{tag}>{escape(line)}</{tag}>" for line in text.split("\n"))
            else:
                yield str(escape(text))

    def _target(self, name: str, module: Module) -> tuple[str, int] | None:
        return (
            (name, 1)
            if name in module.uses and name in self.by_name
            else self.find(name, module.name)
        )


def _read(file: Path) -> Module:
    text = _TRANSLATION.sub(r"\\* Its translation is left out here.", file.read_text("utf-8"))
    code = re.sub(_COMMENT, lambda found: "\n" * found[0].count("\n"), text, flags=re.S)
    in_algorithm, lines_of = "--algorithm" in code, dict[str, int]()
    fields = {}
    for number, line in enumerate(code.splitlines(), 1):
        if field := _PROPERTY_FIELD.match(line):
            fields[field[1]] = number
        found = _DEFINITION.match(line)
        if found and (in_algorithm or not line.startswith(" ")):
            lines_of.setdefault(found[1] or found[2], number)
    uses = tuple(tla_modules.used_by(text))
    return Module(file.stem, str(file.relative_to(paths.ROOT)), text, uses, lines_of, fields)
