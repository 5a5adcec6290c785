"""What the files of a data folder are, and the fields of a page and of the control file.

For PostgreSQL 15 to 20devel on a 64-bit, little-endian machine.
"""

import functools
import re
import struct
import time
from dataclasses import dataclass
from typing import NamedTuple

from walproof.errors import NoVerdict

CONTROL_FILE = "global/pg_control"
CONFIGURATION_FILES = ("postgresql.conf", "postgresql.auto.conf")
# FirstNormalObjectId.
FIRST_USER_OID = 16384
FORKS = ("main", "fsm", "vm", "init")

_DATABASE = r"(?:global|(?:base|pg_tblspc/(?P<space>[0-9]+)/PG_[^/]+)/(?P<database>[0-9]+))"
_RELATION = re.compile(
    rf"{_DATABASE}/(?P<relation>[0-9]+)(?:_(?P<fork>fsm|vm|init))?(?:\.(?P<part>[0-9]+))?"
)
_SEGMENT = re.compile(r"pg_wal/[0-9A-F]{8}([0-9A-F]{8})([0-9A-F]{8})")
_OTHER_STOCK_FILES = re.compile(
    _DATABASE
    + r"""/(t[0-9]+_.*|pg_(control|filenode\.map|internal\.init).*|PG_VERSION)
    | global/config_exec_params.* | (base|pg_tblspc/[0-9]+/PG_[^/]+)/pgsql_tmp/.* | promote
    | pg_wal/(xlogtemp\..*|[0-9A-F]{8,}\..*|archive_status/.*|summaries/.*)
    | pg_(commit_ts|dynshmem|logical|multixact|notify|replslot|serial|snapshots)/.*
    | pg_(stat|stat_tmp|subtrans|twophase|xact)/.*
    | (postmaster\.|postgresql\.|current_logfiles|backup_label|tablespace_map).*""",
    re.VERBOSE,
)
# Recovery rebuilds, discards or does without these.
_DISPENSABLE = re.compile(
    r"postmaster\.|pg_stat/pgstat\.|pg_stat_tmp/|pg_subtrans/|.*pg_internal\.init"
)
_BUILT_IN_TABLESPACES = (1663, 1664)
# PG_CONTROL_MAX_SAFE_SIZE
_CONTROL_SIZE = 512
_DAY = 24 * 3600
# DBState, in catalog/pg_control.h.
SHUT_DOWN, IN_PRODUCTION = 1, 6


class Page(NamedTuple):
    # 0 for a shared catalog.
    database: int
    relation: int
    # An index into FORKS.
    fork: int
    block: int
    # 0 for the two that initdb makes.
    tablespace: int = 0

    @property
    def locator(self) -> "Locator":
        return self.tablespace, self.database, self.relation

    def word(self) -> str:
        word = f"{self.database}-{self.relation}-{FORKS[self.fork]}-{self.block}"
        return f"{word}-{self.tablespace}" if self.tablespace else word


Locator = tuple[int, int, int]


def tablespace(oid: int) -> int:
    return 0 if oid in _BUILT_IN_TABLESPACES else oid


@functools.lru_cache(maxsize=1 << 14)
def first_page(path: str, blocks_per_file: int = 0) -> Page | None:
    """The page at the start of a relation's file. A temporary relation has none."""
    if not (found := _RELATION.fullmatch(path)):
        return None
    space, database, part = (int(found[name] or 0) for name in ("space", "database", "part"))
    fork = FORKS.index(found["fork"] or "main")
    return Page(database, int(found["relation"]), fork, part * blocks_per_file, space)


@functools.lru_cache(maxsize=1 << 14)
def is_dispensable(path: str) -> bool:
    return bool(_DISPENSABLE.match(path))


@dataclass(frozen=True)
class Layout:
    block_size: int
    blocks_per_file: int
    wal_block_size: int
    segment_size: int
    checksums: bool

    def first_page(self, path: str) -> Page | None:
        return first_page(path, self.blocks_per_file)

    def segment_start(self, path: str) -> int | None:
        found = _SEGMENT.fullmatch(path)
        return (int(found[1], 16) << 32) + int(found[2], 16) * self.segment_size if found else None

    def segment_name(self, timeline: int, lsn: int) -> str:
        return f"{timeline:08X}{lsn >> 32:08X}{(lsn & 0xFFFF_FFFF) // self.segment_size:08X}"

    def is_stock(self, path: str) -> bool:
        return any(kind.fullmatch(path) for kind in (_RELATION, _SEGMENT, _OTHER_STOCK_FILES))

    def page_lsn(self, page: bytes | memoryview) -> int:
        """0 also for a number before the WAL's start, such as GistBuildLSN."""
        high, low = struct.unpack_from("<II", page)
        lsn: int = high << 32 | low
        return lsn if lsn >= self.segment_size else 0


def read(report: str, control: bytes) -> Layout:
    """From what the build's pg_controldata reports, which must agree with our reading of it."""
    fields = dict(re.findall(r"^(.+?): +(.*)$", report, re.MULTILINE))
    try:
        places = ("Latest checkpoint location", "Latest checkpoint's REDO location")
        if tuple(parse_lsn(fields[name]) for name in places) != checkpoint_and_redo(control):
            raise ValueError("the checkpoint is not where it used to be")
        if (fields["Database cluster state"] == "shut down") != (state(control) == SHUT_DOWN):
            raise ValueError("the state is not where it used to be")
        return Layout(
            int(fields["Database block size"]),
            int(fields["Blocks per segment of large relation"]),
            int(fields["WAL block size"]),
            int(fields["Bytes per WAL segment"]),
            int(fields["Data page checksum version"]) != 0,
        )
    except (KeyError, ValueError) as error:
        raise NoVerdict(
            f"{CONTROL_FILE} has a layout that walproof does not know: {error}"
        ) from error


def checkpoint_and_redo(control: bytes) -> tuple[int, int]:
    return struct.unpack_from("<QQ", control, 32)


def logs_images(control: bytes) -> bool:
    """Whether full_page_writes was on when its checkpoint began."""
    return control[56:57] != b"\0"


def state(control: bytes) -> int:
    return int.from_bytes(control[16:20], "little")


def timeless(control: bytes) -> bytes:
    """Without its CRC, which comes last, and its times, wherever this version keeps them."""
    words = (control[at : at + 8] for at in range(0, min(len(control), _CONTROL_SIZE), 8))
    now = time.time()
    kept = (word for word in words if abs(int.from_bytes(word, "little") - now) > _DAY)
    fields = b"".join(kept).rstrip(b"\0")
    return fields[: (len(fields) - 1) // 4 * 4]


def parse_lsn(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


def lsn_text(lsn: int) -> str:
    return f"{lsn >> 32:X}/{lsn & 0xFFFF_FFFF:X}"
