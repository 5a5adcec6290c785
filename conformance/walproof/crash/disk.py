"""Plays a history on a disk that follows the fault model of specs/Disk.tla."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from walproof.crash.history import (
    ROOT,
    Create,
    FailedSync,
    History,
    Move,
    Name,
    Resize,
    Step,
    Sync,
    Write,
)
from walproof.crash.image import Image, Loss, read
from walproof.errors import NoVerdict

# Given an unsynced step and its number of sectors, says which of them survive a power loss.
Survival = Callable[[Step, int], Sequence[bool]]


def everything_survives(_step: Step, sectors: int) -> Sequence[bool]:
    return (True,) * sectors


def nothing_survives(_step: Step, sectors: int) -> Sequence[bool]:
    return (False,) * sectors


def check_replay(history: History, folder: Path) -> None:
    """A journal that does not reproduce its folder has missed I/O, and so proves nothing."""
    disk = Disk(history.without_syncs())
    disk.advance(len(history.steps))
    if paths := disk.crash(everything_survives).differences(read(folder)):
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
    data: bytes | memoryview | None
    # An O_SYNC write is durable while older changes to its file are not.
    synced: bool = False


@dataclass(slots=True)
class _Naming:
    """What one step makes some names refer to. It happens whole or not at all."""

    step: int
    names: dict[Name, int | None]


class _File:
    def __init__(self, content: bytes = b"") -> None:
        self.cached = bytearray(content)
        self.durable = bytearray(content)
        self.unsynced: list[_Change] = []

    def sync(self, covers: range) -> None:
        for change in reversed(self.unsynced):
            if change.step < covers.start:
                break
            change.synced |= change.step in covers
        settled = 0
        for change in self.unsynced:
            if not change.synced:
                break
            _put(self.durable, change.offset, change.data)
            settled += 1
        del self.unsynced[:settled]

    def drop(self, covers: range) -> list[Loss]:
        dropped = {c.step for c in self.unsynced if c.data and not c.synced and c.step in covers}
        self.unsynced = [change for change in self.unsynced if change.step not in dropped]
        return [Loss(step, (False,)) for step in dropped]


class Disk:
    def __init__(self, history: History, sector: int = 512) -> None:
        self._steps = history.steps
        self._sector = sector
        self._point = 0
        self._files = {file: _File(content) for file, content in history.start.contents.items()}
        self._durable_names: dict[Name, int | None] = dict(history.start.names)
        self._unsynced_names: list[_Naming] = []
        self._dropped: list[Loss] = []

    def advance(self, point: int) -> None:
        """Plays on until `point` steps have been taken."""
        if not self._point <= point <= len(self._steps):
            raise ValueError(f"cannot play from step {self._point} to step {point}")
        for number in range(self._point, point):
            self._take(number, self._steps[number])
        self._point = point

    def sync_everything(self) -> None:
        self._sync(Sync(0, ROOT, "", range(self._point), everything=True))

    def crash(self, survival: Survival) -> Image:
        """What a power loss now leaves. The disk itself is unchanged, and can play on."""
        kept, lost = self._split_names(lambda naming: survival(self._steps[naming.step], 1)[0])
        names = dict(self._durable_names)
        for naming in kept:
            names.update(naming.names)
        children = defaultdict(list)
        for (folder, name), file in names.items():
            if file is not None:
                children[folder].append((name, file))

        image = Image(self._point, [], {}, [Loss(naming.step, (False,)) for naming in lost])
        contents: dict[int, bytes] = {}
        to_visit = [(ROOT, "")]
        while to_visit:
            folder, prefix = to_visit.pop()
            for name, file in children.pop(folder, []):
                if file in self._files:
                    if file not in contents:
                        contents[file] = self._content(self._files[file], survival, image.losses)
                    image.files[prefix + name] = contents[file]
                else:
                    image.folders.append(prefix + name)
                    to_visit.append((file, f"{prefix}{name}/"))
        image.losses.extend(self._dropped)
        image.losses.sort(key=lambda loss: loss.step)
        return image

    def files_in(self, folder: int, durable: bool) -> dict[str, bytes | bytearray]:
        """What reads find in one folder or, if `durable`, what no power loss can take from it."""
        names = dict(self._durable_names)
        for naming in () if durable else self._unsynced_names:
            names.update(naming.names)
        files = {
            name: self._files[file]
            for (parent, name), file in names.items()
            if parent == folder and file in self._files
        }
        if not durable:
            return {name: file.cached for name, file in files.items()}
        return {
            name: self._content(file, nothing_survives, []) if file.unsynced else file.durable
            for name, file in files.items()
        }

    def _take(self, number: int, step: Step) -> None:
        match step:
            case Write():
                self._write(number, step)
            case Resize():
                _put(self._files[step.file].cached, step.size, None)
                self._files[step.file].unsynced.append(_Change(number, step.size, None))
            case Create():
                if not step.is_folder:
                    self._files[step.file] = _File()
                self._unsynced_names.append(_Naming(number, {step.name: step.file}))
            case Move():
                pairs = [(step.old, None), (step.new, step.file)]
                names = {name: file for name, file in pairs if name}
                self._unsynced_names.append(_Naming(number, names))
            case Sync():
                self._sync(step)
            case FailedSync() if step.file in self._files:
                self._dropped += self._files[step.file].drop(step.covers)

    def _write(self, number: int, write: Write) -> None:
        file = self._files[write.file]
        _put(file.cached, write.offset, write.data)
        # A sector reaches the disk whole, with whatever else the cache holds in it.
        start = write.offset - write.offset % self._sector
        end = write.offset + len(write.data)
        end += -end % self._sector
        data = write.data if end - start == len(write.data) else bytes(file.cached[start:end])
        file.unsynced.append(_Change(number, start, data))

    def _sync(self, sync: Sync) -> None:
        for file in self._files if sync.everything else self._files.keys() & {sync.file}:
            self._files[file].sync(sync.covers)

        def covered(naming: _Naming) -> bool:
            step = self._steps[naming.step]
            return naming.step < sync.covers.stop and (
                sync.everything
                or any(folder == sync.file for folder, _ in naming.names)
                or (isinstance(step, Create) and step.file == sync.file)
            )

        durable, self._unsynced_names = self._split_names(covered)
        for naming in durable:
            self._durable_names.update(naming.names)

    def _split_names(
        self, chosen: Callable[[_Naming], bool]
    ) -> tuple[list[_Naming], list[_Naming]]:
        """The chosen namings with the earlier ones that they build on, and the rest."""
        taken, rest = [], []
        touched: set[Name] = set()
        for naming in reversed(self._unsynced_names):
            if chosen(naming) or not touched.isdisjoint(naming.names):
                touched.update(naming.names)
                taken.append(naming)
            else:
                rest.append(naming)
        return taken[::-1], rest[::-1]

    def _content(self, file: _File, survival: Survival, losses: list[Loss]) -> bytes:
        content = bytearray(file.durable) if file.unsynced else file.durable
        for change in file.unsynced:
            starts = range(0, len(change.data) if change.data else 1, self._sector)
            survived = () if change.synced else survival(self._steps[change.step], len(starts))
            if all(survived):
                _put(content, change.offset, change.data)
                continue
            losses.append(Loss(change.step, tuple(survived)))
            for start, survives in zip(starts, survived, strict=True):
                if survives and change.data:
                    _put(content, change.offset + start, change.data[start : start + self._sector])
        return bytes(content)


def _put(content: bytearray, offset: int, data: bytes | memoryview | None) -> None:
    """Writes at `offset` or, with no data, makes it the size. Gaps read as zeros."""
    if offset > len(content):
        content.extend(bytes(offset - len(content)))
    if data is None:
        del content[offset:]
    else:
        content[offset : offset + len(data)] = data
