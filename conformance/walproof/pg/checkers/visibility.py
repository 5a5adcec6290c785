"""A bit of the visibility map must be true of its table's page. Tests RecoveredIsPrefix.

A comparison with a replay misses a wrong bit that both servers have, and masks the page's own flag.
"""

import itertools
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

from psycopg import sql

from walproof.pg.case import Case, key
from walproof.pg.checkers.catalog import Database, Relation
from walproof.pg.finding import Finding, Probe
from walproof.pg.io import layout, sums
from walproof.pg.io.layout import FIRST_USER_OID

# pd_checksum, pd_flags and pd_lower.
_PAGE = struct.Struct("<8xHHH")
# t_xmin, t_xmax and t_infomask.
_TUPLE = struct.Struct("<II12xH")
_HEADER_SIZE, _PD_ALL_VISIBLE = 24, 0x4
_ALL_VISIBLE, _ALL_FROZEN = 1, 2
_LP_NORMAL, _LP_DEAD = 1, 3
_XMIN_FROZEN, _FIRST_NORMAL_XID = 0x0300, 3


class Maps:
    """Make it before anyone connects to the server, as even a read may set bits."""

    def __init__(self, data: Path, paths: Iterable[str], case: Case) -> None:
        """Of the relations that the run has written, or else of the workload's."""
        self._size, self._wrong = case.block_size, dict[str, tuple[int, str]]()
        for path in (each.removesuffix("_vm") for each in paths if each.endswith("_vm")):
            page = layout.first_page(path)
            if page and (
                key(page) in case.touched if case.touched else page.relation >= FIRST_USER_OID
            ):
                for wrong in itertools.islice(
                    wrong_bits(data / path, self._size, case.checksums), 1
                ):
                    self._wrong[path] = wrong

    def of(self, database: Database) -> Iterator[Finding]:
        """A file that no table uses may hold anything."""
        for table in database.relations.values() if self._wrong else ():
            if table.path in self._wrong and table.access_method == "heap":
                block, why = self._wrong[table.path]
                cause = f"the visibility map has a bit for block {block} that should be clear"
                where = f"in {database.named(table)}, {why}"
                probe = Probe(database.name, self._bit(table, block, "frozen" in why), ("0",))
                yield Finding("RecoveredIsPrefix", f"{cause}\n{where}", probe=probe)

    def _bit(self, table: Relation, block: int, of_freezing: bool) -> str:
        page, within = divmod(block, (self._size - _HEADER_SIZE) * 4)
        file = f"pg_relation_filepath({sql.quote(table.name)}) || '_vm'"
        byte = f"pg_read_binary_file({file}, {page * self._size + _HEADER_SIZE + within // 4}, 1)"
        return f"SELECT get_bit({byte}, {block % 4 * 2 + of_freezing})"


def wrong_bits(main: Path, size: int, checksums: bool) -> Iterator[tuple[int, str]]:
    """Of the relation's first file."""
    if not (map_file := main.with_name(f"{main.name}_vm")).exists() or not main.exists():
        return
    with main.open("rb") as pages:
        for block, bits in _bits(map_file.read_bytes(), size, checksums):
            pages.seek(block * size)
            if len(page := pages.read(size)) < size and main.with_suffix(".1").exists():
                return
            if why := _refuted(page, bits) if len(page) == size else "which has no such block":
                yield block, why


def _bits(content: bytes, size: int, checksums: bool) -> Iterator[tuple[int, int]]:
    for number in range(len(content) // size):
        page = content[number * size : (number + 1) * size]
        # The server reads a torn one as zeros.
        if checksums and _PAGE.unpack_from(page)[0] != sums.page_checksum(page, number):
            continue
        for at, byte in enumerate(page[_HEADER_SIZE:].rstrip(b"\0")):
            first = (number * (size - _HEADER_SIZE) + at) * 4
            yield from ((first + n, bits) for n in range(4) if (bits := byte >> 2 * n & 3))


def _refuted(page: bytes, bits: int) -> str | None:
    _, flags, lower = _PAGE.unpack_from(page)
    if not bits & _ALL_VISIBLE:
        return "whose page is all-frozen there but not all-visible"
    if not flags & _PD_ALL_VISIBLE:
        return "whose page lacks PD_ALL_VISIBLE"
    for (item,) in struct.iter_unpack("<I", page[_HEADER_SIZE : lower - lower % 4]):
        state, offset = item >> 15 & 3, item & 0x7FFF
        if state == _LP_DEAD:
            return "whose page has a dead item"
        if state == _LP_NORMAL and bits & _ALL_FROZEN and offset + _TUPLE.size <= len(page):
            xmin, xmax, mask = _TUPLE.unpack_from(page, offset)
            if xmax or (xmin >= _FIRST_NORMAL_XID and mask & _XMIN_FROZEN != _XMIN_FROZEN):
                return "whose page has a row that is not frozen"
    return None
