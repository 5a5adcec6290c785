"""Decodes a history into the events of specs/StorageIo.tla. It states facts and knows no rule."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from walproof.crash.history import Create, FailedSync, History, Move, Resize, Step, Sync, Write
from walproof.errors import NoVerdict
from walproof.pg.io import formats, layout, sums
from walproof.pg.io.layout import CONTROL_FILE, FORKS, Page
from walproof.pg.io.log import Log
from walproof.traces import values
from walproof.traces.io import ALL_FILES, IO, Fork, IoConstants, IoEvent, PageImage

SECTOR = 512
# TLC's largest number. As a copy's `change`, it says that the page never changes again.
_NEVER = 2**31 - 1

_Line = values.Step[IoEvent]


@dataclass(frozen=True)
class Decoded:
    trace: values.Trace
    block_size: int
    has_images: bool
    # Written files that are not PostgreSQL's own, and that no format knows.
    unknown_files: set[str] = field(default_factory=set)
    copy_files: set[int] = field(default_factory=set)
    # By page: its file, and where it starts in it.
    homes: dict[str, tuple[int, int]] = field(default_factory=dict)


class _Overwrite(NamedTuple):
    step: int
    block: int
    old: bytes


def decode(history: History) -> Decoded:
    decoder = _Decoder(history)
    for number, step in enumerate(history.steps):
        decoder.decoded.trace.steps.extend(decoder.lines(number, step))
    decoder.check_wal_was_followed()
    return decoder.decoded


def _line(action: str, number: int, step: Step, **fields: Any) -> _Line:
    name = re.sub(r"[^A-Za-z0-9_]", "-", step.path)[-64:]
    event = IoEvent(**{"at": number, "file": step.file, "name": name, **fields})
    return values.Step(action=action, state=event)


class _Decoder:
    def __init__(self, history: History) -> None:
        self._start = start = history.start
        by_path = {start.paths[file]: content for file, content in start.contents.items()}
        segment = next(content for path, content in by_path.items() if path.startswith("pg_wal/0"))
        self._layout = layout.read(by_path[CONTROL_FILE], len(segment))
        self._checkpoint, redo = layout.checkpoint_and_redo(by_path[CONTROL_FILE])
        self._log = Log(history, self._layout, self._checkpoint)
        if self._log.end + 2 * len(segment) >= _NEVER:
            raise NoVerdict("the WAL is past 2 GB, which is more than TLC can count")
        self._wal_end = self._log.start
        self._formats = formats.known()
        paths = {*start.paths, *(step.path for step in history.steps)}
        forks = filter(None, map(self._layout.first_page, paths))
        self._unlogged = {page[:2] for page in forks if FORKS[page.fork] == "init"}
        old = filter(None, map(self._layout.first_page, start.paths))
        self._old_relations = {page[:2] for page in old}
        self._removed = {s.path for s in history.steps if isinstance(s, Move) and not s.new}
        self._contents: dict[int, bytearray] = {}
        # By file of pages, oldest first: what a failed sync would undo.
        self._unsynced: defaultdict[int, list[_Overwrite]] = defaultdict(list)
        # The files and folders whose syncs matter, and those among them that hold pages.
        self._followed: set[int] = set()
        self._page_files: set[int] = set()
        self._folders = dict(enumerate(start.paths))
        init = values.Step(action="Init", state=IoEvent(lsn=self._log.start, redo=redo))
        trace = values.Trace(IO, IoConstants(self._layout.checksums), [init])
        self.decoded = Decoded(trace, self._layout.block_size, self._log.has_images)

    def check_wal_was_followed(self) -> None:
        """A recording ends with a checkpoint. If that was not reached, events are missing."""
        if self._log.end <= self._checkpoint:
            raise NoVerdict(
                f"the I/O check cannot read the WAL past 0/{self._log.end:X}, "
                f"but the last checkpoint is at 0/{self._checkpoint:X}"
            )

    def lines(self, number: int, step: Step) -> Iterator[_Line]:
        if isinstance(step, Sync):
            yield from self._sync(number, step)
            return
        if isinstance(step, FailedSync):
            self._undo(step)
            return
        if isinstance(step, Create | Move):
            yield from self._naming(number, step)
        if first := self._layout.first_page(step.path):
            yield from self._relation(number, step, first)
        elif known := self._format(step.path):
            yield from self._slots(number, step, known)
        elif isinstance(step, Write):
            yield from self._other_write(number, step)

    def _format(self, path: str) -> formats.Format | None:
        return next((known for known in self._formats if known.PATH.fullmatch(path)), None)

    def _content(self, file: int) -> bytearray:
        if file not in self._contents:
            self._contents[file] = bytearray(self._start.contents.get(file, b""))
            self._followed.add(file)
        return self._contents[file]

    def _sync(self, number: int, sync: Sync) -> Iterator[_Line]:
        for file in self._unsynced if sync.everything else self._unsynced.keys() & {sync.file}:
            writes = self._unsynced[file]
            durable = {write.block: write.step for write in writes if write.step in sync.covers}
            writes[:] = [write for write in writes if write.step > durable.get(write.block, -1)]
        if sync.everything or sync.file in self._followed:
            yield _line(
                "Sync",
                number,
                sync,
                file=ALL_FILES if sync.everything else sync.file,
                first=sync.covers.start,
                last=sync.covers.stop - 1,
                pages=sync.everything or sync.file in self._page_files,
            )

    def _undo(self, failed: FailedSync) -> None:
        """The disk keeps the old pages, so the next write of each adds the dropped changes anew."""
        size, writes = self._layout.block_size, self._unsynced[failed.file]
        rewritten = {write.block for write in writes if write.step not in failed.covers}
        for _, block, old in reversed(writes):
            if block not in rewritten:
                self._content(failed.file)[block * size : (block + 1) * size] = old
        writes[:] = [write for write in writes if write.block in rewritten]

    def _naming(self, number: int, step: Create | Move) -> Iterator[_Line]:
        old, new = (None, step.name) if isinstance(step, Create) else (step.old, step.new)
        if old and self._folders.get(old[0]) == "pg_wal":
            first = self._layout.segment_start(f"pg_wal/{old[1]}")
            # A segment that was made ready ahead of time may go again unused.
            if first is not None and first < self._log.end:
                yield _line("RemoveWal", number, step, lsn=first + self._layout.segment_size)
        if new and (self._layout.segment_start(step.path) is not None or self._format(step.path)):
            self._followed |= {step.file, new[0]}
            yield _line("Name", number, step, folder=new[0], created=isinstance(step, Create))

    def _other_write(self, number: int, write: Write) -> Iterator[_Line]:
        if number in self._log.written:
            self._followed.add(write.file)
            records = self._log.written[number]
            images = frozenset(
                PageImage(block.page.word(), record.end)
                for record in records
                for block in record.blocks
                if (block.image or block.init) and self._is_reached(block.page, record.end)
            )
            # With no record to end in it, a write still holds up those after it.
            self._wal_end = records[-1].end if records else self._wal_end
            yield _line("WriteWal", number, write, lsn=self._wal_end, images=images)
        elif write.path == CONTROL_FILE:
            _put(control := self._content(write.file), write)
            self._checkpoint, redo = layout.checkpoint_and_redo(bytes(control))
            yield _line("WriteControl", number, write, lsn=self._checkpoint, redo=redo)
        elif not self._layout.is_stock(write.path):
            self.decoded.unknown_files.add(write.path)

    def _is_reached(self, page: Page, lsn: int) -> bool:
        """Redo stops at a page that fails its checksum, and so never gets to a later image."""
        return not (self._layout.checksums and self._log.is_read_first(page, lsn))

    def _relation(self, number: int, step: Step, first: Page) -> Iterator[_Line]:
        size = self._layout.block_size
        if isinstance(step, Write):
            self._page_files.add(step.file)
            for index, old, new in _overwritten(self._content(step.file), step, 0, size):
                self._unsynced[step.file].append(_Overwrite(number, index, old))
                if old != new:
                    page = first._replace(block=first.block + index)
                    self.decoded.homes[page.word()] = step.file, index * size
                    yield _line(
                        "WritePage", number, step, block=index, **self._page(page, old, new)
                    )
        elif (kept := _new_size(step)) is not None and kept < len(self._content(step.file)):
            del self._content(step.file)[kept:]
            writes = self._unsynced[step.file]
            writes[:] = [write for write in writes if write.block < kept // size]
            yield _line("Cut", number, step, block=kept // size)

    def _page(self, page: Page, old: bytes, new: bytes) -> dict[str, Any]:
        facts = self._identity(page, new)
        lsn, old_lsn = facts["lsn"], self._lsn(page, old)
        starts = range(0, len(new), SECTOR)
        return facts | {
            "old_lsn": old_lsn,
            "change": self._log.first_change(page, old_lsn, lsn),
            "sectors": sum(old[at : at + SECTOR] != new[at : at + SECTOR] for at in starts),
            "bulk": (page, lsn) in self._log.new_pages and not any(old),
        }

    def _identity(self, page: Page, content: bytes) -> dict[str, Any]:
        fork = cast(Fork, FORKS[page.fork])
        if fork != "init" and page[:2] in self._unlogged:
            fork = "unlogged"
        if f"base/{page.database}" in self._removed:
            fork = "dropped"
        return {"page": page.word(), "fork": fork, "lsn": self._lsn(page, content)}

    def _lsn(self, page: Page, content: bytes) -> int:
        """0 if it cannot be that of a record of this page.

        A new relation that is not logged yet may hold copied pages, or GiST's stand-in LSNs.
        """
        lsn = min(self._layout.page_lsn(content), _NEVER)
        is_new = page[:2] not in self._old_relations
        return 0 if is_new and lsn < self._log.first_mention.get(page[:2], _NEVER) else lsn

    def _slots(self, number: int, step: Step, known: formats.Format) -> Iterator[_Line]:
        self.decoded.copy_files.add(step.file)
        content = self._content(step.file)
        if (kept := _new_size(step)) is not None:
            lost = bytes(max(0, len(content) - kept))
            step = Write(step.pid, step.file, step.path, kept, lost)
        if not isinstance(step, Write) or not step.data:
            return
        for slot, before, after in _overwritten(
            content, step, *known.slots(self._layout.block_size)
        ):
            old, new = known.read(before), known.read(after)
            if old or new:
                facts = self._copy(new) if new else {}
                old_page = old.page.word() if old else ""
                yield _line("WriteCopy", number, step, slot=slot, old_page=old_page, **facts)

    def _copy(self, copy: formats.Copy) -> dict[str, Any]:
        facts = self._identity(copy.page, copy.content)
        stored = int.from_bytes(copy.content[8:10], "little")
        return facts | {
            "change": self._log.change_after(copy.page, facts["lsn"]) or _NEVER,
            "valid": copy.intact
            and (
                not self._layout.checksums
                or stored == sums.page_checksum(copy.content, copy.page.block)
            ),
        }


def _new_size(step: Step) -> int | None:
    if isinstance(step, Resize):
        return step.size
    return 0 if isinstance(step, Move) and not step.new else None


def _put(content: bytearray, write: Write) -> None:
    content.extend(bytes(max(0, write.offset - len(content))))
    content[write.offset : write.offset + len(write.data)] = write.data


def _overwritten(
    content: bytearray, write: Write, start: int, size: int
) -> list[tuple[int, bytes, bytes]]:
    """Makes the write. Gives each unit that it touches: its number, old bytes and new bytes."""

    def unit(index: int) -> bytes:
        return bytes(content[start + index * size : start + (index + 1) * size]).ljust(size, b"\0")

    end = write.offset + len(write.data)
    touched = range(max(0, (write.offset - start) // size), (end - 1 - start) // size + 1)
    before = [unit(index) for index in touched]
    _put(content, write)
    return [(index, old, unit(index)) for index, old in zip(touched, before, strict=True)]
