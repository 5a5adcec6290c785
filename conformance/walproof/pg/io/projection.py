"""Splits a trace of many pages into traces of a few, since TLC's time for a step grows with them.

Each rule of StorageIo concerns one page at a time, or none. So a page breaks the same rules in a
trace that has only its own events, with those of the WAL, the control file and the folders.
"""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, MutableSequence, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from walproof.spill import PAGE, Spilled
from walproof.traces.io import ALL_FILES, IoEvent
from walproof.traces.values import Step

PAGES_IN_A_PART = 150

# A step, with its index in the whole trace.
Line = tuple[int, Step[IoEvent]]


class Part(NamedTuple):
    # Whose breaches count in it. The empty name stands for the rules that concern no page.
    pages: set[str]
    lines: Iterator[Line]


def parts(steps: Sequence[Step[IoEvent]]) -> Iterator[Part]:
    part_of = _dealt_out(steps)
    by_file: defaultdict[int, set[int]] = defaultdict(set)
    # By part: the stretches of the trace that concern it. Of the others it needs only a summary.
    busy: defaultdict[int, MutableSequence[int]] = defaultdict(lambda: array("Q"))
    summaries = Spilled[list[Line]]()
    for start in range(0, len(steps), PAGE):
        concerned = set[int]()
        for step in steps[start : start + PAGE]:
            event = step.state
            named = (event.page, event.old_page, *(image.page for image in event.images))
            concerned.update(part_of[page] for page in named if page in part_of)
            if step.action == "WritePage":
                by_file[event.file].add(part_of[event.page])
            elif _concerns_a_file_of_pages(step):
                concerned |= by_file[event.file]
        for part in concerned:
            busy[part].append(start)
        summaries.append(list(_with_wal_joined(_seen(steps, start, (), ()))))

    def lines(part: int, own: Collection[str]) -> Iterator[Line]:
        files, stretches = {file for file in by_file if part in by_file[file]}, set(busy[part])
        for start, summary in zip(range(0, len(steps), PAGE), summaries, strict=True):
            yield from _seen(steps, start, own, files) if start in stretches else summary

    owned = defaultdict[int, set[str]](set)
    for page, part in part_of.items():
        owned[part].add(page)
    for part in range(max(1, len(owned))):
        own = owned[part]
        yield Part(own if part else {*own, ""}, _with_wal_joined(lines(part, own)))


def _dealt_out(steps: Sequence[Step[IoEvent]]) -> dict[str, int]:
    """By page, its part. Each has a run of the pages that are new in each checkpoint cycle.

    The spec forgets a page once the redo point has passed it, and each part reads all the WAL.
    """
    part_of, new, redo = dict[str, int](), 0, 0
    for step in steps:
        if step.action == "WriteControl" and step.state.redo != redo:
            new, redo = 0, step.state.redo
        elif (page := step.state.page) and page not in part_of:
            part_of[page], new = new // PAGES_IN_A_PART, new + 1
    return part_of


def _concerns_a_file_of_pages(step: Step[IoEvent]) -> bool:
    return step.action == "Cut" or (step.state.pages and step.state.file != ALL_FILES)


def _seen(
    steps: Sequence[Step[IoEvent]], start: int, pages: Collection[str], files: Collection[int]
) -> Iterator[Line]:
    """One stretch, without what concerns only other pages and their files."""
    for line, step in enumerate(steps[start : start + PAGE], start):
        event = step.state
        if step.action in ("WritePage", "WriteCopy"):
            if event.page in pages or event.old_page in pages:
                yield line, step
        elif _concerns_a_file_of_pages(step):
            if event.file in files:
                yield line, step
        elif event.images:
            own = frozenset(image for image in event.images if image.page in pages)
            yield line, replace(step, state=replace(event, images=own))
        else:
            yield line, step


def _with_wal_joined(lines: Iterable[Line]) -> Iterator[Line]:
    """With nothing else between them, writes of one segment that one sync covers are as one."""
    # The writes and syncs of one segment, and how many of them the last such sync covers.
    run: list[Line] = []
    covered = latest = 0
    for line in lines:
        step, event = line[1], line[1].state
        is_write = step.action == "WriteWal"
        if run and not (event.file == run[0][1].state.file and (is_write or step.action == "Sync")):
            yield from _joined(run, covered)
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
    yield from _joined(run, covered)


def _joined(run: list[Line], covered: int) -> Iterator[Line]:
    if covered:
        writes = [line for line in run[:covered] if line[1].action == "WriteWal"]
        images = frozenset(image for _, write in writes for image in write.state.images)
        line, last = writes[-1]
        yield line, replace(last, state=replace(last.state, images=images))
        yield run[covered - 1]
    yield from run[covered:]
