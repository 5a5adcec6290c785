"""What the files of a data folder are, and the fields of a page and of the control file.

For PostgreSQL 15 to 19devel on a 64-bit, little-endian machine.
"""

import re
import struct
from dataclasses import dataclass
from typing import NamedTuple

from walproof.errors import NoVerdict

CONTROL_FILE = "global/pg_control"
FORKS = ("main", "fsm", "vm", "init")

_RELATION = re.compile(r"(?:global|base/([0-9]+))/([0-9]+)(?:_(fsm|vm|init))?(?:\.([0-9]+))?")
_SEGMENT = re.compile(r"pg_wal/[0-9A-F]{8}([0-9A-F]{8})([0-9A-F]{8})")
_OTHER_STOCK_FILES = re.compile(
    r"""(global|base/[0-9]+)/(t[0-9]+_.*|pg_(control|filenode\.map|internal\.init).*|PG_VERSION)
    | global/config_exec_params.* | base/pgsql_tmp/.*
    | pg_wal/(xlogtemp\..*|[0-9A-F]{8,}\..*|archive_status/.*|summaries/.*)
    | pg_(commit_ts|dynshmem|logical|multixact|notify|replslot|serial|snapshots)/.*
    | pg_(stat|stat_tmp|subtrans|twophase|xact)/.*
    | (postmaster\.|postgresql\.|current_logfiles|backup_label|tablespace_map).*""",
    re.VERBOSE,
)
# floatFormat, which the sizes follow. What comes before it differs between versions.
_LANDMARK = struct.pack("<d", 1234567.0)


class Page(NamedTuple):
    # 0 for a shared catalog.
    database: int
    relation: int
    # An index into FORKS.
    fork: int
    block: int

    def word(self) -> str:
        return f"{self.database}-{self.relation}-{FORKS[self.fork]}-{self.block}"


@dataclass(frozen=True)
class Layout:
    block_size: int
    blocks_per_file: int
    wal_block_size: int
    segment_size: int
    checksums: bool

    def first_page(self, path: str) -> Page | None:
        """The page at the start of a relation's file. A temporary relation has none."""
        if not (found := _RELATION.fullmatch(path)):
            return None
        block = int(found[4] or 0) * self.blocks_per_file
        return Page(int(found[1] or 0), int(found[2]), FORKS.index(found[3] or "main"), block)

    def segment_start(self, path: str) -> int | None:
        found = _SEGMENT.fullmatch(path)
        return (int(found[1], 16) << 32) + int(found[2], 16) * self.segment_size if found else None

    def is_stock(self, path: str) -> bool:
        return any(kind.fullmatch(path) for kind in (_RELATION, _SEGMENT, _OTHER_STOCK_FILES))

    def page_lsn(self, page: bytes) -> int:
        """0 also for a number before the WAL's start, such as GistBuildLSN."""
        high, low = struct.unpack_from("<II", page)
        lsn: int = high << 32 | low
        return lsn if lsn >= self.segment_size else 0


def read(control: bytes, segment_size: int) -> Layout:
    """The segment size finds the later fields, as 19devel may put one more before them."""
    start = control.find(_LANDMARK) + len(_LANDMARK)
    if start >= len(_LANDMARK) and start + 48 <= len(control):
        fields = struct.unpack_from("<12I", control, start)
        for at in (3, 4):
            if fields[at] == segment_size:
                return Layout(
                    fields[0], fields[1], fields[at - 1], segment_size, fields[at + 6] > 0
                )
    raise NoVerdict(f"{CONTROL_FILE} has a layout that the I/O check does not know")


def checkpoint_and_redo(control: bytes) -> tuple[int, int]:
    return struct.unpack_from("<QQ", control, 32)
