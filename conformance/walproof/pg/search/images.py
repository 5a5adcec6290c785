"""The data directories that a scenario has the server recover."""

import functools
import itertools
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import cast

from walproof.crash import sampling
from walproof.crash.disk import Disk, Survival, everything_survives, nothing_survives
from walproof.crash.history import FailedSync, Move, Resize, Step, Sync, Write
from walproof.crash.image import Image
from walproof.pg.harness import Harness
from walproof.pg.holds.hold import Hold
from walproof.pg.io import layout
from walproof.pg.io.log import redo_points
from walproof.pg.run import runner
from walproof.pg.run.recording import Recording

_SECTOR = 512
_MOST_CYCLES = 8
_MOST_FILES_OF_A_KIND = 3
_MOST_UNFLUSHED_COMMITS = 2
_STANDBY_SHARE = 3
_MOST_CUTS = 4
_MOST_RECYCLINGS = 2
_COPIES_IN_A_GROUP = 4
_CANDIDATES = 6
# With more WAL than this each image takes long, and a third as many are judged.
_LONG_WAL = 64 << 20


# Images with the same WAL and control file, which can share a replay of that WAL.
Group = Sequence[Image]


def of(
    harness: Harness, first: Recording, random: Random
) -> Iterator[tuple[Recording, Iterator[Group]]]:
    """Images with the recording that they come from. Ask for more only if all have recovered."""
    scenario, count = first.scenario, first.scenario.images
    if first.node != "primary" and not scenario.streaming:
        count = max(1, count // _STANDBY_SHARE)
    if is_long(first):
        count = max(1, count // 3)
    if scenario.redoes_more:
        yield first, _from_earlier_checkpoints(first, count, random)
        return
    if first.backup:
        # It reads a patch's copies of pages as it does pages. It takes the WAL afterwards, whole.
        def tears(step: Step) -> bool:
            of_copies = any(known.PATH.fullmatch(step.path) for known in harness.decoders)
            return isinstance(step, Write) and (of_copies or bool(layout.first_page(step.path)))

        copies = sampling.copies(first.history, first.span, count + 1, random, tears)
        yield replace(first, stops_early=True), alone(itertools.islice(copies, 1))
        yield first, iter(lambda: list(itertools.islice(copies, _COPIES_IN_A_GROUP)), [])
        return
    if first.node != "primary" and not scenario.streaming and not is_long(first):
        yield replace(first, stops_early=True), after_cuts(first, _MOST_CUTS, random)
    yield first, alone(_at_unflushed_commits(first))
    yield first, alone(_after_failed_syncs(first))
    if scenario.loses_wal:
        yield first, alone(_before_wal_syncs(first, count, random))
        return
    if scenario.recoveries and first.node == "primary":
        crashes = _to_recover(first, scenario.recoveries, random)
        yield first, alone(crashes)
        for crashed in crashes:
            second = runner.record_recovery(harness, first, crashed)
            yield second, sampled(second, max(1, count // scenario.recoveries), random)
        return
    if scenario.standby and first.node == "primary" and not is_long(first):
        yield first, alone(_at_first_syncs(first, harness.synced_paths))
    if not scenario.checksums:
        yield first, alone(_plausible_tears(first, count // 2))
        count -= count // 2
    yield first, sampled(first, count, random, _special_points(first, count))


def _to_recover(recorded: Recording, count: int, random: Random) -> list[Image]:
    """One has the most torn pages, as a recovery with nothing to repair would show little."""

    def tears(image: Image) -> int:
        torn = (loss.step for loss in image.losses if any(loss.survived))
        return sum(bool(layout.first_page(recorded.history.steps[step].path)) for step in torn)

    points = sampling.crash_points(recorded.history, recorded.span, count * _CANDIDATES, random)
    *others, most_torn = sorted(sampling.images(recorded.history, points, random), key=tears)
    return [most_torn, *random.sample(others, count - 1)]


def after_holds(recorded: Recording, judging: Callable[[Hold], None]) -> Iterator[Group]:
    """Power fails as soon as the racer is done, and again just before the next checkpoint."""
    steps, planned = recorded.history.steps, dict[int, Survival]()
    checkpointers = {p for p, role in recorded.glossary.processes.items() if role == "checkpointer"}
    for hold, following in itertools.zip_longest(recorded.holds, recorded.holds[1:]):
        over = max(hold.released, hold.racer_ended)
        limit = max(over, following.released) if following else max(over, recorded.span[-1])
        healing = next((at for at in range(over, limit) if steps[at].pid in checkpointers), limit)
        during = range(hold.released, over)
        ended = next((at + 1 for at in during if _syncs_control_file(steps[at])), over)
        crashes: list[tuple[int, Survival]]
        if hold.racer == "an eviction" or (hold.is_of_a_page and not hold.was_overtaken()):
            crashes = [(hold.released, _without_wal)]
        elif hold.racer == "the workload":
            # What the checkpoint has yet to do may mend what the workload has relied on.
            crashes = [(hold.released, nothing_survives), (ended, nothing_survives)]
        elif hold.is_of_a_page:
            # The I/O rules tell whether a checkpoint has passed over a page.
            crashes = [(hold.released, nothing_survives)]
        else:
            crashes = [(ended, nothing_survives), (healing, _only_wal)]
        for point, survival in crashes:
            planned.setdefault(point, survival)
    disk, unjudged = Disk(recorded.history), deque(recorded.holds)
    for point, survival in sorted(planned.items()):
        while unjudged and unjudged[0].released <= point:
            judging(unjudged.popleft())
        disk.advance(point)
        yield [disk.crash(survival)]


def _from_earlier_checkpoints(recorded: Recording, count: int, random: Random) -> Iterator[Group]:
    """The files of the last two checkpoints, with the control files of earlier ones.

    A standby is in such a state whenever it has left out restartpoints.
    """
    ends = [point for point, _ in recorded.log.redo_points if point in recorded.span]
    disk, steps = Disk(recorded.history), recorded.history.steps
    for end in ends[-2:]:
        disk.advance(end)
        files = disk.crash(everything_survives)
        earlier = random.sample(ends[:-2], min(count // 2, len(ends[:-2])))
        controls = (bytes(cast("Write", steps[point]).data) for point in sorted(earlier))
        size = len(files.files[layout.CONTROL_FILE])
        yield [files.with_files({layout.CONTROL_FILE: c.ljust(size, b"\0")}) for c in controls]


def _syncs_control_file(step: Step) -> bool:
    return isinstance(step, Sync) and step.path == layout.CONTROL_FILE


def after_cuts(standby: Recording, count: int, random: Random) -> Iterator[Group]:
    """Just after redo has cut, removed or replaced a file, which recovery cannot take back."""
    steps, kinds = standby.history.steps, defaultdict[object, list[int]](list)
    sizes = {file: len(content) for file, content in standby.history.start.contents.items()}
    for point, step in enumerate(steps[: standby.span[-1]], 1):
        before = sizes.get(step.file, 0)
        if isinstance(step, Write | Resize):
            sizes[step.file] = step.size if isinstance(step, Resize) else max(before, _end(step))
        cuts = isinstance(step, Resize) and step.size < before
        matters = not (layout.is_dispensable(step.path) or step.path.startswith("pg_wal/"))
        if (cuts or isinstance(step, Move)) and matters and point in standby.span:
            kinds[type(step), sampling.kind_of(step.path), not sizes.get(step.file)].append(point)
    chosen = random.sample(list(kinds.values()), min(count, len(kinds)))
    disk = Disk(standby.history)
    for point in sorted(map(random.choice, chosen)):
        disk.advance(point)
        yield [disk.crash(everything_survives)]


def after_recycling(recorded: Recording) -> Iterator[Group]:
    """Just after WAL has gone that the control file seems to need."""
    history, sizes, suspects = recorded.history, recorded.layout, list[int]()
    moves = dict(redo_points(history))
    redo = layout.checkpoint_and_redo(bytes(history.start.file(layout.CONTROL_FILE)))[1]
    for number, step in enumerate(history.steps[: recorded.span[-1]]):
        redo = moves.get(number, redo)
        if isinstance(step, Move) and step.old and number in recorded.span:
            start = sizes.segment_start(f"pg_wal/{step.old[1]}")
            if start is not None and start <= redo < start + sizes.segment_size:
                suspects.append(number + 1)
    disk = Disk(history)
    for point in suspects[:_MOST_RECYCLINGS]:
        disk.advance(point)
        yield [disk.crash(everything_survives)]


def _end(write: Write) -> int:
    return write.offset + write.size


def _only_wal(step: Step, sectors: int) -> Sequence[bool]:
    return (step.path.startswith("pg_wal/"),) * sectors


def alone(images: Iterable[Image]) -> Iterator[Group]:
    return ([image] for image in images)


def sampled(
    recorded: Recording, count: int, random: Random, also: Sequence[int] = ()
) -> Iterator[Group]:
    """At least `count` images, at half as many points or more. No two at a point are alike."""
    history = recorded.history
    last, *others = sampling.crash_points(history, recorded.span, count, random)
    # Whatever else is sampled, the last point is tried with all that is unsynced lost.
    disk = Disk(history)
    disk.advance(last)
    yield [disk.crash(nothing_survives)]
    half, missing = max(0, count // 2 - len(also) - 1), count - 1
    for group in at_points(recorded, [*also, *others[:half], *[last] * (count > 1)], random):
        missing -= len(group)
        yield group
    yield from at_points(recorded, others[half:][: max(0, missing)], random)


def untorn(recording: Recording, count: int, random: Random) -> Iterator[Group]:
    """No page tears, for a run in which full_page_writes may be off."""
    disk = Disk(recording.history)
    points = sampling.crash_points(recording.history, recording.span, count + 1, random)
    for point in sorted(set(points[1:])):
        disk.advance(point)
        fates = nothing_survives, everything_survives, sampling.whole_files(random)
        crashed = [disk.crash(fate) for fate in random.sample(fates, 2)]
        yield list({each.fingerprint(layout.is_dispensable): each for each in crashed}.values())


def with_tears(recording: Recording, count: int, random: Random) -> Iterator[Group]:
    """Two images at each of `count` points."""
    points = sampling.crash_points(recording.history, recording.span, count + 1, random)
    for group in at_points(recording, points[1:], random):
        yield random.sample(group, min(2, len(group)))


def at_points(recorded: Recording, points: Sequence[int], random: Random) -> Iterator[Group]:
    if is_long(recorded):
        yield from alone(sampling.images(recorded.history, points, random))
        return
    for variants in sampling.variants(recorded.history, points, random, _decides_what_is_replayed):
        yield list({each.fingerprint(layout.is_dispensable): each for each in variants}.values())


def is_long(recorded: Recording) -> bool:
    return recorded.log.end - recorded.log.start > _LONG_WAL


def _decides_what_is_replayed(step: Step) -> bool:
    return step.path.startswith(("pg_wal/", layout.CONTROL_FILE, "postgresql.auto.conf"))


def _special_points(recorded: Recording, count: int) -> list[int]:
    """Just before each checkpoint ends, so that all the WAL is replayed after some crash."""
    if recorded.node != "primary":
        return []
    ends = [point for point, _ in recorded.log.redo_points if point in recorded.span]
    most = _MOST_CYCLES if recorded.scenario.standby else count // 4
    most = min(most, count // 2) if is_long(recorded) else most
    by_length = sorted(itertools.pairwise([recorded.span.start, *ends]), key=lambda c: c[0] - c[1])
    return sorted(end for _, end in by_length[:most])


def _after_failed_syncs(recorded: Recording) -> Iterator[Image]:
    """Just before the next checkpoint ends, the file lacks what its failed sync gave up."""
    ends = [point for point, _ in recorded.log.redo_points if point in recorded.span]
    for point in recorded.span[:-1]:
        if isinstance(failed := recorded.history.steps[point], FailedSync):
            disk = Disk(recorded.history)
            disk.advance(next((end for end in ends if end > point), recorded.span[-1]))
            yield disk.crash(functools.partial(_without_writes_to, failed.file))


def _at_first_syncs(recorded: Recording, tried: set[str]) -> Iterator[Image]:
    """Once in a run, each file that is no relation and no WAL loses its writes before its sync."""
    steps, disk = recorded.history.steps, Disk(recorded.history)
    unsynced, kinds = set[int](), Counter[str]()
    for point in recorded.span[:-1]:
        step = steps[point]
        if isinstance(step, Write):
            unsynced.add(step.file)
        elif isinstance(step, Sync) and step.file in unsynced:
            unsynced.remove(step.file)
            if step.path in tried or layout.first_page(step.path) or "pg_wal/" in step.path:
                continue
            kinds[kind := re.sub(r"[0-9A-F]+|(?<=pg_replslot/)\w+", "", step.path)] += 1
            if kinds[kind] <= _MOST_FILES_OF_A_KIND:
                tried.add(step.path)
                disk.advance(point)
                yield disk.crash(functools.partial(_without_writes_to, step.file))


def _without_writes_to(file: int, step: Step, sectors: int) -> Sequence[bool]:
    return (not (isinstance(step, Write) and step.file == file),) * sectors


def _at_unflushed_commits(recorded: Recording) -> Iterator[Image]:
    """Where a client was told of a commit whose WAL does not seem to have been synced."""
    steps, log = recorded.history.steps, recorded.log
    # By file: how far whole records reach with each of its writes since its last sync.
    unsynced: dict[int, list[tuple[int, int]]] = {}
    durable, point, suspects = log.start, 0, list[int]()
    for told in recorded.told:
        for number in range(point, told.point):
            if written := log.written[number]:
                unsynced.setdefault(steps[number].file, []).append((number, written.end))
            elif isinstance(sync := steps[number], Sync):
                for file in list(unsynced) if sync.everything else unsynced.keys() & {sync.file}:
                    durable = max(
                        [durable, *(end for n, end in unsynced[file] if n in sync.covers)]
                    )
                    unsynced[file] = [
                        write for write in unsynced[file] if write[0] not in sync.covers
                    ]
        point = told.point
        if told.lsn >= durable and point in recorded.span:
            suspects.append(point)
    disk = Disk(recorded.history)
    for point in suspects[:_MOST_UNFLUSHED_COMMITS]:
        disk.advance(point)
        yield disk.crash(_without_wal)


def _before_wal_syncs(recorded: Recording, count: int, random: Random) -> Iterator[Image]:
    """All but the WAL survives, just before a flush that other changes to files have overtaken."""
    points, overtaken = [recorded.span[-1]], False
    for point in recorded.span[:-1]:
        step = recorded.history.steps[point]
        if not step.path.startswith("pg_wal/"):
            overtaken = True
        elif isinstance(step, Sync) and overtaken:
            points.append(point)
            overtaken = False
    disk = Disk(recorded.history)
    for point in sorted({points[0], *random.sample(points, min(count, len(points)))}):
        disk.advance(point)
        yield disk.crash(_without_wal)


def _without_wal(step: Step, sectors: int) -> Sequence[bool]:
    return (nothing_survives if step.path.startswith("pg_wal/") else everything_survives)(
        step, sectors
    )


def _plausible_tears(recorded: Recording, count: int) -> Iterator[Image]:
    """At evenly spaced points, each unsynced page gets only its first sector, with the new LSN."""

    def survival(step: Step, sectors: int) -> Sequence[bool]:
        of_pages = isinstance(step, Write) and layout.first_page(step.path)
        per_page = recorded.layout.block_size // _SECTOR if of_pages else 1
        return [sector % per_page == 0 for sector in range(sectors)]

    disk, span = Disk(recorded.history, _SECTOR), recorded.span
    for number in range(1, count + 1):
        disk.advance(span[(len(span) - 1) * number // count])
        yield disk.crash(survival)
