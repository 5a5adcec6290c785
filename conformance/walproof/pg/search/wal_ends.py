"""Crash images whose WAL ends between two records of one operation.

Any other process can flush the WAL at such a place, but a recording seldom has one that did.
"""

import bisect
from collections.abc import Collection, Iterator
from dataclasses import replace
from random import Random

from walproof.crash.content import Content
from walproof.crash.disk import Disk, everything_survives
from walproof.crash.history import Write
from walproof.crash.image import Image
from walproof.pg.io.log import Seam
from walproof.pg.run.recording import Recording

# For each sign that a structure is half changed there.
_WEIGHT = 8


def key(seam: Seam) -> str:
    return f"the WAL ends {seam.kind}"


def of(
    recorded: Recording, count: int, tried: Collection[str], random: Random
) -> Iterator[tuple[Recording, Image]]:
    """Each is after another kind of record. Those that are not `tried` come first."""
    log = recorded.log
    writes = [(each.end, point) for point, each in enumerate(log.written) if each]

    def rank(seam: Seam) -> tuple[bool, float]:
        weight = _WEIGHT ** (seam.is_within_a_relation + seam.is_of_a_structure)
        return key(seam) in tried, random.expovariate(weight)

    def point_of(seam: Seam) -> int:
        return writes[bisect.bisect_left(writes, (seam.lsn, 0))][1]

    def fits(seam: Seam) -> bool:
        """The clients' books go by whole steps, so that part of the write must end nothing."""
        index = bisect.bisect_left(writes, (seam.lsn, 0))
        written = writes[index - 1][0] if index else log.start
        return point_of(seam) in recorded.span and log.last_ending(seam.lsn)[0] < written

    inside = (list(filter(fits, alike)) for alike in log.seams.values())
    chosen = sorted((random.choice(alike) for alike in inside if alike), key=rank)[:count]
    disk = Disk(recorded.history)
    for seam in sorted(chosen, key=lambda each: each.lsn):
        disk.advance(point := point_of(seam))
        image, write = disk.crash(everything_survives), recorded.history.steps[point]
        assert isinstance(write, Write)
        start = (recorded.layout.segment_start(write.path) or 0) + write.offset
        segment = image.files.get(write.path, Content()).copy()
        rest_of_the_page = -seam.lsn % recorded.layout.wal_block_size
        segment.write(write.offset, write.data[: max(0, seam.lsn - start)], rest_of_the_page)
        files = image.files | {write.path: segment}
        yield replace(recorded, wal_ends_at=seam), replace(image, files=files)
