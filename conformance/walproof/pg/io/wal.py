"""Reads WAL records as they are written (access/xlogrecord.h, access/xlog_internal.h)."""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from walproof.errors import NoVerdict
from walproof.pg.io import sums
from walproof.pg.io.layout import FORKS, Layout, Page, lsn_text, tablespace

_RECORD = struct.Struct("<IIQBB2xI")
_PAGE_HEADER = struct.Struct("<2xH4xQ")
_SHORT_HEADER, _LONG_HEADER = 24, 40
_CONTINUES = 0x1
# XLOG_PAGE_MAGIC, from version 15 to 20devel.
KNOWN_MAGICS = range(0xD110, 0xD122)

XLOG, XACT, STANDBY, GENERIC = 0, 1, 8, 20
# The managers of tables, indexes and sequences, in the order of access/rmgrlist.h.
HEAP2, HEAP, BTREE, HASH, GIN, GIST, SEQUENCE, SPGIST, BRIN = OF_PAGES = range(9, 18)
_SWITCH, _FPI = 0x40, 0xB0
_COMMITS = ((XACT, 0x00), (XACT, 0x80))
# COMMIT PREPARED and ROLLBACK PREPARED, with and without XLOG_XACT_HAS_INFO.
ENDS_PREPARED = (0x30, 0x40, 0xB0, 0xC0)
_VISIBILITY_MAP = FORKS.index("vm")

_LAST_BLOCK_ID, _DATA_SHORT, _DATA_LONG = 32, 255, 254
# The replication origin, and the top-level transaction.
_OTHER_HEADERS = {253: 2, 252: 4}
_HAS_IMAGE, _WILL_INIT, _SAME_RELATION = 0x10, 0x40, 0x80
_HAS_HOLE, _APPLY, _COMPRESSED = 0x01, 0x02, 0x1C


class Block(NamedTuple):
    page: Page
    # Redo restores an image. One that is there only for wal_consistency_checking does not count.
    image: bool
    init: bool
    # The record sets the page's LSN. Some only name a page, to have it locked in redo.
    changed: bool


@dataclass(frozen=True, slots=True)
class Record:
    start: int
    end: int
    xid: int
    # Its resource manager, and the part of its info that is the manager's.
    kind: tuple[int, int]
    blocks: list[Block]

    @property
    def new_pages(self) -> bool:
        """From log_newpage, which logs a whole page whatever the settings."""
        return self.kind == (XLOG, _FPI)


class RawRecord(NamedTuple):
    start: int
    end: int
    data: bytes

    @property
    def previous(self) -> int:
        return int(_RECORD.unpack_from(self.data)[2])

    @property
    def kind(self) -> tuple[int, int]:
        info, manager = _RECORD.unpack_from(self.data)[3:5]
        return manager, info & 0xF0

    @property
    def xid(self) -> int:
        return int(_RECORD.unpack_from(self.data)[1])

    @property
    def commits(self) -> int | None:
        """The transaction, if this is its commit record."""
        return self.xid if self.kind in _COMMITS else None

    def is_intact(self) -> bool:
        crc: int = _RECORD.unpack_from(self.data)[-1]
        return crc == sums.crc32c(self.data[_RECORD.size :] + self.data[:20])

    def next(self, layout: Layout) -> int:
        """Where the following record is to be looked for."""
        skipped = -self.end % layout.segment_size if self.kind == (XLOG, _SWITCH) else 0
        return self.end + skipped


class Reader:
    def __init__(self, layout: Layout, segments: dict[int, bytes], start: int) -> None:
        """`segments` are by their first LSN, and a record begins at `start`."""
        self._layout = layout
        self._segments = {first: bytearray(content) for first, content in segments.items()}
        self._previous: int | None = None
        self._next = start
        self.end = start
        for _ in self._records(max(segments, default=0) + layout.segment_size):
            pass

    def write(self, segment: int, offset: int, data: bytes | memoryview) -> list[Record]:
        """The records that this write makes whole."""
        if segment + self._layout.segment_size <= self._next:
            return []
        if segment not in self._segments:
            self._segments[segment] = bytearray(self._layout.segment_size)
        self._segments[segment][offset : offset + len(data)] = data
        for done in [s for s in self._segments if s + self._layout.segment_size <= self._next]:
            del self._segments[done]
        return list(self._records(segment + offset + len(data)))

    def _records(self, limit: int) -> Iterator[Record]:
        while found := gather(self._layout, self._segments, self._next, limit):
            start, end, data = found
            # XLogWrite writes whole pages, and on the last one a record may be half inserted.
            if self._previous not in (None, found.previous) or not found.is_intact():
                return
            self._previous, self.end, self._next = start, end, found.next(self._layout)
            kind = found.kind
            try:
                yield Record(start, end, found.xid, kind, _blocks(data, kind[0]))
            except (struct.error, LookupError) as error:
                raise NoVerdict(f"the WAL record at {lsn_text(start)} cannot be decoded") from error


def gather(
    layout: Layout, segments: Mapping[int, bytes | bytearray], at: int, limit: int
) -> RawRecord | None:
    """The next record from `at` on, if all of it lies before `limit`. Nothing in it is checked."""
    size = layout.wal_block_size
    start = length = 0
    data = bytearray()
    while at < limit:
        offset = at % layout.segment_size
        if (segment := segments.get(at - offset)) is None:
            return None
        if at % size == 0:
            flags, address = _PAGE_HEADER.unpack_from(segment, offset)
            if address != at:
                return None
            # A crash cut the last record short, and the WAL goes on from here without it. The
            # flag that says so differs between versions, but this one is never set with it.
            if not flags & _CONTINUES:
                data.clear()
            at += _SHORT_HEADER if offset else _LONG_HEADER
            continue
        if not data:
            start, length = at, int.from_bytes(segment[offset : offset + 4], "little")
            if length < _RECORD.size:
                return None
        count = min(length - len(data), -at % size)
        data += segment[offset : offset + count]
        at += count
        if len(data) == length:
            return RawRecord(start, at + -at % 8, bytes(data)) if at <= limit else None
    return None


def _blocks(record: bytes, manager: int) -> list[Block]:
    """The headers come first, and end where only their payloads are left."""
    found: list[tuple[Page, bool, bool, bool]] = []
    at, payload = _RECORD.size, 0
    space = database = relation = 0
    while at + payload < len(record):
        tag = record[at]
        if tag in (_DATA_SHORT, _DATA_LONG):
            width = 1 if tag == _DATA_SHORT else 4
            payload += int.from_bytes(record[at + 1 : at + 1 + width], "little")
            at += 1 + width
            break
        if tag > _LAST_BLOCK_ID:
            at += 1 + _OTHER_HEADERS[tag]
            continue
        flags, length = struct.unpack_from("<BH", record, at + 1)
        at, payload, image, has_data = at + 4, payload + length, 0, length > 0
        if flags & _HAS_IMAGE:
            length, image = struct.unpack_from("<H2xB", record, at)
            at += 7 if image & _HAS_HOLE and image & _COMPRESSED else 5
            payload += length
        if not flags & _SAME_RELATION:
            space, database, relation = struct.unpack_from("<III", record, at)
            at += 12
        [block] = struct.unpack_from("<I", record, at)
        page = Page(database, relation, flags & 0x0F, block, tablespace(space))
        at += 4
        if page.fork >= len(FORKS):
            raise LookupError(page)
        found.append((page, bool(image & _APPLY), bool(flags & _WILL_INIT), has_data))
    if at + payload != len(record):
        raise LookupError("the headers do not add up to the record's length")
    # Whatever its resource manager, a record changes a page for which it has something to apply.
    all_change = manager in (HEAP, BTREE) or len(found) == 1
    return [
        Block(
            page,
            image,
            init,
            manager != XLOG
            and page.fork != _VISIBILITY_MAP
            and (all_change or image or init or has_data),
        )
        for page, image, init, has_data in found
    ]
