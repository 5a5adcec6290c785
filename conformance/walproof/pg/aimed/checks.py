"""Has TLC find a model's counterexample, acts it out, and judges the crash that it ends in."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from psycopg import sql

from walproof.cluster.node import Node
from walproof.crash.disk import Disk, Survival, everything_survives, nothing_survives
from walproof.crash.history import Step, Write
from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.pg.aimed import schedule, steps
from walproof.pg.aimed.director import Director
from walproof.pg.aimed.schedule import Schedule
from walproof.pg.aimed.steps import Table
from walproof.pg.finding import Examination, Finding
from walproof.pg.harness import Harness
from walproof.pg.holds.gate import Gate
from walproof.pg.io import layout
from walproof.pg.io.log import Log, redo_points
from walproof.pg.run import node_settings, standby
from walproof.pg.run.blame import blaming
from walproof.pg.run.recording import Glossary, Recording
from walproof.pg.run.topology import Topology
from walproof.pg.scenario import Scenario
from walproof.pg.search import workers
from walproof.tools import tlc, tlc_output

_SECONDS_FOR_TLC = 600
_SECTOR = 512
# A standby's WAL is then removed as soon as the model's is.
_OF_A_STANDBY = {"wal_keep_size": "0"}
_FOR_EVICTIONS = {"shared_buffers": "1MB"}


def examine(harness: Harness, scenario: Scenario, found: Examination, label: str) -> None:
    model = steps.models()[scenario.name]
    table = steps.load(model.folder)
    found.notes.append(f"the steps are those of: walproof check {model.entry.name}")
    for each in schedule.of(table, _counterexample(scenario.name)):
        recording, points = _record(harness, scenario, table, each, found)
        found.holds += len(recording.holds)
        found.reached.update(key for hold in recording.holds for key in hold.keys)
        for image in _images(recording, points, each):
            if workers.search(harness, _for(recording, image), iter([[image]]), found, label):
                return


@functools.cache
def _counterexample(scenario: str) -> Sequence[tlc_output.Step]:
    model = steps.models()[scenario]
    run = tlc.check(tlc.jar(), tlc.Job(model.module, model.config, brief=True), _SECONDS_FOR_TLC)
    if run.outcome != "violated":
        raise NoVerdict(f"{model.entry.name} gave no counterexample: {run.cause or 'it holds'}")
    return run.behaviour


def _record(
    harness: Harness, scenario: Scenario, table: Table, plan: Schedule, found: Examination
) -> tuple[Recording, range]:
    """With the points from the last cue to the crash."""
    name = "standby" if plan.has("replay") else "primary"
    scenario = replace(
        scenario,
        standby=name == "standby",
        settings=table.configuration | (_FOR_EVICTIONS if plan.has("evict") else {}),
        standby_settings=_OF_A_STANDBY,
    )
    findings: list[Finding] = []
    doubts: list[str] = []
    with Topology(harness, scenario) as nodes:
        gate = nodes.enter_context(Gate(harness.box))
        nodes.environments[name] |= gate.environment
        with blaming(nodes, findings, doubts):
            primary = nodes.start("primary")
            node = nodes.start(name) if scenario.standby else primary
            director = Director(primary, node, harness.rmgrs.load(nodes.base.image, node.settings))
            _set_up(primary, node, table, plan, director)
            sessions = {cue.turn.session: director.session_for(cue.turn) for cue in plan.cues}
            for session in sessions.values():
                session.execute(table.warm_up)
            roles = {session.info.backend_pid: "client backend" for session in sessions.values()}
            began = node.lives[0].now()
            crash = director.act(gate, plan, sessions)
        found.logs |= {f"{each.name}.log": each.log() for each in nodes.servers.values()}
        for finding in findings:
            found.add(finding)
        if findings or doubts:
            raise NoVerdict(doubts[0] if doubts else "the counterexample was not acted out")
        history = node.lives[0].history()
    notes = (f"{each} waited for a held process" for each in sorted(director.waited))
    found.notes += [note for note in notes if note not in found.notes]
    point = history.steps_before
    recording = Recording(
        scenario,
        name,
        nodes.base,
        node_settings.chosen(harness, scenario, name),
        history,
        range(point(began), point(crash[-1]) + 1),
        Log(history, nodes.base.layout),
        Glossary(node.roles | roles, nodes.base.relations),
        verify=harness.verify,
        replayable=node.settings.get("wal_level") != "minimal",
        holds=sorted((hold.at(point) for hold in director.holds), key=lambda hold: hold.began),
        stops_early="first consistent point" in plan.crashes,
    )
    return recording, range(point(crash[0]), recording.span.stop)


def _set_up(primary: Node, node: Node, table: Table, plan: Schedule, director: Director) -> None:
    """As in the model's first state, all is on disk and behind the redo point."""
    if fixed := plan.changed_settings & node.settings.keys():
        raise NoVerdict(f"the scenario must change {min(fixed)}, which -c fixes")
    with primary.connect() as connection:
        for setting, value in plan.settings.items():
            change = sql.SQL("ALTER SYSTEM SET {} = {}").format(sql.Identifier(setting), value)
            connection.execute(change)
        connection.execute("SELECT pg_reload_conf()")
        for statement in table.setup:
            connection.execute(statement)
        director.settle()
        connection.execute("CHECKPOINT")
    if node is not primary:
        standby.catch_up(primary, node)
        with node.connect() as connection:
            connection.execute("CHECKPOINT")


def _images(recording: Recording, points: range, plan: Schedule) -> Iterator[Image]:
    """At the end, and before any checkpoint that the server began by itself could mend things."""
    fates: list[Survival] = [everything_survives]
    if "power loss" in plan.crashes:
        fates += [nothing_survives, functools.partial(_wal_and_pages, None)]
        fates += [functools.partial(_wal_and_pages, recording.layout.block_size)] * plan.tears
    mending = {point for point, _ in redo_points(recording.history) if point in points}
    disk, seen = Disk(recording.history, _SECTOR), set[object]()
    for point in sorted({*mending, points[-1]}):
        disk.advance(point)
        for image in map(disk.crash, fates):
            if (content := image.fingerprint(layout.is_dispensable)) not in seen:
                seen.add(content)
                yield image


def _wal_and_pages(torn_size: int | None, step: Step, sectors: int) -> Sequence[bool]:
    """The WAL survives and, given the size of pages to tear, the first sector of each."""
    if torn_size and isinstance(step, Write) and layout.first_page(step.path):
        return [sector * _SECTOR % torn_size == 0 for sector in range(sectors)]
    return (step.path.startswith("pg_wal/"),) * sectors


def _for(recording: Recording, image: Image) -> Recording:
    """A promoted standby recovers as a primary does, and no replay follows it to its timeline."""
    if recording.node == "primary" or "standby.signal" in image.files:
        return recording
    return replace(recording, node="primary", replayable=False)
