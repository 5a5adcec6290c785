"""Reads the recorder's journal. recorder/recorder.h defines the format."""

import contextlib
import fcntl
import mmap
import os
import struct
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from enum import IntEnum
from pathlib import Path
from typing import Literal

import msgspec

from walproof.errors import NoVerdict

VERSION = 4
_HEADER = f"walproof journal {VERSION}\n".encode()
# Of struct header.
_HAS_REQUESTS, _HEADER_SIZE = 32, 256
_LARGE = 64 << 20
_RECORD = struct.Struct("=IIQQQQ")


class Kind(IntEnum):
    WRITE = 1
    RESIZE = 2
    CREATE = 3
    MKDIR = 4
    LINK = 5
    REMOVE = 6
    RENAME = 7
    SYNC_BEGIN = 8
    SYNC_END = 9
    UNSEEN = 10
    SYNC_FAILED = 11
    CALLERS = 12


class Record(msgspec.Struct, frozen=True, gc=False):
    place: int
    kind: Kind
    pid: int
    file: int
    # For a write, how many zeros follow the payload.
    folder: int
    offset: int
    payload: memoryview


def create(journal: Path) -> None:
    journal.write_bytes(_HEADER.ljust(_HEADER_SIZE, b"\0"))


def now(journal: Path) -> int:
    """A place in the journal that follows every recorded call that has returned."""
    return journal.stat().st_size


def fail_next_sync(journal: Path, file: Path) -> Path:
    """Leaves a request for the recorder, which removes it on failing the file's next sync."""
    request = journal.with_name(f"{journal.name}.fail-{file.stat().st_ino}")
    request.touch()
    _announce_requests(journal)
    return request


def holding(
    journal: Path, calls: Literal["writes", "syncs"], prefix: str
) -> contextlib.AbstractContextManager[Callable[[], int]]:
    """Those calls wait, on files whose paths have the prefix. Yields a count of the calls held."""
    return _requesting(journal, f"hold-{calls}", prefix)


def out_of_space(
    journal: Path, prefix: str
) -> contextlib.AbstractContextManager[Callable[[], int]]:
    """Files whose paths have the prefix cannot grow. Yields a count of the calls that failed."""
    return _requesting(journal, "full", prefix)


@contextlib.contextmanager
def _requesting(journal: Path, name: str, prefix: str) -> Iterator[Callable[[], int]]:
    request = journal.with_name(f"{journal.name}.{name}")
    draft, content = request.with_suffix(".draft"), prefix.encode() + b"\0"
    with draft.open("wb", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(content)
        # The recorded program may be another user's.
        draft.chmod(0o666)
        draft.rename(request)
        _announce_requests(journal)
        try:
            yield lambda: os.fstat(file.fileno()).st_size - len(content)
        finally:
            request.unlink()
            fcntl.flock(file, fcntl.LOCK_UN)


def _announce_requests(journal: Path) -> None:
    with journal.open("r+b") as file:
        os.pwrite(file.fileno(), b"\1", _HAS_REQUESTS)


def mapped(journal: Path) -> memoryview:
    with journal.open("rb") as file:
        if file.read(len(_HEADER)) != _HEADER:
            raise NoVerdict(f"{journal} is not an I/O journal of version {VERSION}")
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if len(content) > _LARGE:
        threading.Thread(target=_keep_unmapping, args=[weakref.ref(content)], daemon=True).start()
    return memoryview(content)


def payload(content: memoryview, place: int, length: int) -> memoryview:
    return content[place + _RECORD.size : place + _RECORD.size + length]


def records(content: memoryview, place: int = _HEADER_SIZE) -> Iterator[Record]:
    while place < len(content):
        start = place + _RECORD.size
        try:
            number, pid, inode, folder, offset, length = _RECORD.unpack_from(content, place)
            kind = Kind(number)
        except (struct.error, ValueError) as error:
            raise NoVerdict(f"the I/O journal is damaged at byte {place}") from error
        if start + length > len(content):
            raise NoVerdict(f"the I/O journal ends inside its record at byte {place}")
        yield Record(place, kind, pid, inode, folder, offset, content[start : start + length])
        place = start + length


def _keep_unmapping(reference: "weakref.ref[mmap.mmap]") -> None:
    """Steps and images point into the journal, whose pages would all come to count as ours."""
    while (content := reference()) is not None:
        content.madvise(mmap.MADV_DONTNEED)
        del content
        time.sleep(0.25)
