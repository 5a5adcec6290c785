"""Finds the fewest lost writes that still do a crash image's damage."""

import contextlib
import itertools
from collections.abc import Callable, Sequence

from walproof.crash.disk import Disk
from walproof.crash.history import History
from walproof.crash.image import Image, Loss
from walproof.pg.finding import Finding

MOST_TRIALS = 30

# What an image shows, if that is the damage in question.
Judge = Callable[[Image], Finding | None]


class _OutOfTrials(Exception):
    pass


def fewest(history: History, image: Image, judge: Judge) -> tuple[Finding | None, bool]:
    """What the smallest image shows, if that is not `image`, and whether no loss can be spared."""
    disk, trials = Disk(history), itertools.count()
    disk.advance(image.point)
    shown, needed = None, list(image.losses)

    def suffice(losses: Sequence[Loss]) -> bool:
        nonlocal shown, needed
        if next(trials) >= MOST_TRIALS:
            raise _OutOfTrials
        if finding := judge(disk.crash_losing(losses)):
            shown, needed = finding, list(losses)
        return bool(finding)

    def by_file(losses: Sequence[Loss]) -> list[list[Loss]]:
        files: dict[int, list[Loss]] = {}
        for loss in losses:
            files.setdefault(history.steps[loss.step].file, []).append(loss)
        return list(files.values())

    with contextlib.suppress(_OutOfTrials):
        if needed and not suffice([]):
            _reduce(by_file(needed), suffice)
            _reduce([[loss] for loss in needed], suffice)
        return shown, True
    return shown, False


def _reduce(groups: list[list[Loss]], suffice: Callable[[Sequence[Loss]], bool]) -> None:
    """Leaves out ever smaller runs of the groups. All of them suffice, and none does not."""
    size = len(groups)
    while size > 1 and len(groups) > 1:
        size, at = -(-min(size, len(groups)) // 2), 0
        while at < len(groups):
            rest = groups[:at] + groups[at + size :]
            if rest and suffice(sorted(itertools.chain(*rest), key=lambda loss: loss.step)):
                groups = rest
            else:
                at += size
