"""All the WAL of a recording, read ahead: a page may reach its file before its records do."""

import bisect
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, MutableSequence
from typing import NamedTuple

from walproof.crash.history import History, Write
from walproof.pg.io import wal
from walproof.pg.io.layout import (
    CONTROL_FILE,
    FIRST_USER_OID,
    Layout,
    Locator,
    Page,
    checkpoint_and_redo,
)
from walproof.spill import Spilled


class WalWrite(NamedTuple):
    # Whole records reach this far once it is made.
    end: int
    # The images and init records that it makes whole, each with its record's end.
    images: tuple[tuple[Page, int], ...]


class Seam(NamedTuple):
    """The place between two records of one transaction, or of a process that has none."""

    lsn: int
    # The kind of the first.
    after: tuple[int, int]
    # Those that either changes.
    relations: tuple[Locator, ...]
    is_within_a_relation: bool
    # Whether the first changes several pages of an index, as a split does.
    is_of_a_structure: bool

    @property
    def kind(self) -> str:
        return f"after {self.after}{', within a relation' * self.is_within_a_relation}"


# In access/xact.h, the kinds up to this one end or prepare a transaction.
ABORT_PREPARED, _XACT_OPMASK = 0x40, 0x70
_SEAMS_AT_A_PACE = 10
# Their records are no part of another's operation.
_WHOLE = (wal.XLOG, wal.XACT, wal.STANDBY)


def _lsns() -> MutableSequence[int]:
    return array("Q")


class Log:
    def __init__(self, history: History, layout: Layout) -> None:
        start = history.start
        segments = {
            first: bytes(start.contents[file])
            for file, path in enumerate(start.paths)
            if (first := layout.segment_start(path)) is not None
        }
        checkpoint, _ = checkpoint_and_redo(bytes(start.file(CONTROL_FILE)))
        reader = wal.Reader(layout, segments, checkpoint)
        self.start = reader.end
        # By step.
        self.written = Spilled[WalWrite | None]()
        # Where each record ends.
        self.ends = _lsns()
        # By kind of record: where each starts.
        self.starts: defaultdict[tuple[int, int], MutableSequence[int]] = defaultdict(_lsns)
        # Of each record that ends or prepares a transaction: where it starts, and the xid.
        self._transactions = _lsns(), array("I")
        self.new_pages: set[tuple[Page, int]] = set()
        # Whether any image is there to protect a page, rather than to create it.
        self.has_images = False
        # By relation: the first record that names one of its pages, and who last changed one.
        self.first_mention: dict[Locator, int] = {}
        self.managers: dict[Locator, int] = {}
        self._changes: defaultdict[Page, MutableSequence[int]] = defaultdict(_lsns)
        self._births: defaultdict[Page, MutableSequence[int]] = defaultdict(_lsns)
        # Each step that moves the control file's redo point, and where to.
        self.redo_points = list(redo_points(history))
        self._redo_points = sorted(redo for _, redo in self.redo_points)
        # By page: how many redo points lie before its last record, and whether the first record
        # since then has redo read the page from disk.
        self._first_use: dict[Page, tuple[int, bool]] = {}
        # By kind, some of them.
        self.seams: defaultdict[str, list[Seam]] = defaultdict(list)
        self._seams_seen = Counter[str]()
        self._layout = layout
        self._last: wal.Record | None = None
        for step in history.steps:
            written = None
            if isinstance(step, Write) and (first := layout.segment_start(step.path)) is not None:
                # Zeros in a segment that the WAL has yet to reach hold up none of it.
                is_ahead = first > reader.end and not any(step.head)
                records = reader.write(first, step.offset, step.data)
                images = tuple(image for record in records for image in self._note(record))
                written = None if is_ahead else WalWrite(reader.end, images)
            self.written.append(written)
        self.end = reader.end

    def _note(self, record: wal.Record) -> Iterator[tuple[Page, int]]:
        self.ends.append(record.end)
        self._note_seam(record)
        self.starts[record.kind].append(record.start)
        if record.kind[0] == wal.XACT:
            self._transactions[0].append(record.start)
            self._transactions[1].append(record.xid)
        since = bisect.bisect_left(self._redo_points, record.end)
        for page, image, init, changed in record.blocks:
            self.first_mention.setdefault(page.locator, record.end)
            self.has_images |= image and not record.new_pages
            if (image or init or changed) and self._first_use.get(page, (-1,))[0] != since:
                self._first_use[page] = since, not (image or init)
            if record.new_pages:
                self.new_pages.add((page, record.end))
            if changed:
                self.managers[page.locator] = record.kind[0]
                self._changes[page].append(record.end)
            if changed and init:
                self._births[page].append(record.end)
            # Redo stops at a page that fails its checksum, and so never gets to a later image.
            if (image or init) and not (self._layout.checksums and self._first_use[page][1]):
                yield page, record.end

    def _note_seam(self, record: wal.Record) -> None:
        last, self._last = self._last, record
        if not last or last.xid != record.xid or last.kind == record.kind:
            return
        one, other = ({block.page.locator for block in each.blocks} for each in (last, record))
        # Nothing is written to a catalog after recovery.
        is_of_catalogs = any(relation < FIRST_USER_OID for _, _, relation in one)
        if not is_of_catalogs and {last.kind[0], record.kind[0]}.isdisjoint(_WHOLE):
            restructures = len(last.blocks) > 1 and last.kind[0] not in (wal.HEAP, wal.HEAP2)
            relations = tuple(sorted(one | other))
            seam = Seam(last.end, last.kind, relations, bool(one & other), restructures)
            alike = self.seams[seam.kind]
            # They thin out, so that they are spread over all of the WAL.
            self._seams_seen[seam.kind] += 1
            if self._seams_seen[seam.kind] % (1 + len(alike) // _SEAMS_AT_A_PACE) ** 2 == 0:
                alike.append(seam)

    def transaction_at(self, lsn: int) -> int | None:
        """The one that the record which starts there ends or prepares."""
        starts, xids = self._transactions
        index = bisect.bisect_left(starts, lsn)
        return xids[index] if index < len(starts) and starts[index] == lsn else None

    def last_ending(self, lsn: int) -> tuple[int, int]:
        """Of the last record before there that ends or prepares a transaction: start, and info."""
        before = (
            (starts[index - 1], info & _XACT_OPMASK)
            for (manager, info), starts in self.starts.items()
            if manager == wal.XACT
            and info & _XACT_OPMASK <= ABORT_PREPARED
            and (index := bisect.bisect_left(starts, lsn))
        )
        return max(before, default=(0, 0))

    def change_after(self, page: Page, lsn: int) -> int | None:
        changes = self._changes.get(page, ())
        index = bisect.bisect_right(changes, lsn)
        return changes[index] if index < len(changes) else None

    def first_change(self, page: Page, old_lsn: int, lsn: int) -> int:
        """The first record that the page has at `lsn` and lacks at `old_lsn`."""
        if old_lsn:
            return min(lsn, self.change_after(page, old_lsn) or lsn)
        # Records from before the page was last made anew may be those of a truncated one.
        births = self._births.get(page, ())
        index = bisect.bisect_right(births, lsn)
        return births[index - 1] if index else lsn

    def kinds_between(self, lsns: range) -> set[tuple[int, int]]:
        """Of the records that start in that range."""
        return {
            kind
            for kind, starts in self.starts.items()
            if bisect.bisect_left(starts, lsns.start) < bisect.bisect_left(starts, lsns.stop)
        }


def redo_points(history: History) -> Iterator[tuple[int, int]]:
    """Each step that moves the control file's redo point, and where to."""
    control = history.start.file(CONTROL_FILE).copy()
    last = checkpoint_and_redo(bytes(control))[1]
    for number, step in enumerate(history.steps):
        if isinstance(step, Write) and step.path == CONTROL_FILE:
            control.write(step.offset, step.head, step.zeros)
            if (redo := checkpoint_and_redo(control.read(0, 512))[1]) != last:
                yield number, (last := redo)
