"""Builds the crash image that a broken rule allows.

All else that is unsynced survives, so that any damage comes from the losses chosen here.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from walproof.crash.disk import Disk, Survival
from walproof.crash.history import History, Step, Write
from walproof.crash.image import Image
from walproof.pg.io.breaches import Breach
from walproof.pg.io.events import SECTOR, Decoded
from walproof.pg.io.layout import CONTROL_FILE

IMAGES_PER_RULE = 6


@dataclass(frozen=True)
class Aim:
    # What it means to break the rule, for the reader.
    meaning: str
    # What becomes of the page's unsynced writes.
    page: Literal["kept", "torn", "lost"] = "kept"
    # Unsynced steps are lost on the paths that begin so.
    loses: tuple[str, ...] = ()
    loses_copies: bool = False
    # Power fails only after the page's next write.
    waits: bool = False


_WAL = ("pg_wal/",)

AIMS = {
    "WalBeforePage": Aim("a page is written before its WAL is durable", loses=_WAL),
    "WalBeforeCopy": Aim("a page is copied before its WAL is durable", "torn", _WAL),
    "TearIsRepairable": Aim(
        "a write can tear, with no durable image or valid copy", "torn", loses_copies=True
    ),
    "CopyOutlivesWrite": Aim("the last good copy goes before its page is durable", "torn"),
    "RedoPointKeepsRepair": Aim("the redo point passes what protects an unsynced write", "torn"),
    "CopyIsValid": Aim("a copy fails its own check or its page's checksum", "torn", waits=True),
    "WalBeforeControl": Aim("the control file names a checkpoint that is not durable", loses=_WAL),
    "DataBeforeControl": Aim("the redo point passes a change that is not durable", "lost"),
    "CheckpointSkipsNoPage": Aim("a change is first written after the redo point passed", "lost"),
    "ControlBeforeRecycling": Aim(
        "WAL goes while the durable control file needs it", loses=(CONTROL_FILE,)
    ),
}


def images(
    history: History, span: range, decoded: Decoded, breaches: Sequence[Breach]
) -> Iterator[Image]:
    """Images for a few breaches of one rule, spread over the span, in the order of time."""
    aim = AIMS[breaches[0].rule]
    points = {(_point(decoded, breach, aim), breach.page) for breach in breaches}
    targets = sorted(target for target in points if target[0] in span)
    disk = Disk(history, SECTOR)
    for point, page in targets[:: len(targets) // IMAGES_PER_RULE or 1][:IMAGES_PER_RULE]:
        disk.advance(point)
        yield disk.crash(_survival(aim, decoded, page))


def _point(decoded: Decoded, breach: Breach, aim: Aim) -> int:
    """Just after the step in question; -1 if there is none."""
    steps = decoded.trace.steps
    for line in range(breach.line, len(steps)):
        step = steps[line]
        if not aim.waits or (step.action == "WritePage" and step.state.page == breach.page):
            return int(step.state.at) + 1
    return -1


def _survival(aim: Aim, decoded: Decoded, page: str) -> Survival:
    home, block_size = decoded.homes.get(page), decoded.block_size

    def survival(step: Step, sectors: int) -> Sequence[bool]:
        if step.path.startswith(aim.loses) or (
            aim.loses_copies and step.file in decoded.copy_files
        ):
            return (False,) * sectors
        if aim.page == "kept" or not home or step.file != home[0] or not isinstance(step, Write):
            return (True,) * sectors
        # A tear keeps the first sector, so that the page's LSN and checksum promise the rest.
        lost = range(home[1] + (SECTOR if aim.page == "torn" else 0), home[1] + block_size)
        start = step.offset - step.offset % SECTOR
        return [start + sector * SECTOR not in lost for sector in range(sectors)]

    return survival
