"""Crash-tests the recording of each life that a life cycle's servers have had."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from walproof.crash.history import History, Move
from walproof.crash.image import Image
from walproof.pg.case import ANY_COMMIT, Case, Told
from walproof.pg.finding import Examination
from walproof.pg.io.log import Log
from walproof.pg.lifecycle.backups import INCREMENTAL
from walproof.pg.lifecycle.world import World
from walproof.pg.run.recording import PROMOTING, Glossary, Recording
from walproof.pg.scenario import Scenario
from walproof.pg.search import images, workers

# Facts of harm that a server may carry into its later lives.
_LASTING = (
    INCREMENTAL,
    "stale minimum recovery point",
    "stopped before",
    "a standby lacked WAL",
    "moved and written",
)


def crash(world: World, scenario: Scenario, template: Case, found: Examination, label: str) -> None:
    """A life gets crash points by how much it did, but each has a fair chance."""
    harness, random, lives = world.harness, world.random, list(_lives(world, scenario, template))
    weights = [len(each.span) ** 0.5 for each in lives]
    points = Counter(random.choices(range(len(lives)), weights, k=scenario.images // 2))
    for number, recording in enumerate(lives):
        sampled = images.untorn(recording, points[number], random)
        if recording.settings.get("full_page_writes", "on") == "on":
            sampled = images.with_tears(recording, points[number], random)
        crashed = itertools.chain(images.after_recycling(recording), sampled)
        if workers.search(harness, recording, crashed, found, label):
            return
        if points[number] and "standby.signal" in recording.history.start.paths:
            cut = images.after_cuts(recording, 1, random)
            if workers.search(harness, replace(recording, stops_early=True), cut, found, label):
                return


@dataclass(frozen=True, kw_only=True)
class _Life(Recording):
    """With several timelines there is no replay from the start, so the clients' books decide."""

    template: Case
    archive: Path | None
    # Those that this life or an earlier one may have been replacing when it ended.
    unlinked: frozenset[str]

    def as_recovered(self, image: Image) -> Image:
        if image.files.keys().isdisjoint(PROMOTING):
            return image
        return image.with_files(PROMOTING | dict(self._restored(image)))

    def _restored(self, image: Image) -> Iterator[tuple[str, bytes]]:
        """It could restore these again. A file is unlinked before its copy takes its name."""
        moves = [(n, step) for n, step in enumerate(self.history.steps) if isinstance(step, Move)]
        begun = {step.path for number, step in moves if number < image.point}
        restored = {step.path for _, step in moves if step.old and "RECOVERY" in step.old[1]}
        for path in (begun & restored | self.unlinked) - image.files.keys():
            if self.archive and (copy := self.archive / Path(path).name).exists():
                yield path, copy.read_bytes()

    def case(self, image: Image) -> Case:
        early = (self.stops_early or image.point % 2) and "standby.signal" in image.files
        told = [each for each in self.told if each.point <= image.point]
        return replace(
            self.template,
            target="first consistent point" if early else "own timeline",
            told=told[-1] if told else None,
        )


def _lives(world: World, scenario: Scenario, template: Case) -> Iterator[Recording]:
    log = Log(world.servers[0].node.lives[0].history().until(0), world.base.layout)
    lasting = frozenset(each for each in world.facts if each.startswith(_LASTING))
    for server in world.servers:
        world.end_span(server)
        name, glossary = f"server {server.node.name}", Glossary(server.node.roles, world.relations)
        unlinked = frozenset[str]()
        for folder, (start, end) in server.spans.items():
            if end > start:
                history = folder.history()
                unlinked -= set(history.start.paths)
                unlinked |= _last_replaced(history, server.node.log())
                span = range(history.steps_before(start), history.steps_before(end) + 1)
                given = scenario, name, world.base, template.settings, history, span, log, glossary
                told = [
                    Told(history.steps_before(place), lsn - 1, ANY_COMMIT)
                    for place, lsn in server.told.get(folder, ())
                ]
                yield _Life(
                    *given,
                    told=told,
                    replayable=False,
                    facts=lasting,
                    template=template,
                    archive=world.archive,
                    unlinked=unlinked,
                )


def _last_replaced(history: History, log: str) -> set[str]:
    removed = [step.path for step in history.steps if isinstance(step, Move) and not step.new]
    of_wal = [path for path in removed if path.startswith("pg_wal/0")]
    return {path for path in of_wal[-1:] if f'restored log file "{Path(path).name}"' in log}
