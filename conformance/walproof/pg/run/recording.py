"""One node's recorded I/O, with all that was promised during it."""

import bisect
import functools
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from walproof.cluster.settings import Settings
from walproof.crash.content import Content
from walproof.crash.history import History, Write
from walproof.crash.image import Image
from walproof.pg.case import Case, Told, key
from walproof.pg.holds.hold import Hold
from walproof.pg.io.layout import CONTROL_FILE, Layout, Page, checkpoint_and_redo, first_page
from walproof.pg.io.log import Log, Seam
from walproof.pg.run.base_cluster import BaseCluster
from walproof.pg.scenario import Scenario
from walproof.pg.workloads import witness
from walproof.pg.workloads.ledger import Ledger

_FIRST_TIMELINE = "pg_wal/00000001"
_FORK_NAMES = ("main fork", "free space map", "visibility map", "init fork")
_AUTO_CONF = "postgresql.auto.conf"
# A standby's image replays all of pg_wal, insists on reaching a consistent state, and promotes.
PROMOTING = {"standby.signal": None, "recovery.signal": b""}


@dataclass(frozen=True)
class Glossary:
    """PostgreSQL's words for the journal's pids and paths."""

    processes: Mapping[int, str] = field(default_factory=dict)
    relations: Mapping[str, str] = field(default_factory=dict)

    def relation(self, path: str) -> str | None:
        """Any of its forks and segments."""
        page = first_page(path)
        name = self.relations.get(f"{path.rpartition('/')[0]}/{page.relation}") if page else None
        return f"the {_FORK_NAMES[page.fork]} of {name}" if page and name and page.fork else name


@dataclass(frozen=True)
class Recording:
    scenario: Scenario
    node: str
    base: BaseCluster
    settings: Settings
    history: History
    # The points at which power may fail.
    span: range
    # The WAL of this recording or, for a recovery, of the one that crashed.
    log: Log
    glossary: Glossary = Glossary()
    ledger: Ledger | None = None
    # In the order of their points, and without those that a later commit has overtaken.
    told: Sequence[Told] = ()
    sightings: witness.Sightings = field(default_factory=dict)
    # The values of the sequence `numbers` that clients were given, each after its point.
    values: Sequence[tuple[int, int]] = ()
    verify: tuple[str, ...] = ()
    samples: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Whether the WAL holds every change, which under wal_level = minimal it does not.
    replayable: bool = True
    # If a backup was made during `span`, its label.
    backup: str | None = None
    # Before this point the workload had itself turned a safeguard off.
    safe_from: int = 0
    holds: Sequence[Hold] = ()
    # The workload's SQL, each part with the point at which it began.
    sql: Sequence[tuple[int, str]] = ()
    # The SQL that made the base cluster, if one session of psql can run the workload's.
    setup: str | None = None
    # Whether a standby's or a backup's recovery is to end at its first consistent point.
    stops_early: bool = False
    # If its image has the WAL only up to a place inside an operation.
    wal_ends_at: Seam | None = None
    # For the list of known faults: what the workload or an earlier life may have harmed.
    facts: frozenset[str] = frozenset()
    # If this is the recovery from a power loss: the recording that crashed, and its image.
    crashed: "tuple[Recording, Image] | None" = None

    @property
    def layout(self) -> Layout:
        return self.base.layout

    @functools.cached_property
    def touched(self) -> dict[str, int]:
        paths = {step.path for step in self.history.steps}
        written = {key(page): 0 for page in filter(None, map(self.layout.first_page, paths))}
        earlier = self.crashed[0].touched if self.crashed else {}
        named = {
            "/".join(map(str, at)): self.log.managers.get(at, 0) for at in self.log.first_mention
        }
        return written | earlier | named

    @functools.cached_property
    def skipped_wal(self) -> set[Page]:
        """The pages that were written with a recent LSN, before any record of their relation."""
        found, size = set(), self.layout.block_size
        for step in self.history.steps if self.node == "primary" and not self.replayable else ():
            if isinstance(step, Write) and (first := self.layout.first_page(step.path)):
                logged = self.log.first_mention.get(first.locator, sys.maxsize)
                for at in range(0, len(step.head) - 8, size):
                    if (
                        self.log.start
                        <= self.layout.page_lsn(bytes(step.head[at : at + 8]))
                        < logged
                    ):
                        found.add(first._replace(block=first.block + (step.offset + at) // size))
        return found

    def sql_until(self, point: int) -> str:
        return "".join(text for began, text in self.sql if began <= point)

    def as_recovered(self, image: Image) -> Image:
        """With the files that tell the server how to recover it."""
        if self.backup:
            image = image.with_files({"backup_label": self.backup.encode()})
        return (
            image
            if self.node == "primary" and not self.stops_early
            else image.with_files(PROMOTING)
        )

    def case(self, image: Image) -> Case:
        harmed = sorted({self.history.steps[loss.step].path for loss in image.losses})
        told = bisect.bisect_right(self.told, image.point, key=lambda each: each.point)
        half_done = self.wal_ends_at.relations if self.wal_ends_at else ()
        return Case(
            self.settings,
            self.scenario.recovery_settings,
            self.layout.checksums,
            self.layout.block_size,
            None if self.stops_early else self.ledger,
            tuple(harmed),
            self.told[told - 1] if told else None,
            self.touched,
            self.samples,
            self.verify,
            compared=self.replayable,
            # Redo's own requests to sync a file can fail, which fsync = off would hide.
            syncs=image.point % 2 == 0,
            seen=witness.allowed(self.sightings, image.point),
            last_value=max((n for at, n in self.values if at <= image.point), default=None),
            target="first consistent point" if self.stops_early else None,
            exercised=tuple("/".join(map(str, each)) for each in half_done),
        )

    def reference(self, image: Image | None) -> Image | None:
        """The base cluster, set to replay the image's WAL from the very start, or else all WAL."""
        if not self.replayable:
            return None
        files = self.base.image.files | (self._wal_of(image) if image else self.wal)
        if image and _AUTO_CONF in image.files:
            files[_AUTO_CONF] = image.files[_AUTO_CONF]
        return replace(self.base.image, files=files).with_files({"recovery.signal": b""})

    @functools.cached_property
    def wal(self) -> dict[str, Content]:
        """Every segment as it was last written, though it was recycled later."""
        if self.crashed:
            start = self.crashed[0]._wal_of(self.crashed[1])
        else:
            start = self._segments(self.base.image)
        segments = {path: content.copy() for path, content in start.items()}
        for step in self.history.steps:
            if isinstance(step, Write) and self._is_segment(step.path):
                segment = segments.setdefault(step.path, Content())
                segment.resize(self.layout.segment_size)
                segment.write(step.offset, step.head, step.zeros)
        return segments

    def _wal_of(self, image: Image) -> dict[str, Content]:
        """What was written before the image's redo point, and what the image has from there on."""
        control = bytes(image.files.get(CONTROL_FILE, Content())).ljust(512, b"\0")
        _, redo = checkpoint_and_redo(control)
        segments = {p: c for p, c in self._segments(image).items() if self._start_of(p) > redo}
        for path, written in self.wal.items():
            if (before := redo - self._start_of(path)) >= self.layout.segment_size:
                segments[path] = written
            elif before >= 0:
                segments[path] = image.files.get(path, Content()).copy()
                segments[path].resize(self.layout.segment_size)
                segments[path].write(0, written.read(0, before))
        return segments

    def _segments(self, image: Image) -> dict[str, Content]:
        return {path: content for path, content in image.files.items() if self._is_segment(path)}

    def _is_segment(self, path: str) -> bool:
        return path.startswith(_FIRST_TIMELINE) and self.layout.segment_start(path) is not None

    def _start_of(self, path: str) -> int:
        return self.layout.segment_start(path) or 0
