"""Runs one life cycle, compares its servers in the end, and crash-tests each of their lives."""

import contextlib
import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import psycopg

from walproof.cluster import space
from walproof.cluster.node import StartFailed
from walproof.crash import image
from walproof.crash.history import Move
from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.pg.case import ANY_COMMIT, Case, Told
from walproof.pg.finding import Examination, Finding, shows_damage
from walproof.pg.harness import Harness
from walproof.pg.io import layout
from walproof.pg.io.log import Log
from walproof.pg.lifecycle import archive, narration, remains, timelines
from walproof.pg.lifecycle.administrator import reconfigure
from walproof.pg.lifecycle.backups import INCREMENTAL
from walproof.pg.lifecycle.life import Life
from walproof.pg.lifecycle.server import Broken
from walproof.pg.lifecycle.world import Keeping, World
from walproof.pg.outcome import story
from walproof.pg.run import base_cluster, node_settings
from walproof.pg.run.recording import PROMOTING, Glossary, Recording
from walproof.pg.scenario import Scenario
from walproof.pg.search import images, trial, workers
from walproof.pg.workloads.programs import Program
from walproof.pg.workloads.random_sql import TRANSCRIPT
from walproof.results import Event

_SUMMARIZER_LACKS_WAL = re.compile(r"walsummarizer\S* ERROR: .* has already been removed")
# Facts of harm that a server may carry into its later lives.
_LASTING = (
    INCREMENTAL,
    "stale minimum recovery point",
    "stopped before",
    "a standby lacked WAL",
    "moved and written",
)
_STEPS = (
    "The primary a and its standby b went through these steps. statements.txt has the random SQL."
)
_SETTINGS = {
    "max_prepared_transactions": "8",
    "min_wal_size": "2MB",
    "wal_buffers": "64kB",
    "wal_retrieve_retry_interval": "50ms",
    "checkpoint_warning": "0",
}


def examine(
    harness: Harness, scenario: Scenario, program: Program, found: Examination, label: str
) -> None:
    """The program's first verb gives what keeps WAL, the cluster's age, and the settings."""
    begin, *verbs = program.verbs
    [keeping, age], options = begin.arguments, {name: str(value) for name, value in begin.options}
    assert keeping in ("wal_keep_size", "slots", "on", "always")
    kept: Keeping = keeping  # type: ignore[assignment]
    if harness.installed.major >= 17 and any(each.name == "back_up" for each in verbs):
        options["summarize_wal"] = "on"
    options["wal_keep_size"] = "1GB" if keeping == "wal_keep_size" else "0"
    settings = _SETTINGS | options | node_settings.chosen(harness, scenario, "primary")
    if harness.standby_settings:
        found.notes.append("--standby-c is not used in a life cycle, whose servers change roles")
    random, timeline = Random(f"{program} {harness.seed}"), list[Event]()
    base = harness.base(replace(scenario, aged=age == "aged"))
    with World(harness, base, settings, kept, random) as world:
        life, failure = None, None
        try:
            life = Life(world)
            for step, each in enumerate(verbs, 1):
                # A further run of a search ends with its time.
                if harness.is_out_of_time():
                    break
                timeline.append(narration.event(step, each, life.name_of))
                life.do(each)
            timeline.append(Event(len(verbs) + 1, "walproof", "has every server catch up"))
            findings = list(_at_the_end(world, life, found))
        except (Broken, StartFailed, psycopg.Error) as error:
            findings, failure = [_blamed(world, error)], error
        finally:
            for server in world.servers:
                server.node.halt()
            found.logs = {f"{each.node.name}.log": each.node.log() for each in world.servers}
            found.logs[TRANSCRIPT] = "".join(world.sql.transcript)
        found.steps = len(timeline)
        world.facts |= world.sql.facts
        if any("has already been removed" in log for log in found.logs.values()):
            world.facts.add("a standby lacked WAL")
        if findings or world.aside:
            world.facts |= story.of_settings(settings, world.base) | _facts_of_last_lives(world)

        def tell(finding: Finding) -> Finding:
            told = replace(finding, timeline=tuple(timeline), facts=frozenset(world.facts))
            told = replace(told, cause=story.with_names(Glossary({}, world.relations), told.cause))
            return replace(told, how=f"{_STEPS} {finding.how}".strip(), settings=settings)

        for broken in world.aside:
            told = tell(broken.finding)
            found.add(replace(told, facts=told.facts | {INCREMENTAL}))
        for finding in findings:
            told = tell(finding)
            if life and failure and not found.excuse(told):
                told = _with_remains(world, life, told, failure)
            if not found.add(told).known:
                break
        if life and not failure and not found.new():
            _crash(harness, list(_lives(world, life, scenario)), random, found, label)


def _crash(
    harness: Harness, lives: list[Recording], random: Random, found: Examination, label: str
) -> None:
    """A life gets crash points by how much it did, but each has a fair chance."""
    weights = [len(each.span) ** 0.5 for each in lives]
    points = Counter(random.choices(range(len(lives)), weights, k=lives[0].scenario.images // 2))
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


def _facts_of_last_lives(world: World) -> set[str]:
    facts = set[str]()
    if any(_SUMMARIZER_LACKS_WAL.search(server.node.log()) for server in world.servers):
        facts.add("the summarizer lacks WAL")
    for life in (server.node.lives[-1] for server in world.servers):
        with contextlib.suppress(NoVerdict):
            history = life.history()
            # A life that pg_basebackup begins has no files at first.
            if layout.CONTROL_FILE in history.start.paths:
                facts.update(story.facts(history, Image(len(history.steps), [], {}, [])))
    return facts


def _blamed(world: World, error: Exception) -> Finding:
    if world.harness.box.cancelled.is_set():
        raise NoVerdict("interrupted") from error
    space.blame_if_short(world.harness.box.fast_root, str(error))
    if any(server.node.lacked_resources() for server in world.servers):
        raise NoVerdict(f"the machine ran short:\n{error}") from error
    if stray := next(_strays(world), None):
        return stray
    if isinstance(error, Broken):
        return error.finding
    if dead := next((server for server in world.servers if server.node.crashed()), None):
        return Finding.of_error(f"{dead.name} fails: {dead.node.last_words()}")
    if isinstance(error, psycopg.Error) and not (error.sqlstate and shows_damage(error)):
        raise NoVerdict(f"a query failed: {error}") from error
    return Finding.of_error(f"a server fails: {error}")


def _with_remains(world: World, life: Life, finding: Finding, failure: Exception) -> Finding:
    named = [each for each in world.servers if each.name in finding.cause] or [world.primary]
    server = min(named, key=lambda each: finding.cause.find(each.name))
    broken = failure if isinstance(failure, Broken) else Broken("")
    case = replace(_case(world, life, broken.promised), seen=broken.seen)
    return replace(finding, explain=remains.explainer(world.harness, server, case))


def _strays(world: World) -> Iterator[Finding]:
    """Such a server can go wrong in any way afterwards."""
    for server in world.servers:
        log, names = server.node.log()[server.earlier_log :], server.stray
        if world.archive:
            names = timelines.stray_segment(log, world.archive, world.base.layout)
        if names:
            had = "had" if (server.node.data / "pg_wal" / names[1]).exists() else "lacked"
            cause = (
                "a server has replayed WAL of a timeline that its target had left\n"
                f"{server.name} read {names[0]}, and {had} {names[1]}"
            )
            yield Finding("RecoveredIsPrefix", cause)


def _case(world: World, life: Life, promising: bool) -> Case:
    sizes, ledger = world.base.layout, life.work.ledger(promising)
    settings = {**world.settings, **world.changed, "archive_mode": "off"}
    # Without the older WAL it fails, and then holds up a shutdown for ten seconds.
    settings |= {"summarize_wal": "off"} if world.harness.installed.major >= 17 else {}
    case = Case(settings, None, sizes.checksums, sizes.block_size, ledger, ())
    return replace(case, has_the_same_timestamps="track_commit_timestamp" not in world.changed)


def _at_the_end(world: World, life: Life, found: Examination) -> Iterator[Finding]:
    """Each standby gets all of the primary's WAL, and must then equal it page by page."""
    life.catch_up()
    primary = world.primary
    with primary.node.connect() as connection:
        world.relations |= base_cluster.relations(connection)
        if world.archive:
            # Nothing else keeps the last checkpoint from removing WAL that is still being sent.
            reconfigure(connection, "SET wal_keep_size = '1GB'")
    world.stop(primary, "fast")
    end, _ = layout.checkpoint_and_redo((primary.node.data / layout.CONTROL_FILE).read_bytes())
    for server in world.standbys:
        if not world.wait(server, functools.partial(life.has_replayed, server, end)):
            cause = f"{server.name} lacks the primary's shutdown checkpoint:\n{world.words(server)}"
            raise Broken(cause, "CleanShutdownLeavesNothingBehind")
    case = replace(_case(world, life, promising=True), origin="live", compared=True)
    final = image.read(primary.node.data)
    for server in world.standbys:
        world.stop(server, "fast")
        standby = image.read(server.node.data).with_files(PROMOTING)
        judge = functools.partial(trial.judge, world.harness, case, final, standby)
        how = f"{primary.name} was compared with {server.name}, which had caught up.".capitalize()
        for finding in workers.twice(judge(), judge, found).findings:
            yield replace(finding, how=how)
    if world.archive:
        archive.check(world.archive, world.base.layout)
        judge = functools.partial(trial.judge, world.harness, case, final, _archived(world, life))
        how = "The first base backup was restored with the archive, and compared with the primary."
        for finding in workers.twice(judge(), judge, found).findings:
            yield replace(finding, how=how)


def _archived(world: World, life: Life) -> Image:
    """The base cluster with the archive's WAL, and what the primary has yet to archive."""
    assert world.archive
    files = [*(world.primary.node.data / "pg_wal").glob("0*"), *world.archive.glob("0*")]
    wal = {f"pg_wal/{file.name}": file.read_bytes() for file in files}
    target = f"recovery_target_timeline = {life.timeline}\n".encode()
    return world.base.image.with_files(wal | PROMOTING | {"postgresql.auto.conf": target})


@dataclass(frozen=True, kw_only=True)
class _Life(Recording):
    """With several timelines there is no replay from the start, so the clients' books decide."""

    template: Case
    archive: Path | None

    def as_recovered(self, image: Image) -> Image:
        if image.files.keys().isdisjoint(PROMOTING):
            return image
        return image.with_files(PROMOTING | dict(self._restored(image)))

    def _restored(self, image: Image) -> Iterator[tuple[str, bytes]]:
        """It could restore these again. A file is unlinked before its copy takes its name."""
        moves = [(n, step) for n, step in enumerate(self.history.steps) if isinstance(step, Move)]
        begun = {step.path for number, step in moves if number < image.point}
        restored = {step.path for _, step in moves if step.old and "RECOVERY" in step.old[1]}
        for path in (begun & restored) - image.files.keys():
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


def _lives(world: World, life: Life, scenario: Scenario) -> Iterator[Recording]:
    log = Log(world.servers[0].node.lives[0].history().until(0), world.base.layout)
    template = _case(world, life, promising=False)
    lasting = frozenset(each for each in world.facts if each.startswith(_LASTING))
    for server in world.servers:
        world.end_span(server)
        name, glossary = f"server {server.node.name}", Glossary(server.node.roles, world.relations)
        for folder, (start, end) in server.spans.items():
            if end > start:
                history = folder.history()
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
                )
