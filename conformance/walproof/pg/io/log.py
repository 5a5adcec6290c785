"""All the WAL of a recording, read ahead: a page may reach its file before its records do."""

import bisect
from collections import defaultdict
from collections.abc import Iterator

from walproof.crash.history import History, Write
from walproof.pg.io import wal
from walproof.pg.io.layout import CONTROL_FILE, Layout, Page, checkpoint_and_redo


class Log:
    def __init__(self, history: History, layout: Layout, checkpoint: int) -> None:
        segments = {
            first: history.start.contents[file]
            for file, path in enumerate(history.start.paths)
            if (first := layout.segment_start(path)) is not None
        }
        reader = wal.Reader(layout, segments, checkpoint)
        self.start = reader.end
        # By step: the records that it makes whole.
        self.written: dict[int, list[wal.Record]] = {}
        self.new_pages: set[tuple[Page, int]] = set()
        # Whether any image is there to protect a page, rather than to create it.
        self.has_images = False
        # By database and relation: the first record that names one of its pages.
        self.first_mention: dict[tuple[int, int], int] = {}
        self._changes: defaultdict[Page, list[int]] = defaultdict(list)
        self._births: defaultdict[Page, list[int]] = defaultdict(list)
        self._redo_points = sorted(_redo_points(history))
        # By page and latest redo point: whether redo's first record for it reads it from disk.
        self._read_first: dict[tuple[Page, int], bool] = {}
        for number, step in enumerate(history.steps):
            if isinstance(step, Write) and (first := layout.segment_start(step.path)) is not None:
                self.written[number] = reader.write(first, step.offset, step.data)
                for record in self.written[number]:
                    self._note(record)
        self.end = reader.end

    def _note(self, record: wal.Record) -> None:
        for page, image, init in record.blocks:
            self.first_mention.setdefault(page[:2], record.end)
            self.has_images |= image and not record.new_pages
            if image or init or record.sets_lsns:
                since = bisect.bisect_left(self._redo_points, record.end)
                self._read_first.setdefault((page, since), not (image or init))
            if record.new_pages:
                self.new_pages.add((page, record.end))
            if record.sets_lsns:
                self._changes[page].append(record.end)
                if init:
                    self._births[page].append(record.end)

    def is_read_first(self, page: Page, lsn: int) -> bool:
        """Whether redo reads the page from disk before it gets to the image that ends at `lsn`."""
        return self._read_first[page, bisect.bisect_left(self._redo_points, lsn)]

    def change_after(self, page: Page, lsn: int) -> int | None:
        changes = self._changes[page]
        index = bisect.bisect_right(changes, lsn)
        return changes[index] if index < len(changes) else None

    def first_change(self, page: Page, old_lsn: int, lsn: int) -> int:
        """The first record that the page has at `lsn` and lacks at `old_lsn`."""
        if old_lsn:
            return min(lsn, self.change_after(page, old_lsn) or lsn)
        # Records from before the page was last made anew may be those of a truncated one.
        births = self._births[page]
        index = bisect.bisect_right(births, lsn)
        return births[index - 1] if index else lsn


def _redo_points(history: History) -> Iterator[int]:
    control = bytearray(history.start.contents[history.start.paths.index(CONTROL_FILE)])
    for step in history.steps:
        if isinstance(step, Write) and step.path == CONTROL_FILE:
            control[step.offset : step.offset + len(step.data)] = step.data
            yield checkpoint_and_redo(bytes(control))[1]
