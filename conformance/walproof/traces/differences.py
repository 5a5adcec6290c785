"""Says where an implementation's state differs from what the spec allows."""

from collections.abc import Iterator, Sequence
from typing import Any

from walproof.tools.tla_values import show

_MOST_SHOWN = 4


def from_nearest(allowed: Sequence[Any], actual: Any) -> str:
    found = min((list(_differences("", state, actual)) for state in allowed), key=len)
    lines = found[:_MOST_SHOWN]
    if len(found) > _MOST_SHOWN:
        lines.append(f"and {len(found) - _MOST_SHOWN} more differences")
    if len(allowed) > 1:
        lines.append(f"(against the nearest of {len(allowed)} states that the spec allows)")
    return "\n".join(lines)


def _differences(path: str, expected: Any, actual: Any) -> Iterator[str]:
    if expected == actual:
        return
    if isinstance(expected, dict) and isinstance(actual, dict) and expected.keys() == actual.keys():
        for key in actual:
            yield from _differences(f"{path}.{key}" if path else key, expected[key], actual[key])
    elif isinstance(expected, tuple) and isinstance(actual, tuple) and len(expected) == len(actual):
        for index, pair in enumerate(zip(expected, actual, strict=True), 1):
            yield from _differences(f"{path}[{index}]", *pair)
    else:
        yield f"{path}: expected {show(expected)}, actual {show(actual)}"
