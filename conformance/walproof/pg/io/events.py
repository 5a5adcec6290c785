"""Decodes a history into the events of specs/StorageIo.tla. It states facts and knows no rule."""

import bisect
import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from walproof.crash.content import Content
from walproof.crash.history import Create, FailedSync, History, Move, Resize, Step, Sync, Write
from walproof.errors import NoVerdict
from walproof.pg.io import formats, layout, sums
from walproof.pg.io.layout import CONTROL_FILE, FORKS, Layout, Page, lsn_text
from walproof.pg.io.log import Log
from walproof.spill import Spilled
from walproof.traces import values
from walproof.traces.io import ALL_FILES, IO, Fork, IoConstants, IoEvent, PageImage

SECTOR = 512
# TLC's largest number. As a copy's `change`, it says that the page never changes again.
_NEVER, _NO_CHANGE = 2**31 - 1, 2**64
_LSN_FIELDS = ("lsn", "old_lsn", "change", "redo")

_Line = values.Step[IoEvent]


@dataclass(frozen=True)
class Decoded:
    trace: values.Trace
    block_size: int
    has_images: bool
    # The WAL is longer than TLC can count, so the trace has its records' ranks in place of LSNs.
    ranked: bool
    # Written files that are not PostgreSQL's own, and that no format knows.
    unknown_files: set[str] = field(default_factory=set)
    copy_files: set[int] = field(default_factory=set)
    # For a search: each kind of event, after each other, without its numbers.
    situations: set[tuple[object, ...]] = field(default_factory=set)
    # By page: its file, and where it starts in it.
    homes: dict[str, tuple[int, int]] = field(default_factory=dict)


class _Overwrite(NamedTuple):
    step: int
    block: int
    old: bytes


def decode(
    history: History, sizes: Layout, log: Log, decoders: Sequence[formats.Format]
) -> Decoded:
    decoder = _Decoder(history, sizes, log, decoders)
    for number, step in enumerate(history.steps):
        decoder.steps.extend(decoder.lines(number, step))
    decoder.check_all_was_followed()
    return decoder.decoded


class _Decoder:
    def __init__(
        self, history: History, sizes: Layout, log: Log, decoders: Sequence[formats.Format]
    ) -> None:
        self._start = start = history.start
        self._layout, self._log, self._formats = sizes, log, decoders
        self._checkpoint, redo = layout.checkpoint_and_redo(bytes(start.file(CONTROL_FILE)))
        self._ranked = log.end + 2 * sizes.segment_size >= _NEVER
        paths = {*start.paths, *(step.path for step in history.steps)}
        forks = list(filter(None, map(sizes.first_page, paths)))
        self._relations = {page.locator for page in forks}
        self._unlogged = {page.locator for page in forks if FORKS[page.fork] == "init"}
        self._old_relations = {p.locator for p in filter(None, map(sizes.first_page, start.paths))}
        removed = (s.path for s in history.steps if isinstance(s, Move) and not s.new)
        self._dropped = {
            page.locator[:2] for path in removed if (page := sizes.first_page(f"{path}/0"))
        }
        self._contents: dict[int, Content] = {}
        self._last_kind: object = None
        # By page that was truncated away: the LSN that it had in its file.
        self._cut_off: dict[Page, int] = {}
        # By file of pages whose sync will fail, oldest first: what that would undo.
        self._unsynced: defaultdict[int, list[_Overwrite]] = defaultdict(list)
        self._failing = {step.file for step in history.steps if isinstance(step, FailedSync)}
        # The files and folders whose syncs matter, and those among them that hold pages.
        self._followed: set[int] = set()
        self._page_files: set[int] = set()
        self._folders = dict(enumerate(start.paths))
        first = IoEvent(lsn=self._number(log.start), redo=self._number(redo))
        self.steps = Spilled([values.Step(action="Init", state=first)])
        trace = values.Trace(IO, IoConstants(sizes.checksums), self.steps)
        self.decoded = Decoded(trace, sizes.block_size, log.has_images, self._ranked)

    def check_all_was_followed(self) -> None:
        # A recording ends with a checkpoint. If that was not reached, events are missing.
        if self._log.end <= self._checkpoint:
            raise NoVerdict(
                f"the I/O check cannot read the WAL past {lsn_text(self._log.end)}, "
                f"but the last checkpoint is at {lsn_text(self._checkpoint)}"
            )
        if unseen := self._log.first_mention.keys() - self._relations:
            _, database, relation = min(unseen)
            raise NoVerdict(
                f"the WAL changes relation {relation} of database {database}, "
                "whose file is at no path that the I/O check knows"
            )

    def _number(self, lsn: int) -> int:
        """What stands for the LSN in the trace. It keeps its place among the records' ends."""
        if not self._ranked or not lsn:
            return min(lsn, _NEVER)
        ends = self._log.ends
        rank = bisect.bisect_left(ends, lsn) + bisect.bisect_right(ends, lsn) + 1
        # The first checkpoint's record ends where the recording begins.
        rank += (lsn >= self._log.start) + (lsn > self._log.start)
        return _NEVER if lsn == _NO_CHANGE else rank

    def _line(self, action: str, number: int, step: Step, **fields: Any) -> _Line:
        fields |= {key: self._number(fields[key]) for key in _LSN_FIELDS if key in fields}
        event = IoEvent(**{"at": number, "file": step.file, "name": _as_word(step.path), **fields})
        kind = action, event.fork, event.bulk, event.sectors > 1, not event.old_lsn, event.pages
        self.decoded.situations.add((self._last_kind, kind))
        self._last_kind = kind
        return values.Step(action=action, state=event)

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

    def _content(self, file: int) -> Content:
        if file not in self._contents:
            self._contents[file] = self._start.contents.get(file, Content()).copy()
            self._followed.add(file)
        return self._contents[file]

    def _sync(self, number: int, sync: Sync) -> Iterator[_Line]:
        for file in self._unsynced if sync.everything else self._unsynced.keys() & {sync.file}:
            writes = self._unsynced[file]
            durable = {write.block: write.step for write in writes if write.step in sync.covers}
            writes[:] = [write for write in writes if write.step > durable.get(write.block, -1)]
        if sync.everything or sync.file in self._followed:
            yield self._line(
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
                self._content(failed.file).write(block * size, old)
        writes[:] = [write for write in writes if write.block in rewritten]

    def _naming(self, number: int, step: Create | Move) -> Iterator[_Line]:
        old, new = (None, step.name) if isinstance(step, Create) else (step.old, step.new)
        if old and self._folders.get(old[0]) == "pg_wal":
            first = self._layout.segment_start(f"pg_wal/{old[1]}")
            # A segment that was made ready ahead of time may go again unused.
            if first is not None and first < self._log.end:
                yield self._line("RemoveWal", number, step, lsn=first + self._layout.segment_size)
        if new and (self._layout.segment_start(step.path) is not None or self._format(step.path)):
            self._followed |= {step.file, new[0]}
            yield self._line("Name", number, step, folder=new[0], created=isinstance(step, Create))

    def _other_write(self, number: int, write: Write) -> Iterator[_Line]:
        if written := self._log.written[number]:
            self._followed.add(write.file)
            images = frozenset(PageImage(p.word(), self._number(end)) for p, end in written.images)
            # With no record to end in it, a write still holds up those after it.
            yield self._line("WriteWal", number, write, lsn=written.end, images=images)
        elif write.path == CONTROL_FILE:
            control = self._content(write.file)
            control.write(write.offset, write.head, write.zeros)
            self._checkpoint, redo = layout.checkpoint_and_redo(bytes(control))
            yield self._line("WriteControl", number, write, lsn=self._checkpoint, redo=redo)
        elif not self._layout.is_stock(write.path):
            self.decoded.unknown_files.add(write.path)

    def _relation(self, number: int, step: Step, first: Page) -> Iterator[_Line]:
        size = self._layout.block_size
        if isinstance(step, Write):
            self._page_files.add(step.file)
            for index, old, new in _overwritten(self._content(step.file), step, 0, size):
                if step.file in self._failing:
                    self._unsynced[step.file].append(_Overwrite(number, index, old))
                if old != new:
                    page = first._replace(block=first.block + index)
                    self.decoded.homes[page.word()] = step.file, index * size
                    yield self._line(
                        "WritePage", number, step, block=index, **self._page(page, old, new)
                    )
        elif (kept := _new_size(step)) is not None and kept < len(self._content(step.file)):
            content = self._content(step.file)
            for block in range(kept // size, len(content) // size):
                lsn = self._layout.page_lsn(content.read(block * size, 8))
                self._cut_off[first._replace(block=first.block + block)] = lsn
            content.resize(kept)
            writes = self._unsynced[step.file]
            writes[:] = [write for write in writes if write.block < kept // size]
            yield self._line("Cut", number, step, block=kept // size)

    def _page(self, page: Page, old: bytes, new: bytes) -> dict[str, Any]:
        facts = self._identity(page, new)
        lsn, old_lsn = facts["lsn"], self._lsn(page, old)
        starts = range(0, len(new), SECTOR)
        change = self._log.first_change(page, old_lsn, lsn)
        # Redo brings back a page that was cut off later, with changes that were written long ago.
        if change <= self._cut_off.pop(page, 0):
            change = lsn
        return facts | {
            "old_lsn": old_lsn,
            "change": change,
            "sectors": sum(old[at : at + SECTOR] != new[at : at + SECTOR] for at in starts),
            "bulk": (page, lsn) in self._log.new_pages and not any(old),
        }

    def _identity(self, page: Page, content: bytes) -> dict[str, Any]:
        fork = cast(Fork, FORKS[page.fork])
        if fork != "init" and page.locator in self._unlogged:
            fork = "unlogged"
        if page.locator[:2] in self._dropped:
            fork = "dropped"
        return {"page": page.word(), "fork": fork, "lsn": self._lsn(page, content)}

    def _lsn(self, page: Page, content: bytes) -> int:
        """0 if it cannot be that of a record of this page.

        A new relation that is not logged yet may hold copied pages, or GiST's stand-in LSNs.
        """
        lsn, first = self._layout.page_lsn(content), self._log.first_mention.get(page.locator)
        is_new = page.locator not in self._old_relations
        return 0 if is_new and (first is None or lsn < first) else lsn

    def _slots(self, number: int, step: Step, known: formats.Format) -> Iterator[_Line]:
        self.decoded.copy_files.add(step.file)
        content = self._content(step.file)
        if (kept := _new_size(step)) is not None:
            lost = bytes(max(0, len(content) - kept))
            step = Write(step.pid, step.file, step.path, kept, lost)
        if not isinstance(step, Write) or not step.size:
            return
        for slot, before, after in _overwritten(
            content, step, *known.slots(self._layout.block_size)
        ):
            old, new = known.read(before), known.read(after)
            if old or new:
                facts = self._copy(new) if new else {}
                old_page = old.page.word() if old else ""
                yield self._line("WriteCopy", number, step, slot=slot, old_page=old_page, **facts)

    def _copy(self, copy: formats.Copy) -> dict[str, Any]:
        facts = self._identity(copy.page, copy.content)
        stored = int.from_bytes(copy.content[8:10], "little")
        return facts | {
            "change": self._log.change_after(copy.page, facts["lsn"]) or _NO_CHANGE,
            "valid": copy.intact
            and (
                not self._layout.checksums
                or stored == sums.page_checksum(copy.content, copy.page.block)
            ),
        }


@functools.lru_cache(maxsize=1 << 14)
def _as_word(path: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "-", path)[-64:]


def _new_size(step: Step) -> int | None:
    if isinstance(step, Resize):
        return step.size
    return 0 if isinstance(step, Move) and not step.new else None


def _overwritten(
    content: Content, write: Write, start: int, size: int
) -> list[tuple[int, bytes, bytes]]:
    """Makes the write. Gives each unit that it touches: its number, old bytes and new bytes."""

    def unit(index: int) -> bytes:
        return content.read(start + index * size, size).ljust(size, b"\0")

    end = write.offset + write.size
    touched = range(max(0, (write.offset - start) // size), (end - 1 - start) // size + 1)
    before = [unit(index) for index in touched]
    content.write(write.offset, write.head, write.zeros)
    return [(index, old, unit(index)) for index, old in zip(touched, before, strict=True)]
