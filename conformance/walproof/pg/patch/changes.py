"""Says which functions of a file a patch changes, from the diff alone or from the file too."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from walproof.pg.patch import layout
from walproof.pg.patch.diff import Line

# As patch(1) does, a search may ignore this many lines of context at each end.
_FUZZ = 2
_UNNAMED = "_unnamed_"


@dataclass(frozen=True)
class Change:
    """One hunk's changes to one function."""

    # None if the diff does not show it.
    function: str | None
    line: int
    added: tuple[int, ...]
    # The line of the function's name, if the whole file was at hand.
    defined_at: int | None = None
    # The file was at hand, and does not have this change.
    absent: bool = False


def changes(lines: Sequence[Line], source: Sequence[str] | None = None) -> list[Change]:
    """The file's source, if given, settles the names and the line numbers."""
    whole = list(layout.functions(layout.without_comments(source))) if source else []
    found = []
    for start, excerpt, spans in _excerpts(lines):
        place = _locate(excerpt, start, source) if source else None
        if place is not None:
            start = place
            spans = [layout.Span(name, first - start, last - start) for name, first, last in whole]
        for name, first, last in spans:
            inside = [i for i in range(len(excerpt)) if first <= i <= last]
            added = [start + i + 1 for i in inside if excerpt[i].added]
            cuts = [start + i + 1 for i in inside if excerpt[i].removed and i > first]
            if added or cuts:
                change = Change(
                    function=None if name == _UNNAMED else name,
                    line=min(added or cuts),
                    added=tuple(added),
                    defined_at=None if place is None else start + first + 1,
                    absent=bool(source) and place is None,
                )
                found.append(change)
    return found


def _excerpts(lines: Sequence[Line]) -> Iterator[tuple[int, list[Line], list[layout.Span]]]:
    """Each stretch that the diff shows: its index, its lines, and the functions among them."""
    passed: set[str] = set()
    unclosed = None
    for shown, group in itertools.groupby(
        enumerate(lines), lambda pair: pair[1].text is not None or bool(pair[1].removed)
    ):
        if not shown:
            continue
        numbered = list(group)
        start, excerpt = numbered[0][0], [line for _, line in numbered]
        code = layout.without_comments([line.text or "" for line in excerpt])
        removed = [text for line in excerpt for text in line.removed]
        heading = layout.without_comments([excerpt[0].heading])[0]
        name = layout.defined_by(heading)
        # The heading is from the old file. An earlier hunk may have renamed or split that function.
        if name and unclosed and any(line.startswith(heading) for line in passed):
            name = unclosed
        if not heading or layout.is_label(heading):
            name = _UNNAMED
        opening = _opening(name, code if any(code) else removed) if start else []
        spans = [
            layout.Span(span.name, span.first - len(opening), span.last - len(opening))
            for span in layout.functions([*opening, *code])
        ]
        passed.update(filter(layout.defined_by, [heading, *code, *removed]))
        if spans or any(map(layout.is_outermost, code)):
            unclosed = spans[-1].name if spans and spans[-1].last == len(code) else None
        yield start, excerpt, spans


def _opening(name: str | None, code: Sequence[str]) -> list[str]:
    """Lines that stand for the start of the function in which the excerpt begins, if it does.

    A heading is only the last line before the hunk that starts with a letter, so it also names a
    function that has already ended.
    """
    code = layout.without_directives(code)
    outermost = next(filter(layout.is_outermost, code), None)
    if outermost == "}":
        return [f"{name or _UNNAMED}()", "{"]
    if name and outermost == "{":
        return [f"{name}()"]
    return [f"{name}()", "{"] if name and outermost is None and any(code) else []


def _locate(excerpt: Sequence[Line], expected: int, source: Sequence[str]) -> int | None:
    """The index at which the source has these lines, since a patch may apply at an offset."""
    have = [line.strip() for line in source]
    changed = [i for i, line in enumerate(excerpt) if line.added]
    changed += [j for i, line in enumerate(excerpt) if line.removed for j in (i - 1, i)]
    starts = sorted(range(-_FUZZ, len(have)), key=lambda start: abs(start - expected))
    for fuzz in range(_FUZZ + 1):
        wanted = [
            (i, line.text.strip())
            for i, line in enumerate(excerpt)
            if line.text is not None and (fuzz <= i < len(excerpt) - fuzz or i in changed)
        ]
        for start in starts:
            if all(0 <= start + i < len(have) and have[start + i] == text for i, text in wanted):
                return start
    return None
