"""A journal as numbered steps on known files.

The kernel reuses inode numbers, so each file gets a number of its own here. Paths are relative to
the recorded folder, are those that the file had at the time, and serve only to describe a step.
"""

import bisect
import os
from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from walproof.crash import journal
from walproof.crash.content import Bytes, Content
from walproof.crash.journal import Kind, Record
from walproof.errors import NoVerdict
from walproof.spill import Spilled

ROOT = 0

# A folder and a name in it.
Name = tuple[int, str]


class Step(msgspec.Struct, frozen=True, gc=False):
    pid: int
    file: int
    path: str


class Write(Step, frozen=True):
    offset: int
    # What is written: these bytes, and then that many zeros.
    head: Bytes
    zeros: int = 0

    @property
    def size(self) -> int:
        return len(self.head) + self.zeros

    @property
    def data(self) -> Bytes:
        return bytes(self.head) + bytes(self.zeros) if self.zeros else self.head


class Resize(Step, frozen=True):
    size: int


class Create(Step, frozen=True):
    name: Name
    is_folder: bool


class Move(Step, frozen=True):
    """A rename. A link has no old name, and an unlink no new one."""

    old: Name | None
    new: Name | None


class Sync(Step, frozen=True):
    """A sync returns. It covers the steps in `covers`, on its file or on `everything`."""

    covers: range
    everything: bool = False


class FailedSync(Step, frozen=True):
    """A sync fails, and the kernel gives up the file's writes in `covers`. Its cache keeps them."""

    covers: range


@dataclass(frozen=True)
class Snapshot:
    """A folder before its recording. Files and folders are numbered by their place in `paths`."""

    paths: list[str]
    inodes: dict[int, int]
    names: dict[Name, int]
    contents: dict[int, Content]

    def file(self, path: str) -> Content:
        return self.contents[self.paths.index(path)]


@dataclass(frozen=True)
class History:
    start: Snapshot
    steps: Sequence[Step]
    places: Sequence[int]
    # Who took a step, as the recorder describes it. Empty if it was not asked to.
    callers: Callable[[int], str] = lambda _step: ""

    def steps_before(self, place: int) -> int:
        """How many steps had begun to be journalled when `journal.now` returned `place`."""
        return bisect.bisect_left(self.places, place)

    def until(self, point: int) -> "History":
        return replace(self, steps=self.steps[:point], places=self.places[:point])


def snapshot(folder: Path, known: Mapping[str, Content] | None = None) -> Snapshot:
    """Files whose content is `known`, by path, are not read."""
    taken = Snapshot(["."], {folder.stat().st_ino: ROOT}, {}, {})
    for path in sorted(folder.rglob("*")):
        if path.is_symlink():
            raise NoVerdict(f"the recorder cannot follow the symbolic link {path}")
        file = taken.inodes.setdefault(path.stat().st_ino, len(taken.paths))
        taken.paths.append(str(path.relative_to(folder)))
        taken.names[taken.inodes[path.parent.stat().st_ino], path.name] = file
        if path.is_file():
            content = (known or {}).get(taken.paths[-1])
            taken.contents[file] = Content.of_file(path) if content is None else content
    return taken


def load(start: Snapshot, journal_file: Path) -> History:
    content, places, resolver = journal.mapped(journal_file), array("Q"), _Resolver(start)

    # What a write wrote stays in the journal.
    def pack(_number: int, step: Step) -> Any:
        if isinstance(step, Write):
            return step.pid, step.file, step.path, step.offset, len(step.head), step.zeros
        return step

    def unpack(number: int, packed: Any) -> Step:
        if isinstance(packed, Step):
            return packed
        pid, file, path, offset, length, zeros = packed
        return Write(
            pid, file, path, offset, journal.payload(content, places[number], length), zeros
        )

    steps = Spilled(pack=pack, unpack=unpack)
    # By process, and by step: where the journal says who it was.
    latest, described = dict[int, int](), array("Q")
    for record in journal.records(content):
        if record.kind is Kind.CALLERS:
            latest[record.pid] = record.place
            continue
        try:
            step = resolver.resolve(record, len(steps))
        except KeyError as error:
            raise NoVerdict(
                f"the recorder missed some I/O: the {record.kind.name} at byte {record.place} "
                "of its journal concerns a file that it did not see appear"
            ) from error
        if step:
            steps.append(step)
            places.append(record.place)
            described.append(latest.get(record.pid, 0))
    if not steps:
        raise NoVerdict(
            "the recorder saw no I/O. LD_PRELOAD has no effect on a static or setuid program, "
            "or from a temporary folder that is mounted noexec"
        )

    def callers(step: int) -> str:
        place = described[step]
        return os.fsdecode(bytes(next(journal.records(content, place)).payload)) if place else ""

    return History(start, steps, places, callers)


class _Resolver:
    def __init__(self, start: Snapshot) -> None:
        self._paths = list(start.paths)
        self._inodes = dict(start.inodes)
        self._names = dict(start.names)
        # By place in the journal: the file and the steps that a later SYNC_END would cover.
        self._awaiting_sync: dict[int, tuple[int | None, range]] = {}
        # By process. An O_SYNC write and its SYNC_END are journalled under one lock.
        self._last_writes: dict[int, tuple[int | None, range]] = {}

    def resolve(self, record: Record, number: int) -> Step | None:
        match record.kind:
            case Kind.WRITE:
                file = self._inodes[record.file]
                self._last_writes[record.pid] = file, range(number, number + 1)
                path = self._paths[file]
                return Write(record.pid, file, path, record.offset, record.payload, record.folder)
            case Kind.RESIZE:
                file = self._inodes[record.file]
                return Resize(record.pid, file, self._paths[file], record.offset)
            case Kind.SYNC_BEGIN:
                synced = self._inodes[record.file] if record.file else None
                self._awaiting_sync[record.place] = synced, range(number)
                return None
            case Kind.SYNC_END | Kind.SYNC_FAILED:
                begun = self._awaiting_sync.pop(record.offset, None)
                synced, covers = begun or self._last_writes[record.pid]
                file = ROOT if synced is None else synced
                if record.kind is Kind.SYNC_FAILED:
                    return FailedSync(record.pid, file, self._paths[file], covers)
                return Sync(record.pid, file, self._paths[file], covers, synced is None)
            case Kind.UNSEEN:
                what = bytes(record.payload).decode()
                raise NoVerdict(f"the program uses {what}, which the recorder cannot follow")
            case _:
                return self._resolve_names(record)

    def _resolve_names(self, record: Record) -> Step:
        first, _, second = os.fsdecode(bytes(record.payload)).partition("\0")
        name = self._inodes[record.folder], first
        if record.kind is Kind.REMOVE:
            file = self._names.pop(name)
            return Move(record.pid, file, self._path(name), name, None)
        if record.kind is Kind.RENAME:
            new = self._inodes[record.file], second
            file = self._names[new] = self._names.pop(name)
            self._paths[file] = self._path(new)
            return Move(record.pid, file, self._path(new), name, new)
        if record.kind is Kind.LINK:
            file = self._names[name] = self._inodes[record.file]
            self._paths[file] = self._path(name)
            return Move(record.pid, file, self._path(name), None, name)
        file = self._names[name] = self._inodes[record.file] = len(self._paths)
        self._paths.append(self._path(name))
        return Create(record.pid, file, self._path(name), name, record.kind is Kind.MKDIR)

    def _path(self, name: Name) -> str:
        return name[1] if name[0] == ROOT else f"{self._paths[name[0]]}/{name[1]}"
