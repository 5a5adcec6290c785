"""Sets up what hooks a run's processes: a sweep, sabotage, rivalry, or checks of redo."""

import contextlib
from collections.abc import Callable, Iterator
from random import Random

import psycopg

from walproof.cluster.node import Node
from walproof.pg.finding import Finding
from walproof.pg.holds.gate import Gate
from walproof.pg.holds.hold import Hold
from walproof.pg.holds.places import Kinds
from walproof.pg.holds.rivalry import Rivalry
from walproof.pg.holds.sabotage import Sabotage
from walproof.pg.holds.sweep import BRIEF, FIRST, FURTHER, OF_CHECKPOINTS, Sweep
from walproof.pg.run import standby
from walproof.pg.run.topology import Topology
from walproof.pg.workloads import edges
from walproof.pg.workloads.commit_watch import CommitWatch
from walproof.pg.workloads.disturber import Disturber

_MOST_HOLDS = 120
_MOST_XIDS_TO_AN_EDGE = 60
_CHANCE_OF_A_CHECKPOINT, _SHARE_AT_LWLOCKS = 0.3, 0.6


class Racing:
    """Make it before the servers start. It does nothing in a scenario that has none."""

    def __init__(self, nodes: Topology, random: Random) -> None:
        self._nodes, self._random, scenario = nodes, random, nodes.scenario
        # Each sweep gets few seeds, so they do not all go on with the same plan.
        turn = nodes.harness.seed + len(scenario.name) if nodes.harness.seed > 1 else 0
        self._plan = FURTHER[turn % len(FURTHER)] if nodes.harness.seed else FIRST
        self._plan = BRIEF if scenario.races else self._plan
        self._plan = OF_CHECKPOINTS if scenario.holds_checkpoints else self._plan
        settings = {**scenario.settings, **nodes.harness.settings}
        if self._plan.racer == "a restartpoint" and settings.get("wal_level") == "minimal":
            self._plan = FURTHER[0]
        # The server whose processes are held.
        of_redo = scenario.sweeps and self._plan.racer == "a restartpoint"
        self.node = "standby" if of_redo else "primary"
        self.sabotage: Sabotage | None = None
        self.rivalry: Rivalry | None = None
        self.holds: list[Hold] = []
        self.findings: list[Finding] = []
        self.doubts: list[str] = []
        self.notes: list[str] = []
        self._is_gated = (
            scenario.sweeps or scenario.sabotage or scenario.rivals or scenario.checks_redo
        )
        if scenario.checks_redo:
            nodes.environments["primary"]["WALPROOF_SAMPLES"] = "1"
        # One that a default run has is to stay short.
        is_further = scenario.sweeps and scenario.long and nodes.harness.seed
        self._at_lwlocks = bool(is_further) and random.random() < _SHARE_AT_LWLOCKS
        if self._is_gated:
            gate = Gate(nodes.harness.box, scenario.rivals, self._at_lwlocks)
            self._gate = nodes.enter_context(gate)
            for name in ("primary", "standby") if scenario.rivals else [self.node]:
                nodes.environments[name] |= self._gate.environment

    def prepare(self) -> None:
        nodes, random = self._nodes, self._random
        if nodes.scenario.sabotage:
            self.sabotage = Sabotage(self._gate, self._kinds(), nodes.harness.tried, random)
        if nodes.scenario.rivals:
            self.rivalry = Rivalry(self._gate, self._kinds(), random, *nodes.servers.values())
        if nodes.scenario.sweeps and nodes.harness.seed and random.random() < 0.5:
            # So that the counters pass the end of a page somewhere in the workload.
            with nodes.servers["primary"].connect() as connection:
                unit = random.choice(["offsets", "members"])
                edges.of_multixacts(connection, unit, random.randrange(4))
                edges.of_xids(connection, random.randrange(_MOST_XIDS_TO_AN_EDGE))

    @contextlib.contextmanager
    def running(self, watch: CommitWatch) -> Iterator[None]:
        scenario = self._nodes.scenario
        with self._sweeping(watch) if scenario.sweeps else contextlib.nullcontext():
            yield
        needed = ["XLogInsert"] * self._is_gated + ["LockBuffer"] * scenario.rivals
        needed += ["LWLockAcquire"] * self._at_lwlocks
        for name in (each for each in needed if each not in self._gate.hooked):
            self.doubts.append(f"{name} cannot be hooked in this build or on this processor")
        if self.rivalry:
            self.holds = self.rivalry.holds()

    @contextlib.contextmanager
    def _sweeping(self, watch: CommitWatch) -> Iterator[None]:
        nodes, harness = self._nodes, self._nodes.harness
        held, primary = nodes.servers[self.node], nodes.servers["primary"]
        # A further run stays short, so that the search can turn elsewhere.
        is_further = harness.deadline or self._at_lwlocks or nodes.scenario.programs is not None
        most = _MOST_HOLDS if is_further else None
        sweep = Sweep(held, self._plan, self._kinds(), harness.tried, most, self._random)
        after_commit = sweep.after_commit if held is primary else self._checkpointing(primary)
        with sweep.running(self._gate):
            with watch.running(after_commit):
                yield
            if held is not primary:
                standby.catch_up(primary, held)
        self.holds, self.findings = sweep.holds(), sweep.findings
        if missed := sweep.passed_over():
            self.notes.append(f"the sweep passed over {missed} place(s), as it was busy elsewhere")
        # A search may have tried every place already.
        lacks_holds = nodes.scenario.holds_checkpoints and not (self.holds or harness.tried)
        if not sweep.was_reached or lacks_holds:
            self.doubts.append("no process came to a place where it could be held")

    def _checkpointing(self, primary: Node) -> Callable[[], None]:
        """A restartpoint needs a checkpoint record that none has used."""
        disturber, allowed = Disturber(primary, None, self._random), iter([True] * _MOST_HOLDS)

        def after_commit() -> None:
            if self._random.random() < _CHANCE_OF_A_CHECKPOINT and next(allowed, None):
                with contextlib.suppress(psycopg.Error):
                    disturber.checkpoint()

        return after_commit

    def _kinds(self) -> Kinds:
        nodes = self._nodes
        return nodes.harness.rmgrs.load(nodes.base.image, nodes.servers["primary"].settings)
