"""Compares two data directories page by page, after the build's own masking."""

import contextlib
import itertools
import os
import re
import struct
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from walproof.pg import case
from walproof.pg.checkers.rmgrs import Rmgrs
from walproof.pg.io import layout, sums, wal
from walproof.pg.io.layout import FORKS, Page, lsn_text

# pd_lsn, pd_lower, pd_upper and pd_special.
_HEADER = struct.Struct("<II4xHHH")
_HEADER_SIZE, _FLAGS_OFFSET, _ALL_VISIBLE = 24, 10, 0x4
_LARGEST_STOCK_SPECIAL = 16
_SEQUENCE_MAGIC = (0x1717).to_bytes(4, "little")
# By a page's last two bytes.
_PAGE_IDS = {0xFF80: wal.HASH, 0xFF81: wal.GIST, 0xFF82: wal.SPGIST}
# A GiST flag that nothing reads.
_TUPLES_DELETED = 0x04
_LAST_BTREE_CYCLE = 0xFF7F
_GIN_OR_BRIN_SPECIAL, _GIN_FLAGS, _BRIN_TYPES = 8, 0xFF, range(0xF091, 0xF094)
_PAGES_IN_A_READ = 128


class Difference(NamedTuple):
    # The relation's, as in Case.touched.
    key: str
    path: str
    what: str
    # A byte of the file that differs.
    offset: int = 0


class Comparison:
    """Holds `ours` against `replayed`, where a clean replay of the same WAL has led."""

    def __init__(self, rmgrs: Rmgrs, managers: Mapping[str, int], block_size: int) -> None:
        self._rmgrs, self._managers, self._size = rmgrs, managers, block_size
        # By relation: the increment of a sequence that would explain how its two values differ.
        self.increments: dict[str, int] = {}

    def differences(
        self,
        ours: Path,
        replayed: Path,
        ours_is_live: bool,
        is_shared: Callable[[str], bool] = lambda _path: False,
    ) -> Iterator[Difference]:
        """The first in each file. Both servers must have written all their pages."""
        files = [dict(_relation_files(data)) for data in (ours, replayed)]
        pages = files[0] | files[1]
        unlogged = {page.locator for page in pages.values() if FORKS[page.fork] == "init"}
        for path, page in sorted(each for each in pages.items() if not is_shared(each[0])):
            fork = FORKS[page.fork]
            # The free space map is a hint, and only its init fork outlasts an unlogged relation.
            if fork == "fsm" or (fork != "init" and page.locator in unlogged):
                continue
            if fork == "vm":
                # A bit that is clear is always safe, and recovery may set none that should be.
                right, risky = (ours, replayed) if ours_is_live else (replayed, ours)
                if found := self._in_map(right / path, risky / path, page):
                    yield Difference(case.key(page), path, *found)
            elif "." not in path and not all(path in each for each in files):
                side = "has no" if path in files[0] else "alone has the"
                yield Difference(case.key(page), path, f"the replay {side} file")
            elif found := self._in_file(ours / path, replayed / path, page):
                yield Difference(case.key(page), path, *found)

    def _in_file(self, ours: Path, replayed: Path, first: Page) -> tuple[str, int] | None:
        size = self._size
        pieces = (_pieces(file, size * _PAGES_IN_A_READ) for file in (ours, replayed))
        for number, (left, right) in enumerate(itertools.zip_longest(*pieces, fillvalue=b"")):
            for at in range(0, max(len(left), len(right)) if left != right else 0, size):
                # The server ignores a last block whose extension was torn.
                a, b = (
                    p[at : at + size] if at + size <= len(p) else bytes(size) for p in (left, right)
                )
                block = number * _PAGES_IN_A_READ + at // size
                if a != b and (what := self._in_page(a, b, first, block)):
                    return f"block {block} {what}", block * size + _telling_byte(a, b, what)
        return None

    def _in_map(self, right: Path, risky: Path, first: Page) -> tuple[str, int] | None:
        """A copy of the map by log_newpage loses its bits, so the table's page decides."""
        size = self._size
        per_page = (size - _HEADER_SIZE) * 4
        pages = itertools.zip_longest(_pieces(right, size), _pieces(risky, size), fillvalue=b"")
        for number, pair in enumerate(pages):
            wanted, bits = (int.from_bytes(page[_HEADER_SIZE:], "little") for page in pair)
            extra = bits & ~wanted
            while extra:
                bit = (extra & -extra).bit_length() - 1
                extra &= extra - 1
                block = number * per_page + bit // 2
                if wanted >> (bit & ~1) & 3 or not self._is_all_visible(right, block):
                    what = f"the visibility map has a bit for block {block} that should be clear"
                    return what, number * size + _HEADER_SIZE + bit // 8
        return None

    def _is_all_visible(self, map_file: Path, block: int) -> bool:
        main = map_file.with_name(map_file.name.partition("_")[0])
        # Only a file's last part is short, so the first tells how large they are.
        per_file = main.stat().st_size // self._size if main.with_suffix(".1").exists() else 2**32
        file = main.with_suffix(f".{block // per_file}") if block >= per_file else main
        with contextlib.suppress(FileNotFoundError), file.open("rb") as opened:
            flags = os.pread(opened.fileno(), 2, block % per_file * self._size + _FLAGS_OFFSET)
            return bool(int.from_bytes(flags, "little") & _ALL_VISIBLE)
        return False

    def _in_page(self, a: bytes, b: bytes, first: Page, block: int) -> str | None:
        if _is_unused(a, b) or _is_unused(b, a):
            return None
        lsns = f"LSN {lsn_text(_lsn(a))} against {lsn_text(_lsn(b))}"
        if not (_is_formed(a) and _is_formed(b)):
            return f"is {_state(a)}, and in the replay {_state(b)} ({lsns})"
        manager = self._managers.get(case.key(first)) or _manager_of(b)
        # SP-GiST keeps a list of pages with free space in its metapage, as a hint.
        if manager == wal.SPGIST and first.block + block == 0:
            a, b = a[: _HEADER_SIZE + 4], b[: _HEADER_SIZE + 4]
            return None if a[_HEADER_SIZE:] == b[_HEADER_SIZE:] else f"differs ({lsns})"
        # A manager that has no mask function gets its LSN and checksum masked all the same.
        a, b = (bytes(10) + self._rmgrs.masked(manager, page, block)[10:] for page in (a, b))
        if manager == wal.GIST:
            a, b = (page[:-4] + bytes([page[-4] & ~_TUPLES_DELETED]) + page[-3:] for page in (a, b))
        if a == b:
            return None
        if manager == wal.SEQUENCE and (values := _sequence_values(a, b)):
            return self._in_sequence(case.key(first), *values)
        at = next(at for at in range(self._size) if a[at] != b[at])
        return f"differs from byte {at} on ({lsns})"

    def _in_sequence(self, key: str, value: int, ahead: int, logged: int, left: int) -> str | None:
        """nextval logs the value that the sequence will have `log_cnt` calls later."""
        if ahead > left == 0 and logged != value and (logged - value) % ahead == 0:
            self.increments[key] = (logged - value) // ahead
            return None
        if left > ahead and logged != value and (value - logged) % (left - ahead) == 0:
            return (
                f"was logged with log_cnt {left}, so the replay gives {left - ahead} value(s) again"
            )
        return f"has last_value {value} and log_cnt {ahead}, and in the replay {logged} and {left}"


def is_torn(data: Path, difference: Difference, block_size: int) -> bool:
    """Whether that page of a main fork fails its checksum, so that a read would give an error."""
    first, block = layout.first_page(difference.path), difference.offset // block_size
    if not first or FORKS[first.fork] != "main" or "." in difference.path:
        return False
    with contextlib.suppress(FileNotFoundError), (data / difference.path).open("rb") as file:
        page = os.pread(file.fileno(), block_size, block * block_size)
        if len(page) == block_size and any(page):
            return int.from_bytes(page[8:10], "little") != sums.page_checksum(page, block)
    return False


def _telling_byte(a: bytes, b: bytes, what: str) -> int:
    """The first that differs after masking, if that is known, or else after the header's hints."""
    if masked := re.search("from byte ([0-9]+)", what):
        return int(masked[1])
    return next((at for at in range(_FLAGS_OFFSET + 2, len(a)) if a[at] != b[at]), 0)


def _relation_files(data: Path) -> Iterator[tuple[str, Page]]:
    for folder in (data / "global", *data.glob("base/*"), *data.glob("pg_tblspc/*/PG_*/*")):
        prefix = folder.relative_to(data)
        for name in os.listdir(folder) if folder.is_dir() else ():  # noqa: PTH208
            if page := layout.first_page(path := f"{prefix}/{name}"):
                yield path, page


def _pieces(file: Path, size: int) -> Iterator[bytes]:
    try:
        with file.open("rb", buffering=0) as opened:
            while piece := opened.read(size):
                yield piece
    except FileNotFoundError:
        return


def _lsn(page: bytes) -> int:
    high, low, *_ = _HEADER.unpack_from(page)
    return int(high << 32 | low)


def _is_formed(page: bytes) -> bool:
    _, _, lower, upper, special = _HEADER.unpack_from(page)
    return bool(_HEADER_SIZE <= lower <= upper <= special <= len(page))


def _is_unused(page: bytes, other: bytes) -> bool:
    """A page may be added, or made ready for use, before any record concerns it."""
    if not any(page[:_HEADER_SIZE]):
        return not any(other[:_HEADER_SIZE]) or _is_fresh(other)
    return _lsn(page) == 0 and _is_fresh(page) and _is_empty(other)


def _is_empty(page: bytes) -> bool:
    _, _, lower, upper, special = _HEADER.unpack_from(page)
    return bool(lower == _HEADER_SIZE and upper == special >= len(page) - _LARGEST_STOCK_SPECIAL)


def _is_fresh(page: bytes) -> bool:
    """As PageInit leaves it. A BRIN range map looks empty too, but has its entries in between."""
    return _is_empty(page) and not any(page[_HEADER_SIZE : _HEADER.unpack_from(page)[3]])


def _state(page: bytes) -> str:
    return "in use" if _is_formed(page) else "malformed" if any(page) else "missing or zeros"


def _manager_of(page: bytes) -> int:
    """For a relation that no record of its own has changed. It may still have hints."""
    special = page[_HEADER.unpack_from(page)[-1] :]
    page_id = int.from_bytes(special[-2:], "little")
    if not special:
        return wal.HEAP
    if special[:4] == _SEQUENCE_MAGIC:
        return wal.SEQUENCE
    if len(special) == _GIN_OR_BRIN_SPECIAL and (page_id <= _GIN_FLAGS or page_id in _BRIN_TYPES):
        return wal.GIN if page_id <= _GIN_FLAGS else wal.BRIN
    is_btree = len(special) == _LARGEST_STOCK_SPECIAL and page_id <= _LAST_BTREE_CYCLE
    return wal.BTREE if is_btree else _PAGE_IDS.get(page_id, wal.GENERIC)


def _sequence_values(ours: bytes, replayed: bytes) -> tuple[int, ...] | None:
    """The last_value and log_cnt of each, if nothing else differs."""
    start = _HEADER.unpack_from(ours)[3]
    fields = start + ours[start + 22] if start + 22 < len(ours) else len(ours)
    if ours[:fields] + ours[fields + 16 :] != replayed[:fields] + replayed[fields + 16 :]:
        return None
    return struct.unpack("<4q", ours[fields : fields + 16] + replayed[fields : fields + 16])
