"""Finds functions in C, or in an excerpt of it, by what stands in the first column."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_LITERAL_OR_COMMENT = re.compile(
    r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|/\*.*?(?:\*/|\Z)|//[^\n]*""", re.DOTALL
)
# An excerpt may begin inside a comment, and may not even show its end.
_REST_OF_COMMENT = re.compile(r"""\A(?:(?!/\*|"[^\n]*\*/[^\n]*").)*?\*/""", re.DOTALL)
_MIDDLE_OF_COMMENT = re.compile(r"\A(?:[ \t]+\*(?:[ \t-][^\n]*)?(?:\n|\Z))+\Z")
_CALLED = re.compile(r"\b(?!__attribute__|pg_attribute_|__declspec)([A-Za-z_]\w*)\s*\((?!\s*\*)")
_LABEL = re.compile(r"\w+\s*:")


class Span(NamedTuple):
    """A function's lines, from its name to its closing brace, as indexes."""

    name: str
    first: int
    last: int


def without_comments(lines: Sequence[str]) -> list[str]:
    def blank(found: re.Match[str]) -> str:
        return re.sub(r"[^\n]", " ", found[0])

    text = _MIDDLE_OF_COMMENT.sub(blank, _REST_OF_COMMENT.sub(blank, "\n".join(lines)))
    text = _LITERAL_OR_COMMENT.sub(lambda found: found[1] or blank(found), text)
    return [line.rstrip() for line in text.split("\n")][: len(lines)]


def without_directives(code: Sequence[str]) -> list[str]:
    kept, continued = [], False
    for line in code:
        directive = continued or line.lstrip().startswith("#") or line.endswith("\\")
        continued = line.endswith("\\")
        kept.append("" if directive else line)
    return kept


def is_label(line: str) -> bool:
    return bool(_LABEL.match(line))


def is_outermost(line: str) -> bool:
    """Whether a line of code starts in the first column, as nothing in a body does but a label."""
    return bool(re.match(r"[A-Za-z_{})]", line)) and not is_label(line)


def defined_by(line: str) -> str | None:
    """The function whose definition this line could begin."""
    found = _CALLED.search(line.partition("=")[0].partition("{")[0])
    return found[1] if found and is_outermost(line) and not line.endswith(";") else None


def functions(code: Sequence[str]) -> Iterator[Span]:
    """`code` starts outside any function. One that is not closed ends just beyond the last line."""
    name, first, in_body = None, 0, False
    for index, line in enumerate(without_directives(code)):
        if not in_body:
            if defined := defined_by(line):
                name, first = defined, index
            if name and "{" in line and "=" not in line.partition("{")[0]:
                in_body = True
                if line.endswith("}"):
                    yield Span(name, first, index)
                    name, in_body = None, False
            elif ";" in line or "=" in line:
                name = None
        elif name and line.startswith("}"):
            yield Span(name, first, index)
            name, in_body = None, False
    if name and in_body:
        yield Span(name, first, len(code))
