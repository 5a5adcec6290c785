"""Says where an implementation's state differs from what the spec allows."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

from walproof.tools.tla_values import show

_MOST_SHOWN = 4


def from_nearest(allowed: Sequence[Any], actual: Any) -> str:
    return _fewest([(state, actual) for state in allowed], "the spec allows")


def to_nearest(expected: Any, reached: Sequence[Any]) -> str:
    return _fewest([(expected, state) for state in reached], "the engine reached")


def _fewest(pairs: list[tuple[Any, Any]], source: str) -> str:
    found = min((list(_differences("", *pair)) for pair in pairs), key=len)
    lines = found[:_MOST_SHOWN]
    if len(found) > _MOST_SHOWN:
        lines.append(f"and {len(found) - _MOST_SHOWN} more")
    if len(pairs) > 1:
        lines.append(f"(against the nearest of {len(pairs)} states that {source})")
    return "\n".join(lines)


def _differences(path: str, expected: Any, actual: Any) -> Iterator[str]:
    if expected == actual:
        return
    if isinstance(expected, dict) and isinstance(actual, dict) and expected.keys() == actual.keys():
        for key in actual:
            yield from _differences(f"{path}.{key}" if path else key, expected[key], actual[key])
    elif _are_long_sequences(expected, actual):
        for index, pair in enumerate(zip_longest(expected, actual), 1):
            yield from _differences(f"{path}[{index}]", *pair)
    else:
        wanted, found = (
            "nothing" if value is None else show(value) for value in (expected, actual)
        )
        yield f"{path}: expected {wanted}, actual {found}"


def _are_long_sequences(*values: Any) -> bool:
    """Sequences of numbers are short enough to show whole."""
    return all(isinstance(value, tuple) for value in values) and any(
        not isinstance(element, int) for value in values for element in value
    )
