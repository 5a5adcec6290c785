"""`--shard I/N`: each of N machines takes a share of about the same cost."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from walproof.errors import BadInput

Item = TypeVar("Item")


def parse(shard: str) -> tuple[int, int]:
    parts = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", shard)
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]):
        raise BadInput(f"--shard takes I/N with I from 1 to N, not {shard!r}")
    return int(parts[1]), int(parts[2])


def share(items: Sequence[Item], shard: str | None, cost: Callable[[Item], float]) -> list[Item]:
    """In their order."""
    own, count = parse(shard or "1/1")
    # Each item, the largest first, goes to the shard that has the least so far.
    loads, taken = [0.0] * min(count, len(items)), []
    for index in sorted(range(len(items)), key=lambda index: -cost(items[index])):
        lightest = loads.index(min(loads))
        loads[lightest] += cost(items[index])
        taken += [index] * (lightest == own - 1)
    return [items[index] for index in sorted(taken)]
