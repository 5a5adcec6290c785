"""Splits a trace of many pages into traces of a few, since TLC's time for a step grows with them.

Each rule of StorageIo concerns one page at a time, or none. So a page breaks the same rules in a
trace that has only its own events, with those of the WAL, the control file and the folders.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from walproof.traces.io import ALL_FILES, IoEvent, PageImage
from walproof.traces.values import Step

PAGES_IN_A_PART = 150

# A step, with its index in the whole trace.
Line = tuple[int, Step[IoEvent]]


class Part(NamedTuple):
    # Whose breaches count in it. The empty name stands for the rules that concern no page.
    pages: set[str]
    lines: list[Line]


def parts(steps: Sequence[Step[IoEvent]]) -> Iterator[Part]:
    # In the order of their first writes, so that most parts are busy for only a short time.
    written = dict.fromkeys(step.state.page for step in steps if step.state.page)
    part_of = {page: number // PAGES_IN_A_PART for number, page in enumerate(written)}
    own: defaultdict[int, list[Line]] = defaultdict(list)
    images: defaultdict[int, defaultdict[int, list[PageImage]]] = defaultdict(
        lambda: defaultdict(list)
    )
    by_file: defaultdict[int, set[int]] = defaultdict(set)
    shared: list[Line] = []
    for line, step in enumerate(steps):
        event = step.state
        if step.action in ("WritePage", "WriteCopy"):
            concerned = {part_of[page] for page in (event.page, event.old_page) if page in part_of}
            if step.action == "WritePage":
                by_file[event.file] |= concerned
        elif step.action == "Cut" or (event.pages and event.file != ALL_FILES):
            concerned = by_file[event.file]
        else:
            concerned = set()
            for image in event.images:
                if image.page in part_of:
                    images[part_of[image.page]][line].append(image)
            bare = Step(action=step.action, state=replace(event, images=frozenset()))
            shared.append((line, bare if event.images else step))
        for part in concerned:
            own[part].append((line, step))
    pages = list(written)
    for part in range(max(1, -(-len(pages) // PAGES_IN_A_PART))):
        counted = {*pages[part * PAGES_IN_A_PART :][:PAGES_IN_A_PART], *[""] * (part == 0)}
        lines = heapq.merge(shared, own[part], key=lambda each: each[0])
        yield Part(counted, list(_with_wal_joined(lines, images[part])))


def _with_wal_joined(lines: Iterator[Line], images: dict[int, list[PageImage]]) -> Iterator[Line]:
    """With nothing else between them, writes of one segment that one sync covers are as one."""
    # The writes and syncs of one segment, and how many of them the last such sync covers.
    run: list[Line] = []
    covered = latest = 0
    for line in lines:
        step, event = line[1], line[1].state
        is_write = step.action == "WriteWal"
        if run and not (event.file == run[0][1].state.file and (is_write or step.action == "Sync")):
            yield from _joined(run, covered, images)
            run, covered = [], 0
        if is_write:
            run.append(line)
            latest = event.at
        elif run:
            run.append(line)
            if event.first == 0 and event.last >= latest:
                covered = len(run)
            latest = max(latest, event.last)
        else:
            yield line
    yield from _joined(run, covered, images)


def _joined(run: list[Line], covered: int, images: dict[int, list[PageImage]]) -> Iterator[Line]:
    def as_one(writes: list[Line]) -> Line:
        line, step = writes[-1]
        own = frozenset(image for at, _ in writes if at in images for image in images[at])
        return line, Step(
            action=step.action, state=replace(step.state, images=own)
        ) if own else step

    if covered:
        yield as_one([line for line in run[:covered] if line[1].action == "WriteWal"])
        yield run[covered - 1]
    for line in run[covered:]:
        yield as_one([line])
