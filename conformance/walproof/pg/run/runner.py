"""Runs a scenario on real servers, and keeps all that its checkers need."""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from random import Random

from walproof.cluster import space
from walproof.cluster.node import Node, StartFailed
from walproof.crash import disk
from walproof.crash.history import History, Write
from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.pg.finding import Finding
from walproof.pg.harness import Harness
from walproof.pg.io import layout
from walproof.pg.io.log import Log
from walproof.pg.run import base_cluster, node_settings, standby, targets
from walproof.pg.run.blame import blaming
from walproof.pg.run.racing import Racing
from walproof.pg.run.recording import Glossary, Recording
from walproof.pg.run.topology import Topology
from walproof.pg.scenario import Scenario
from walproof.pg.streaming import events
from walproof.pg.streaming.pair import Pair
from walproof.pg.workload import Workload
from walproof.pg.workloads import tables
from walproof.pg.workloads.bookkeeper import CLIENTS, Bookkeeper
from walproof.pg.workloads.commit_watch import CommitWatch, told
from walproof.pg.workloads.random_sql import TRANSCRIPT
from walproof.spill import Spilled
from walproof.traces.replication import ReplicationConstants
from walproof.traces.values import Trace


@dataclass
class Run:
    # To be crash-tested.
    recordings: list[Recording] = field(default_factory=list)
    # By node: its data directory after the clean shutdown at the end.
    final: dict[str, Image] = field(default_factory=dict)
    # What was seen of the streams.
    replication: Trace | None = None
    # What the servers showed while they ran.
    findings: list[Finding] = field(default_factory=list)
    # Why the scenario did not reach its end, or did not test what it is for.
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    logs: dict[str, str] = field(default_factory=dict)
    # The places at which a statement was made to fail, or met a rival.
    faults: set[str] = field(default_factory=set)
    finished: bool = False


def record(harness: Harness, scenario: Scenario, random: Random) -> Run:
    run = Run()
    with Topology(harness, scenario) as nodes:
        books = Bookkeeper(nodes.observer)
        (_stream if scenario.streaming else _work)(nodes, books, random, run)
        run.logs |= {f"{name}.log": node.log() for name, node in nodes.servers.items()}
    return run


def record_recovery(harness: Harness, before: Recording, crashed: Image) -> Recording:
    """The recovery of a crash image that is known to recover, and the clean shutdown after it."""
    with Node(harness.box, harness.installed) as node:
        node.install(crashed, recorded=True)
        try:
            node.start(before.settings, harness.environment)
            node.shut_down()
        except StartFailed as error:
            space.blame_if_short(harness.box.root, str(error))
            raise NoVerdict(f"a recovery failed only when it was recorded:\n{error}") from error
        history = node.lives[0].history()
    last = before.case(crashed).told
    # Until then it only syncs every file, and those many points would crowd out the rest.
    first_change = next(
        number
        for number, step in enumerate(history.steps)
        if isinstance(step, Write) and not layout.is_dispensable(step.path)
    )
    return replace(
        before,
        history=history,
        span=range(first_change, len(history.steps) + 1),
        ledger=before.ledger and before.ledger.after_power_loss(crashed.point),
        told=[last._replace(point=0)] if last else [],
        sightings={},
        values=(),
        sql=[(0, before.sql_until(crashed.point))],
        setup=None,
        glossary=replace(before.glossary, processes=node.roles),
        crashed=(before, crashed),
    )


def _work(nodes: Topology, books: Bookkeeper, random: Random, run: Run) -> None:
    scenario, primary = nodes.scenario, nodes.add_server("primary")
    now = primary.lives[0].now
    watch = nodes.enter_context(CommitWatch(nodes.harness.box, now))
    nodes.environments["primary"] |= watch.environment
    racing, facts = Racing(nodes, random), set[str]()
    with blaming(nodes, run.findings, run.doubts):
        nodes.start("primary")
        replayable = _setting(primary, "wal_level") != "minimal"
        is_followed = (scenario.standby and replayable) or racing.node == "standby"
        follower = _follow(nodes) if is_followed else None
        if scenario.prelude:
            with primary.connect() as connection:
                scenario.prelude(connection.execute)
        racing.prepare()
        striker = racing.sabotage or racing.rivalry
        run.faults = striker.struck if striker else set()
        work = Workload(nodes, books, watch, random, striker)
        began, facts = nodes.observer.places(), work.witnessed.sql.facts
        facts.update([] if replayable else ["wal_level = minimal"])
        work.transcript.is_a_script = not (scenario.prelude or scenario.sweeps or scenario.rivals)
        try:
            with racing.running(watch):
                scenario.drive(work)
        finally:
            if transcript := work.witnessed.sql.transcript:
                run.logs[TRANSCRIPT] = "".join(transcript)
        ended, glossary = now(), _glossary(primary)
        if follower:
            standby.catch_up(primary, follower)
        primary.shut_down()
        if follower:
            followed = follower.lives[0].now()
            standby.promote(follower)
            follower.shut_down()
        run.finished = True
    if not run.finished:
        run.findings[:] = [replace(each, facts=each.facts | facts) for each in run.findings]
        return

    def recording(node: Node, history: History, last: int) -> Recording:
        safe = work.safe_from.get(node.name)
        first = (
            work.backup.began
            if work.backup and node is primary
            else (safe or began[node.name]).offset
        )
        return replace(
            _recording(nodes, node, history, first, last),
            ledger=books.ledger(node.name, history.steps_before) if work.keeps_books else None,
            replayable=replayable,
            facts=frozenset(facts),
            holds=[
                each.at(history.steps_before) for each in racing.holds if node.name == racing.node
            ],
            sql=[
                (history.steps_before(places[node.name].offset), text)
                for places, text in work.transcript.parts
            ],
            setup=_setup(nodes) if work.transcript.is_a_script else None,
            safe_from=history.steps_before(safe.offset) if safe else 0,
        )

    history = primary.lives[0].history()
    recorded = recording(primary, history, work.backup.ended if work.backup else ended)
    recorded = replace(
        recorded,
        glossary=glossary,
        told=Spilled(told(recorded, watch.reports, nodes.harness.settings)),
        sightings={} if work.backup else work.witnessed.witness.sightings(history.steps_before),
        values=[(history.steps_before(place), value) for place, value in work.values],
        backup=work.backup.label if work.backup else None,
    )
    run.recordings.append(recorded)
    run.final["primary"] = disk.as_read(history)
    run.findings += racing.findings + work.witnessed.witness.findings
    run.notes += racing.notes
    run.doubts += racing.doubts + work.doubts + work.witnessed.doubts()
    run.doubts += targets.missed(recorded, {*scenario.expects, *work.expects})
    # A shrunk program may do its harm without a commit.
    if not any(report.xid for report in watch.reports) and scenario.programs is None:
        run.doubts.append("the scenario committed no change that writes WAL")
    if follower:
        history = follower.lives[0].history()
        run.final["standby"] = disk.as_read(history)
        recorded = recording(follower, history.until(history.steps_before(followed)), followed)
        named = replace(recorded.glossary, relations=glossary.relations)
        run.recordings.append(replace(recorded, glossary=named))


def _setup(nodes: Topology) -> str:
    scripts = (file.read_text("utf-8-sig", "replace") for file in nodes.harness.setup)
    return "\n".join([*[tables.DEFINITIONS] * nodes.scenario.tables, *scripts])


def _follow(nodes: Topology) -> Node:
    if _setting(primary := nodes.servers["primary"], "max_wal_senders") == "0":
        raise NoVerdict("no standby can follow, as max_wal_senders is 0")
    follower = nodes.start("standby")
    standby.catch_up(primary, follower)
    return follower


def _stream(nodes: Topology, books: Bookkeeper, random: Random, run: Run) -> None:
    scenario = nodes.scenario
    # A client that waits ends only once its server has.
    with ThreadPoolExecutor(CLIENTS) as pool, blaming(nodes, run.findings, run.doubts):
        nodes.add_server("primary")
        pair = Pair(nodes, books, pool, random, run.findings)
        pair.begin()
        scenario.drive(pair)
        run.doubts += pair.end()
        run.finished = True
    lives = {node: [life.history() for life in of] for node, of in nodes.observer.lives.items()}
    slots = frozenset([scenario.slot] if scenario.slot else [])
    seen = nodes.observer.seen
    run.replication = events.decode(seen, lives, nodes.base.layout, ReplicationConstants(slots))
    if scenario.images and run.finished and not run.doubts:
        history = lives["standby"][0]
        first = next(each for each in seen if each.action == "Reply").places["standby"].offset
        ledger = books.ledger("standby", history.steps_before)
        recorded = _recording(nodes, nodes.servers["standby"], history, first, sys.maxsize)
        run.recordings.append(replace(recorded, ledger=ledger))
        run.doubts += targets.missed(run.recordings[0], scenario.expects)


def _recording(nodes: Topology, node: Node, history: History, first: int, last: int) -> Recording:
    """Power may fail between those two places in the journal."""
    return Recording(
        nodes.scenario,
        node.name,
        nodes.base,
        node_settings.chosen(nodes.harness, nodes.scenario, node.name),
        history,
        range(history.steps_before(first), history.steps_before(last) + 1),
        Log(history, nodes.base.layout),
        Glossary(
            {step.pid: node.name for step in history.steps if node.name != "primary"} | node.roles,
            nodes.base.relations,
        ),
        verify=nodes.harness.verify,
    )


def _setting(node: Node, name: str) -> str:
    with node.connect() as connection:
        [(value,)] = connection.execute("SELECT current_setting(%s)", [name])
    return str(value)


def _glossary(node: Node) -> Glossary:
    with node.connect() as connection:
        processes = connection.execute("SELECT pid, backend_type FROM pg_stat_activity").fetchall()
        return Glossary(node.roles | dict(processes), base_cluster.relations(connection))
