"""Starts a hot standby on the primary's files of some moment, and gives it the later WAL in steps.

Its redo then begins at a checkpoint amid open transactions, or inside another process's operation.
A standby that follows from the start never does that. In the end it crashes, and replays all anew.
"""

import bisect
import contextlib
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from random import Random

import psycopg

from walproof.cluster.node import Node, StartFailed
from walproof.crash.disk import Disk, everything_survives
from walproof.crash.history import Move, Resize, Write
from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.pg.checkers import commits, rows
from walproof.pg.checkers.catalog import Database
from walproof.pg.finding import Examination, Finding, shows_damage
from walproof.pg.harness import Harness
from walproof.pg.io import layout
from walproof.pg.outcome import story
from walproof.pg.run.recording import Recording
from walproof.pg.search import recovery, trial, workers
from walproof.results import Event

# It is read at so many commits after its start, and in the end.
_READ_AFTER = (0, 1, 3, 8)
_MOST_SECONDS, _POLL_SECONDS, _POLLS_FOR_OPENING = 120, 0.004, 5
_WAITS = "waiting for WAL to become available"
_SETTINGS = {
    "hot_standby": "on",
    "archive_mode": "off",
    "recovery_min_apply_delay": "0",
    "wal_retrieve_retry_interval": "10ms",
    "lock_timeout": "20ms",
    # A restartpoint would recycle segments while they are being given to it.
    "max_wal_size": "100GB",
    "checkpoint_timeout": "1d",
}
_HOW = (
    "No power was lost. A hot standby was started on a copy of the primary's files, as from a "
    "snapshot of its disk, and was given the primary's later WAL."
)


def check(
    harness: Harness,
    primary: Recording,
    final: Mapping[str, rows.Digest],
    count: int,
    random: Random,
    found: Examination,
) -> None:
    """`final` has the primary's rows in the end, by table."""
    disk = Disk(primary.history)
    for point in _starts(primary, count, random):
        if harness.is_out_of_time() or found.has_damage():
            return
        disk.advance(point)
        image = disk.crash(everything_survives)

        def judge(image: Image = image) -> trial.Judgement:
            return trial.Judgement(_Standby(harness, primary, image).findings(final))

        for finding in workers.twice(judge(), judge, found).findings[:1]:
            found.add(finding)


def _starts(primary: Recording, count: int, random: Random) -> list[int]:
    """Just after checkpoints. Those that overtook a held process come first."""
    ends = [point + 1 for point, _ in primary.log.redo_points if point + 1 in primary.span]
    raced = [h for h in primary.holds if h.was_overtaken() and not h.is_of_a_page]
    random.shuffle(ends)
    ends.sort(key=lambda end: not any(h.began < end <= h.released for h in raced))
    return sorted(ends[:count])


class _Standby:
    def __init__(self, harness: Harness, primary: Recording, image: Image) -> None:
        self._harness, self._primary, self._image = harness, primary, image
        self._given = image.point

    def findings(self, final: Mapping[str, rows.Digest]) -> list[Finding]:
        with Node(self._harness.box, self._harness.installed, "standby", fast=True) as node:
            try:
                found = self._follow(node, final)
            except (StartFailed, psycopg.Error) as error:
                said = node.last_words() if node.failed() else str(error)
                is_benign = isinstance(error, psycopg.Error) and not shows_damage(error)
                if is_benign or node.lacked_resources() or self._harness.box.cancelled.is_set():
                    raise NoVerdict(f"a hot standby could not be checked:\n{said}") from error
                found = [Finding.of_error(f"a standby fails as it follows the primary: {said}")]
            return [self._told(each, node) for each in found]

    def _follow(self, node: Node, final: Mapping[str, rows.Digest]) -> list[Finding]:
        primary, last = self._primary, len(self._primary.history.steps)
        node.install(_as_a_standby(self._image, primary.base.image))
        *early, _ = points = [*self._points(), last]
        self._give(node, points[0])
        self._start(node)
        for point in early:
            self._give(node, point)
            if self._has_replayed(node, must_open=False):
                with _unless_locked():
                    if found := self._read_early(Database(node, "postgres"), point):
                        return found
        self._give(node, last)
        if found := self._read_in_the_end(node, final):
            return found
        # It has made no restartpoint, so the same records now meet the files of the end.
        self._start(node)
        return self._read_in_the_end(node, final)

    def _start(self, node: Node) -> None:
        settings = {**self._primary.settings, **_SETTINGS}
        recovery.start(self._harness, node, settings, self._image, waits=False)

    def _read_in_the_end(self, node: Node, final: Mapping[str, rows.Digest]) -> list[Finding]:
        _wait(node, lambda: self._has_replayed(node, must_open=True))
        found = list[Finding]()
        with _unless_locked():
            found += _differences(_rows(Database(node, "postgres"), found), final)
            return found
        raise NoVerdict("a hot standby could not be read in the end, as a catalog is locked")

    def _points(self) -> Iterator[int]:
        """An abort empties files before its record is written, so the first is past that."""
        steps, told = self._primary.history.steps, [each.point for each in self._primary.told]
        begun = self._image.point
        first = bisect.bisect_left(told, begun)
        since = told[first - 2] if first > 1 else 0
        if any(
            isinstance(s, Resize | Move) and layout.first_page(s.path) for s in steps[since:begun]
        ):
            first += 1
        else:
            yield begun
        yield from (told[first + n] for n in _READ_AFTER if first + n < len(told))

    def _give(self, node: Node, until: int) -> None:
        sizes = self._primary.layout
        for step in self._primary.history.steps[self._given : until]:
            if isinstance(step, Write) and sizes.segment_start(step.path) is not None:
                if not (file := node.data / step.path).exists():
                    (draft := node.folder / "segment").write_bytes(bytes(sizes.segment_size))
                    self._harness.box.give(draft)
                    draft.rename(file)
                with file.open("r+b", buffering=0) as opened:
                    os.pwrite(opened.fileno(), step.data, step.offset)
        self._given = until

    def _has_replayed(self, node: Node, must_open: bool) -> bool:
        """False if it takes no connections, for want of a snapshot of the primary's."""
        log, polls = self._primary.log, iter(range(_POLLS_FOR_OPENING))
        end = next((w.end for n in range(self._given)[::-1] if (w := log.written[n])), log.start)

        def is_closed() -> bool:
            waits = not must_open and any(_WAITS in line for line in node.since_start())
            return waits and next(polls, None) is None

        _wait(node, lambda: node.is_ready() or is_closed())
        if not node.is_ready():
            return False
        with _unless_locked(), node.connect() as connection:
            asked = "SELECT WHERE pg_last_wal_replay_lsn() >= %s"
            _wait(node, lambda: bool(connection.execute(asked, [layout.lsn_text(end)]).rowcount))
            return True
        return False

    def _read_early(self, database: Database, point: int) -> list[Finding]:
        """It must show what a crash there would leave. A read also sets hints, rightly or not."""
        case, found = self._primary.case(Image(point, [], {}, [])), list[Finding]()
        seen = {name: each for name, each in case.seen.items() if "table" in name.split("_")}
        with contextlib.closing(database.connection):
            _rows(database, found)
            found += commits.as_seen(database.connection, replace(case, seen=seen))
        wrong = "on a standby differs from what the primary's clients saw"
        causes = (each.cause.replace(commits.UNLIKE, wrong) for each in found)
        return [Finding("RecoveredIsPrefix", cause) for cause in causes]

    def _told(self, finding: Finding, node: Node) -> Finding:
        primary, begun = self._primary, self._image.point
        timeline = (
            *story.of_holds(primary, begun),
            Event(begun, "standby", "starts on a copy of the primary's files"),
            Event(self._given, "standby", "is given the primary's WAL up to here"),
            *[Event(self._given, "standby", "crashes, and starts again")] * (node.starts > 1),
        )
        return replace(
            finding,
            cause=story.with_names(primary.glossary, finding.cause),
            how=_HOW,
            timeline=tuple(sorted(timeline, key=lambda each: each.step)),
            facts=frozenset({*story.facts_of(primary, self._image), *_facts(primary, self._image)}),
            workload=primary.sql_until(self._given),
            settings=node.settings,
            logs={"standby.log": node.log()},
        )


def _facts(primary: Recording, image: Image) -> Iterator[str]:
    """A bulk write logs its pages first, and no checkpoint waits for their writes."""
    _, redo = layout.checkpoint_and_redo(bytes(image.files[layout.CONTROL_FILE]))
    size = primary.layout.block_size
    for step in primary.history.steps[image.point :]:
        if (
            isinstance(step, Write)
            and step.head
            and (first := primary.layout.first_page(step.path))
        ):
            page = first._replace(block=first.block + step.offset // size)
            lsn = primary.layout.page_lsn(bytes(step.head[:8]).ljust(8, b"\0"))
            if lsn <= redo and (page, lsn) in primary.log.new_pages:
                yield "copied between the record and the write of a new page"


def _as_a_standby(image: Image, base: Image) -> Image:
    """Without the slots, as a backup would be."""
    own = "postgresql.auto.conf"
    changes = {path: None for path in image.files if path.startswith("pg_replslot/")}
    image = image.with_files({**changes, own: bytes(base.files[own]), "standby.signal": b""})
    return replace(image, folders=[f for f in image.folders if not f.startswith("pg_replslot/")])


def _differences(
    standby: Mapping[str, rows.Digest], final: Mapping[str, rows.Digest]
) -> Iterator[Finding]:
    """A table that a prepared transaction has locked gives an error, or is not in `final`."""
    for name, wanted in final.items():
        if (got := standby.get(name)) != wanted and not isinstance(got, str):
            said = f"{name}: {rows.described(got, None)}, not {rows.described(wanted, got)}"
            cause = f"a standby that has caught up differs from the primary\n{said}"
            yield Finding("RecoveredIsPrefix", cause)


def _rows(database: Database, found: list[Finding]) -> dict[str, rows.Digest]:
    database.connection.execute("RESET lock_timeout")
    failures = list[Finding]()
    digests = rows.digests(database, rows.own(database), failures)
    found += [replace(each, cause=f"on a standby, {each.cause}") for each in failures]
    return rows.by_name(database, digests)


@contextlib.contextmanager
def _unless_locked() -> Iterator[None]:
    """A catalog may be, even for a session that is only starting."""
    try:
        yield
    except psycopg.OperationalError as error:
        if "lock timeout" not in str(error):
            raise


def _wait(node: Node, done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _MOST_SECONDS
    while not done():
        if not node.pid:
            raise StartFailed(node.last_words())
        if time.monotonic() > deadline:
            raise NoVerdict(f"a hot standby does not replay its WAL:\n{node.last_words()}")
        time.sleep(_POLL_SECONDS)
