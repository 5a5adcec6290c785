"""Reads values as TLC prints them.

Sequences become tuples, sets frozensets, and records and other functions `Mapping`s.
A model value becomes its name.
"""

import re
from collections.abc import Iterator
from typing import Any


class Mapping(dict[Any, Any]):
    """A record or function. Hashable, since it may be an element of a set."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|<<|>>|\|->|:>|@@|\.\.|/\\|-?\w+|\S')
_CLOSER = {"<<": ">>", "{": "}", "[": "]"}


def parse_value(text: str) -> Any:
    tokens = _Tokens(text)
    value = tokens.value()
    tokens.expect("")
    return value


def parse_state(text: str) -> dict[str, Any]:
    r"""Reads `/\ x = 1 /\ y = 2`."""
    tokens = _Tokens(text)
    state = {}
    while tokens.next:
        tokens.accept("/\\")
        name = tokens.take()
        tokens.expect("=")
        state[name] = tokens.value()
    return state


def show(value: Any) -> str:
    """The value in TLA+ syntax."""
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, str):
        return f'"{value}"'
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value):
            return "[" + ", ".join(f"{key} |-> {show(value[key])}" for key in sorted(value)) + "]"
        return "(" + " @@ ".join(f"{show(key)} :> {show(v)}" for key, v in value.items()) + ")"
    if isinstance(value, frozenset):
        return "{" + ", ".join(sorted(map(show, value))) + "}"
    if isinstance(value, tuple):
        return "<<" + ", ".join(map(show, value)) + ">>"
    return str(value)


class _Tokens:
    def __init__(self, text: str) -> None:
        self._rest = iter(_TOKEN.findall(text))
        self.next: str = next(self._rest, "")

    def take(self) -> str:
        token, self.next = self.next, next(self._rest, "")
        return token

    def accept(self, token: str) -> bool:
        if self.next != token:
            return False
        self.take()
        return True

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise ValueError(f"expected {token or 'the end'!r} in TLC's output, not {self.next!r}")

    def value(self) -> Any:
        token = self.take()
        if token == "<<":
            return tuple(self.value() for _ in self._items(token))
        if token == "{":
            return frozenset(self.value() for _ in self._items(token))
        if token == "[":
            return Mapping(self._pair(self.take(), "|->") for _ in self._items(token))
        if token == "(":
            return self._function()
        if token.startswith('"'):
            return re.sub(r"\\(.)", r"\1", token[1:-1])
        if token.lstrip("-").isdigit():
            if self.accept(".."):
                return frozenset(range(int(token), int(self.take()) + 1))
            return int(token)
        if not token.isidentifier():
            raise ValueError(f"expected a value in TLC's output, not {token!r}")
        return {"TRUE": True, "FALSE": False}.get(token, token)

    def _items(self, opener: str) -> Iterator[None]:
        while not self.accept(_CLOSER[opener]):
            yield
            self.accept(",")

    def _pair(self, key: Any, arrow: str) -> tuple[Any, Any]:
        self.expect(arrow)
        return key, self.value()

    def _function(self) -> Any:
        function = Mapping([self._pair(self.value(), ":>")])
        while self.accept("@@"):
            function.update([self._pair(self.value(), ":>")])
        self.expect(")")
        positions = range(1, len(function) + 1)
        if function.keys() == set(positions):
            return tuple(function[position] for position in positions)
        return function
