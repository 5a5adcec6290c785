"""Runs one life cycle, and compares its servers in the end."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace
from random import Random

import psycopg

from walproof.cluster.node import StartFailed
from walproof.crash import image
from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.pg.case import Case
from walproof.pg.finding import Examination, Finding
from walproof.pg.harness import Harness
from walproof.pg.io import layout
from walproof.pg.lifecycle import archive, blame, lives, narration, remains
from walproof.pg.lifecycle.administrator import reconfigure
from walproof.pg.lifecycle.backups import INCREMENTAL
from walproof.pg.lifecycle.life import Life
from walproof.pg.lifecycle.server import Broken
from walproof.pg.lifecycle.world import Keeping, World
from walproof.pg.outcome import story
from walproof.pg.run import base_cluster, node_settings
from walproof.pg.run.recording import PROMOTING, Glossary
from walproof.pg.scenario import Scenario
from walproof.pg.search import trial, workers
from walproof.pg.workloads.programs import Program
from walproof.pg.workloads.random_sql import TRANSCRIPT
from walproof.results import Event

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
        # A power loss leaves our files with an ancient time, by which summaries would expire.
        options |= {"summarize_wal": "on", "wal_summary_keep_time": "0"}
    options["wal_keep_size"] = "1GB" if keeping == "wal_keep_size" else "0"
    settings = _SETTINGS | options | node_settings.chosen(harness, scenario, "primary")
    if harness.standby_settings:
        found.notes.append("--standby-c is not used in a life cycle, whose servers change roles")
    random, timeline = Random(f"{program} {harness.seed}"), list[Event]()
    base = harness.base(replace(scenario, aged=age == "aged"))
    with World(harness, base, settings, kept, random) as world, _telling_where(world, timeline):
        life, failure, findings = None, None, list[Finding]()
        try:
            life = Life(world)
            for step, each in enumerate(verbs, 1):
                # A further run of a search ends with its time.
                if harness.is_out_of_time():
                    break
                timeline.append(narration.event(step, each, life.name_of))
                life.do(each)
            timeline.append(Event(len(verbs) + 1, "walproof", "has every server catch up"))
            findings.extend(_at_the_end(world, life, found))
        except (Broken, StartFailed, psycopg.Error) as error:
            findings, failure = [*findings, blame.for_error(world, error)], error
        finally:
            for server in world.servers:
                server.node.halt()
            found.logs = {f"{each.node.name}.log": each.node.log() for each in world.servers}
            found.logs[TRANSCRIPT] = "".join(world.sql.transcript)
        found.steps = len(timeline)
        world.facts |= world.sql.facts | blame.logged_facts(world)
        if skipped := blame.skipped_prepare(world):
            findings, life = [skipped], None
        if findings or world.aside:
            world.facts |= story.of_settings(settings, world.base)
            world.facts |= blame.facts_of_last_lives(world)

        def tell(finding: Finding) -> Finding:
            told = replace(finding, timeline=tuple(timeline), facts=frozenset(world.facts))
            told = replace(told, cause=story.with_names(Glossary({}, world.relations), told.cause))
            return replace(told, how=f"{_STEPS} {finding.how}".strip(), settings=settings)

        for broken in world.aside:
            told = tell(broken.finding)
            found.add(replace(told, facts=told.facts | {INCREMENTAL}))
        for finding in findings:
            told = tell(finding)
            if life and failure and finding is findings[-1] and not found.excuse(told):
                told = _with_remains(world, life, told, failure)
            if not found.add(told).known:
                break
        if life and not failure and not found.new():
            lives.crash(world, scenario, _case(world, life, promising=False), found, label)


@contextlib.contextmanager
def _telling_where(world: World, timeline: list[Event]) -> Iterator[None]:
    """A run without a verdict has no folder for its logs."""
    try:
        yield
    except NoVerdict as error:
        step = [f"The last step: {each.actor} {each.does}" for each in timeline[-1:]]
        said = [f"The log of {each.name}:\n{world.words(each)}" for each in world.servers]
        raise NoVerdict("\n".join([str(error), *step, *said])) from error


def _with_remains(world: World, life: Life, finding: Finding, failure: Exception) -> Finding:
    named = [each for each in world.servers if each.name in finding.cause] or [world.primary]
    server = min(named, key=lambda each: finding.cause.find(each.name))
    broken = failure if isinstance(failure, Broken) else Broken("")
    case = replace(_case(world, life, broken.promised), seen=broken.seen)
    return replace(finding, explain=remains.explainer(world.harness, server, case))


def _case(world: World, life: Life, promising: bool) -> Case:
    sizes, ledger = world.base.layout, life.work.ledger(promising)
    settings = {**world.settings, **world.changed, "archive_mode": "off"}
    # Without the older WAL it fails, and then holds up a shutdown for ten seconds.
    settings |= {"summarize_wal": "off"} if world.harness.installed.major >= 17 else {}
    case = Case(settings, None, sizes.checksums, sizes.block_size, ledger, ())
    is_flipped = "track_commit_timestamp" in world.changed
    return replace(case, has_the_same_timestamps=not is_flipped, has_crashed=world.has_crashed)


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
        try:
            archive.check(world.archive, world.base.layout)
        except Broken as broken:
            yield broken.finding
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
