"""Tells a step that no narrator knows by what it changes."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from walproof.tools.tla_values import show

State = dict[str, Any]
# Gives each subject of a state, with what memory, the OS cache and the disk have of it.
RowsOf = Callable[[State], Iterable[tuple[str, str, str, str]]]

_LAYERS = ("", " in the OS cache", " on disk")
_ABSENT = ("", "", "")


class _Watched(State):
    """Notes which variables are read."""

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.read.add(name)
        return super().__getitem__(name)


def actor(before: State, after: State) -> str:
    """The one PlusCal process that has moved, if there is one."""
    old, new = before.get("pc"), after.get("pc")
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return ""
    moved = [process for process in new if old.get(process) != new[process]]
    return str(moved[0]) if len(moved) == 1 else ""


def told(before: State, after: State, rows_of: RowsOf | None) -> str:
    """In the words of the rows, and else by the parts of the variables."""
    watched = _Watched(after)
    in_words = list(_of_rows(rows_of, before, watched)) if rows_of else []
    # The rows may leave out the very part that has changed.
    covered = watched.read if in_words else set()
    of_variables = [
        change
        for name in after
        if name not in covered and name != "pc"
        for change in _of_value(name, before[name], after[name])
    ]
    moves = _of_value("pc", before.get("pc"), after.get("pc"))
    return "; ".join([*in_words, *of_variables] or moves)


def _of_rows(rows_of: RowsOf, before: State, after: State) -> Iterator[str]:
    old, new = ({row[0]: row[1:] for row in rows_of(state)} for state in (before, after))
    for subject in new | old:
        values = zip(_LAYERS, old.get(subject, _ABSENT), new.get(subject, _ABSENT), strict=True)
        for layer, was, now in values:
            if was != now:
                yield f"{subject}{layer}: {now or 'gone'}"


def _of_value(name: str, old: Any, new: Any) -> Iterator[str]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        for key in new:
            part = f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{show(key)}]"
            yield from _of_value(name + part, old[key], new[key])
    elif isinstance(old, tuple) and isinstance(new, tuple) and len(old) == len(new):
        for position, pair in enumerate(zip(old, new, strict=True), 1):
            yield from _of_value(f"{name}[{position}]", *pair)
    elif isinstance(old, tuple) and isinstance(new, tuple) and new[: len(old)] == old:
        yield f"{name} gains {', '.join(map(show, new[len(old) :]))}"
    elif isinstance(old, frozenset) and isinstance(new, frozenset):
        for verb, members in (("gains", new - old), ("loses", old - new)):
            if members:
                yield f"{name} {verb} {', '.join(sorted(map(show, members)))}"
    else:
        yield f"{name} = {show(new)}"
