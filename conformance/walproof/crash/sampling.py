"""Seeded choice of where power fails, and of what survives."""

import functools
import itertools
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, MutableSequence, Sequence
from random import Random

from walproof.crash.disk import Disk, Survival, everything_survives, nothing_survives
from walproof.crash.history import History, Step, Sync, Write
from walproof.crash.image import Image

Style = Callable[[Random], Survival]


def images(
    history: History, points: Iterable[int], random: Random, sector: int = 512
) -> Iterator[Image]:
    """A crash image at each point, in the order of time."""
    disk = Disk(history, sector)
    for point, style in zip(sorted(points), itertools.cycle(_STYLES), strict=False):
        disk.advance(point)
        yield disk.crash(style(random))


def variants(
    history: History, points: Iterable[int], random: Random, is_shared: Callable[[Step], bool]
) -> Iterator[list[Image]]:
    """At each point, an image in each style. Steps that are shared fare alike in all of them."""
    disk = Disk(history)
    for turn, point in enumerate(sorted(points)):
        disk.advance(point)
        styles = [_STYLES[(turn + n) % len(_STYLES)] for n in range(len(_STYLES))]
        seed = random.random()
        yield [
            disk.crash(functools.partial(_either, is_shared, styles[0](Random(seed)), own(random)))
            for own in styles
        ]


def copies(
    history: History, span: range, count: int, random: Random, may_tear: Callable[[Step], bool]
) -> Iterator[Image]:
    """Copies of the folder made during `span`, each sector read at its own time."""
    disk = Disk(history, heeds_syncs=False)
    disk.advance(span.start)
    disk.sync_everything()
    disk.advance(span[-1])
    for style in itertools.islice(itertools.cycle(_STYLES), count):
        yield disk.crash(functools.partial(_either, may_tear, style(random), everything_survives))


def crash_points(history: History, span: range, count: int, random: Random) -> list[int]:
    """The span's last point, and then others just before a sync returns, the most telling first.

    Between two syncs, unsynced writes and acknowledgements only pile up, so the last moment can
    show all that an earlier one can. Nearly all syncs are a commit's, and are much alike. So every
    other point stands for a group of similar ones, and each group gets a turn before any has two.
    """
    groups = list(_similar_points(history, span).values()) or [span]
    random.shuffle(groups)
    # The groups of a kind of file that is often synced must not crowd out the rest.
    turns = Counter[str]()

    def turn(group: Sequence[int]) -> int:
        turns[kind := kind_of(history.steps[group[0]].path)] += 1
        return turns[kind]

    in_turn = itertools.cycle(sorted(groups, key=turn) if len(groups) > 1 else groups)
    points = [span[-1]]
    while len(points) < count:
        [anywhere] = random.choices(groups, weights=list(map(len, groups)))
        points += random.choice(next(in_turn)), random.choice(anywhere)
    return points[:count]


@functools.lru_cache(maxsize=1 << 14)
def kind_of(path: str, number: str = "") -> str:
    """The same for paths that differ only in their numbers."""
    return re.sub(r"[0-9A-F]+", number, path)


def _similar_points(history: History, span: range) -> dict[object, Sequence[int]]:
    """By the kinds of file that were last synced, are being synced, and have unsynced writes."""
    groups: defaultdict[object, MutableSequence[int]] = defaultdict(lambda: array("Q"))
    unsynced: defaultdict[str, set[int]] = defaultdict(set)
    previous = ""
    for point, step in enumerate(history.steps[: span[-1]]):
        if isinstance(step, Write):
            unsynced[kind_of(step.path)].add(step.file)
        elif isinstance(step, Sync):
            kind = kind_of(step.path)
            if point >= span.start:
                groups[previous, kind, frozenset(k for k in unsynced if unsynced[k])].append(point)
            unsynced[previous := kind].discard(step.file)
    return dict(groups)


def whole_files(random: Random) -> Survival:
    """Each file keeps all that is unsynced, or none of it."""
    kept: defaultdict[int, bool] = defaultdict(lambda: random.random() < 0.5)
    return lambda step, sectors: (kept[step.file],) * sectors


def _either(
    choice: Callable[[Step], bool], chosen: Survival, other: Survival, step: Step, sectors: int
) -> Sequence[bool]:
    return (chosen if choice(step) else other)(step, sectors)


def _lose(_random: Random) -> Survival:
    return nothing_survives


def _tear(random: Random) -> Survival:
    return lambda _step, sectors: [random.random() < 0.5 for _ in range(sectors)]


def _nick(random: Random) -> Survival:
    return lambda _step, sectors: [random.random() < 0.95 for _ in range(sectors)]


def _reorder(random: Random) -> Survival:
    return lambda _step, sectors: (random.random() < 0.5,) * sectors


def _by_file(random: Random) -> Survival:
    """Each file has a fate of its own, so that one can be far ahead of another."""
    choices = [everything_survives, *(style(random) for style in (_lose, _tear, _nick, _reorder))]
    fates: defaultdict[int, Survival] = defaultdict(lambda: random.choice(choices))

    def survival(step: Step, sectors: int) -> Sequence[bool]:
        return fates[step.file](step, sectors)

    return survival


def _by_kind(random: Random) -> Survival:
    """All files of a kind keep their changes or lose them, as every table or every map may."""
    kept: defaultdict[str, bool] = defaultdict(lambda: random.random() < 0.5)
    return lambda step, sectors: (kept[kind_of(step.path)],) * sectors


_STYLES: Sequence[Style] = (_tear, _lose, _by_file, _by_kind)
