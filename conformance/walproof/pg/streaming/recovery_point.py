"""Pairs the pages that a standby writes with the minimum recovery point then on its disk."""

import struct
from typing import NamedTuple

from walproof.crash.disk import Disk
from walproof.crash.history import History, Step, Write
from walproof.errors import NoVerdict
from walproof.pg.io.layout import CONTROL_FILE, Layout

# The point's offset varies by version, and a patch may move it. In a cluster that has never been
# a standby it is the first of the zeros that follow unloggedLSN, which has its initial value.
_LSN = struct.Struct("<Q")
_LANDMARK = _LSN.pack(1000) + bytes(32)
_FOLDER, _NAME = CONTROL_FILE.split("/")


class PageWrite(NamedTuple):
    lsn: int
    recovery_point: int


class RecoveryPoint:
    def __init__(self, layout: Layout, first_life: History) -> None:
        start = first_life.start
        found = bytes(start.file(CONTROL_FILE)).find(_LANDMARK)
        if found < 0:
            raise NoVerdict(f"the minimum recovery point cannot be found in {CONTROL_FILE}")
        self._layout, self._offset = layout, found + _LSN.size

    def newest_page(self, step: Step) -> int:
        """The highest LSN among the pages that the step writes, or 0."""
        if not isinstance(step, Write) or not self._layout.first_page(step.path):
            return 0
        size = self._layout.block_size
        starts = range(-step.offset % size, len(step.head) - _LSN.size + 1, size)
        headers = (bytes(step.head[at : at + _LSN.size]) for at in starts)
        return max(map(self._layout.page_lsn, headers), default=0)

    def durable(self, history: History, disk: Disk) -> int:
        control = disk.files_in(history.start.paths.index(_FOLDER), durable=True)[_NAME]
        return int(_LSN.unpack_from(control, self._offset)[0])
