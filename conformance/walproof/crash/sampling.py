"""Seeded choice of where power fails, and of what survives."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from random import Random

from walproof.crash.disk import Disk, Survival, everything_survives, nothing_survives
from walproof.crash.history import History, Step, Sync
from walproof.crash.image import Image


def images(
    history: History, points: Iterable[int], random: Random, sector: int = 512
) -> Iterator[Image]:
    """A crash image at each point, in the order of time."""
    disk = Disk(history, sector)
    for point, style in zip(sorted(points), _styles(), strict=False):
        disk.advance(point)
        yield disk.crash(style(random))


def copies(
    history: History, span: range, count: int, random: Random, may_tear: Callable[[Step], bool]
) -> Iterator[Image]:
    """Copies of the folder made during `span`, each sector read at its own time."""
    disk = Disk(history.without_syncs())
    disk.advance(span.start)
    disk.sync_everything()
    disk.advance(span[-1])
    for style in itertools.islice(_styles(), count):
        fate = style(random)

        def survival(step: Step, sectors: int, fate: Survival = fate) -> Sequence[bool]:
            return (fate if may_tear(step) else everything_survives)(step, sectors)

        yield disk.crash(survival)


def crash_points(history: History, span: range, count: int, random: Random) -> list[int]:
    """Points just before a sync returns, and the last point of the span.

    Between two syncs, unsynced writes and acknowledgements only pile up, so the last moment can
    show all that an earlier one can. Nearly all syncs are a commit's. So that the rare ones get
    their turn, half of the points are spread evenly over the kinds of file being synced.
    """
    by_kind = defaultdict(list)
    previous = ""
    for point in span[:-1]:
        if isinstance(step := history.steps[point], Sync):
            kind = re.sub(r"[0-9A-F]+", "", step.path)
            by_kind[previous, kind].append(point)
            previous = kind
    groups = list(by_kind.values()) or [list(span)]
    random.shuffle(groups)
    rare = [random.choice(group) for group in itertools.islice(itertools.cycle(groups), count // 2)]
    anywhere = random.choices(list(itertools.chain(*groups)), k=count - len(rare) - 1)
    return sorted([*rare, *anywhere, span[-1]])


def _styles() -> Iterator[Callable[[Random], Survival]]:
    return itertools.cycle([_tear, _lose, _by_file, _by_file])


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
