"""Names the places at which a process can be held, alike in every run of a build."""

import re
from collections.abc import Collection, Iterable, Mapping
from random import Random

from walproof.crash.sampling import kind_of
from walproof.pg.holds.gate import Point
from walproof.pg.io import layout

ALL_FRAMES = 12

# Between a call and the function that has a reason for it lie these of fd.c, md.c and smgr.c.
_PLUMBING_FRAMES = 4
_NEAR_FRAMES = 5
# What happens at a place also depends on the data.
_SHARE_TRIED_AGAIN = 0.05

Kinds = Mapping[tuple[int, int], str]


def matters(point: Point) -> bool:
    if point.call == "first":
        # Only a page's lock keeps the checkpoint from logging the next xid.
        return point.is_of_a_page
    return not point.is_io or not (
        layout.is_dispensable(point.subject) or "pgsql_tmp" in point.subject
    )


def key(what: str, point: Point, kinds: Kinds, depth: int = 0) -> str:
    """For `what` happening there. So many of its callers tell one place from another."""
    depth += _PLUMBING_FRAMES * point.is_io + (point.call == "acquiring")
    depth = max(depth, _NEAR_FRAMES) if point.call == "first" else depth
    return "|".join([what, point.role, _where(point, kinds), *point.callers[:depth]])


def within(what: str, point: Point, kinds: Kinds) -> list[str]:
    """A key for each of the nearer functions that the place lies inside."""
    near = point.callers[: _NEAR_FRAMES + _PLUMBING_FRAMES * point.is_io]
    return [f"{key(what, point, kinds)}|in {each}" for each in functions(near)]


def described(point: Point, kinds: Kinds) -> str:
    named = functions(point.callers)
    nearest = 0 if point.call == "acquiring" else min(1, len(named) - 1)
    inside = f" in {named[nearest]}" if named and not point.is_io else ""
    return _where(point, kinds) + inside


def but_a_few(tried: Collection[str], random: Random) -> set[str]:
    return {each for each in sorted(tried) if random.random() > _SHARE_TRIED_AGAIN}


def functions(callers: Iterable[str]) -> list[str]:
    """Those that the build exports."""
    functions = (each.partition("+")[0] for each in callers)
    return [each for each in functions if not re.search(r"^postgres$|\.so", each)]


def _where(point: Point, kinds: Kinds) -> str:
    if point.call == "at":
        return f"at the injection point {point.subject}"
    if point.call == "locking":
        return f"before it locks a page to {point.subject} it"
    if point.call == "acquiring":
        return f"before it acquires the LWLock {point.subject}"
    if point.is_io:
        return f"before a {point.call} of {kind_of(point.subject, 'N')}"
    kind = kinds.get(point.kind, point.subject)
    if point.call == "first":
        return f"before an xid's first record, {kind}"
    return f"{point.call} XLogInsert of {kind}"
