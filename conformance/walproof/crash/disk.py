"""Plays a history on a disk that follows the fault model of specs/Disk.tla."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from walproof.crash.content import Bytes, Content
from walproof.crash.history import (
    ROOT,
    Create,
    FailedSync,
    History,
    Move,
    Resize,
    Step,
    Sync,
    Write,
)
from walproof.crash.image import Image, Loss
from walproof.crash.names import Names
from walproof.errors import NoVerdict

# Given an unsynced step and its number of sectors, says which of them survive a power loss.
Survival = Callable[[Step, int], Sequence[bool]]
# The same, given the step's number too.
_Fate = Callable[[int, Step, int], Sequence[bool]]

_MOST_UNSYNCED = 10_000


def everything_survives(_step: Step, sectors: int) -> Sequence[bool]:
    return (True,) * sectors


def nothing_survives(_step: Step, sectors: int) -> Sequence[bool]:
    return (False,) * sectors


def _lost(_number: int, _step: Step, sectors: int) -> Sequence[bool]:
    return (False,) * sectors


def as_read(history: History) -> Image:
    """The folder as reads find it after the last step."""
    disk = Disk(history, heeds_syncs=False)
    for point in (*range(0, len(history.steps), _MOST_UNSYNCED), len(history.steps)):
        disk.advance(point)
        disk.sync_everything()
    return disk.crash(everything_survives)


def check_replay(
    history: History, folder: Path, foreign: Callable[[str], object] = lambda _path: False
) -> None:
    """A journal that does not reproduce its folder has missed I/O, and so proves nothing."""
    if paths := [path for path in as_read(history).differences(folder) if not foreign(path)]:
        more = f" and {len(paths) - 3} more" if len(paths) > 3 else ""
        raise NoVerdict(
            "the recorder missed some I/O: replaying its journal does not reproduce "
            f"{', '.join(paths[:3])}{more}"
        )


@dataclass(slots=True)
class _Change:
    """Whole sectors from `offset` on or, with no data, a new size of `offset`."""

    step: int
    offset: int
    data: Bytes | None
    zeros: int = 0
    extends: bool = False
    # An O_SYNC write is durable while older changes to its file are not.
    synced: bool = False
    # After a failed sync the kernel takes it for written, so no later sync covers it.
    given_up: bool = False

    @property
    def size(self) -> int:
        return len(self.data or b"") + self.zeros

    def apply(self, content: Content) -> None:
        if self.data is None:
            content.resize(self.offset)
        else:
            content.write(self.offset, self.data, self.zeros)


class _File:
    def __init__(self, content: Content) -> None:
        self.cached, self.durable = content.copy(), content.copy()
        self.unsynced: list[_Change] = []

    def sync(self, covers: range) -> None:
        for change in reversed(self.unsynced):
            if change.step < covers.start:
                break
            change.synced |= change.step in covers and not change.given_up
        settled = 0
        for change in self.unsynced:
            if not change.synced:
                break
            change.apply(self.durable)
            settled += 1
        del self.unsynced[:settled]

    def give_up(self, covers: range) -> None:
        for change in self.unsynced:
            change.given_up |= change.data is not None and change.step in covers


class Disk:
    def __init__(self, history: History, sector: int = 512, heeds_syncs: bool = True) -> None:
        self._steps, self._heeds_syncs = history.steps, heeds_syncs
        self._sector = sector
        self._point = 0
        self._files = {file: _File(content) for file, content in history.start.contents.items()}
        self._names = Names(history.start.names)

    def advance(self, point: int) -> None:
        """Plays on until `point` steps have been taken."""
        if not self._point <= point <= len(self._steps):
            raise ValueError(f"cannot play from step {self._point} to step {point}")
        for number, step in enumerate(self._steps[self._point : point], self._point):
            self._take(number, step)
        self._point = point

    def sync_everything(self) -> None:
        self._sync(Sync(0, ROOT, "", range(self._point), everything=True))

    def crash(self, survival: Survival) -> Image:
        """What a power loss now leaves. The disk itself is unchanged, and can play on."""
        return self._crash(lambda _number, step, sectors: survival(step, sectors))

    def crash_losing(self, losses: Iterable[Loss]) -> Image:
        """All else survives, but for the size that a wholly lost write would give its file."""
        fates = {loss.step: loss.survived for loss in losses}

        def fate(number: int, _step: Step, sectors: int) -> Sequence[bool]:
            survived = fates.get(number, (True,) * sectors)
            return survived if len(survived) == sectors else (any(survived),)

        return self._crash(fate)

    def _crash(self, fate: _Fate) -> Image:
        names, lost = self._names.after(lambda number: fate(number, self._steps[number], 1)[0])
        children = defaultdict(list)
        for (folder, name), file in names.items():
            if file is not None:
                children[folder].append((name, file))

        image = Image(self._point, [], {}, [Loss(step, (False,)) for step in lost])
        contents: dict[int, Content] = {}
        to_visit = [(ROOT, "")]
        while to_visit:
            folder, prefix = to_visit.pop()
            for name, file in children.pop(folder, []):
                if file in self._files:
                    if file not in contents:
                        contents[file] = self._content(self._files[file], fate, image.losses)
                    image.files[prefix + name] = contents[file]
                else:
                    image.folders.append(prefix + name)
                    to_visit.append((file, f"{prefix}{name}/"))
        image.losses.sort(key=lambda loss: loss.step)
        return image

    def files_in(self, folder: int, durable: bool) -> dict[str, bytes]:
        """What reads find in one folder or, if `durable`, what no power loss can take from it."""
        names, _ = self._names.after(lambda _step: not durable)
        files = {
            name: self._files[file]
            for (parent, name), file in names.items()
            if parent == folder and file in self._files
        }
        if not durable:
            return {name: bytes(file.cached) for name, file in files.items()}
        return {name: bytes(self._content(f, _lost, [])) for name, f in files.items()}

    def _take(self, number: int, step: Step) -> None:
        match step:
            case Write():
                self._write(number, step)
            case Resize():
                self._files[step.file].cached.resize(step.size)
                self._files[step.file].unsynced.append(_Change(number, step.size, None))
            case Create():
                if not step.is_folder:
                    self._files[step.file] = _File(Content())
                self._names.create(number, step.name, step.file)
            case Move():
                pairs = [(step.old, None), (step.new, step.file)]
                self._names.change(number, {name: file for name, file in pairs if name})
            case Sync() if self._heeds_syncs:
                self._sync(step)
            case FailedSync() if self._heeds_syncs and step.file in self._files:
                self._files[step.file].give_up(step.covers)

    def _write(self, number: int, write: Write) -> None:
        file = self._files[write.file]
        end = write.offset + write.size
        extends = end > len(file.cached)
        file.cached.write(write.offset, write.head, write.zeros)
        if write.offset % self._sector or end % self._sector:
            # A sector reaches the disk whole, with whatever else the cache holds in it.
            start = write.offset - write.offset % self._sector
            whole = file.cached.read(start, end + -end % self._sector - start)
            file.unsynced.append(_Change(number, start, whole, 0, extends))
        else:
            file.unsynced.append(_Change(number, write.offset, write.head, write.zeros, extends))

    def _sync(self, sync: Sync) -> None:
        for file in self._files if sync.everything else [sync.file]:
            if file in self._files:
                self._files[file].sync(sync.covers)
        self._names.sync(sync)

    def _content(self, file: _File, fate: _Fate, losses: list[Loss]) -> Content:
        content = file.durable.copy()
        for change in file.unsynced:
            step = self._steps[change.step]
            starts = range(0, change.size or 1, self._sector)
            survived = () if change.synced else fate(change.step, step, len(starts))
            if all(survived):
                change.apply(content)
                continue
            losses.append(Loss(change.step, tuple(survived)))
            if change.data is None:
                continue
            end = change.offset + change.size
            # A file's new size can reach the disk without its data, which then reads as zeros.
            grown = Resize(step.pid, step.file, step.path, end)
            if change.extends and end > len(content) and fate(change.step, grown, 1)[0]:
                content.resize(end)
            if any(survived):
                self._tear(content, change, survived)
        return content

    def _tear(self, content: Content, change: _Change, survived: Sequence[bool]) -> None:
        new = bytes(change.data or b"") + bytes(change.zeros)
        torn = bytearray(content.read(change.offset, len(new)))
        for start in itertools.compress(range(0, len(new), self._sector), survived):
            torn.extend(bytes(max(0, start - len(torn))))
            torn[start : start + self._sector] = new[start : start + self._sector]
        content.write(change.offset, bytes(torn))
