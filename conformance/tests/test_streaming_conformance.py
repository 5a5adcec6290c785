import re
from collections import Counter

import pytest
from msgspec.structs import replace

from walproof import paths
from walproof.conform import graph, job, mutants, probe, session, streaming_graph, streaming_machine
from walproof.traces import file
from walproof.traces import job as trace_job
from walproof.traces.checker import Checkers
from walproof.traces.streaming import LEVELS, STANDBY, STREAMING

SUITES = {suite.name: suite for suite in streaming_machine.SUITES}
MUTANTS = {mutant.name: mutant for mutant in mutants.load() if mutant.suite in SUITES}
HOLE = 0
OFTEN = 5
# What a suite must meet by itself.
EARLY_CASES = {"early WAL lost", "other record at a lost position", "small send held back"}
NEEDED = {"flush_first": set(), "staged": EARLY_CASES, "overlapped": EARLY_CASES | {"hole"}}


@pytest.fixture(scope="module")
def checkers():
    with Checkers() as running:
        yield running


class Watched(session.Session):
    """Counts the hard cases that the runs meet."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.met = Counter()

    def begin(self, command):
        self.lost, self.matched = {}, False
        super().begin(command)

    def take(self, action, **command):
        before = self.state if self.trace.steps else None
        taken = super().take(action, **command)
        if before:
            cases = self._taken(action, before, self.state) if taken else self._declined(action)
            self.met.update({case: int(bool(met)) for case, met in cases.items()})
        return taken

    def _declined(self, action):
        primary, link, sender = (
            self.state.primary,
            self.state.link[STANDBY],
            self.state.sender[STANDBY],
        )
        return {
            "back-pressure": action == "ReceiveWal" and link.to_standby,
            "WAL buffers full": action == "PrimaryInsert" and primary.state == "running",
            "shutdown waits": action == "FinishShutdown" and primary.state == "stopping",
            "small send held back": action == "SendWal"
            and link.open
            and sender.early
            and primary.written <= sender.sent == len(primary.wal) - 1,
        }

    def _taken(self, action, before, after):
        old, new, receiver = (
            before.standby[STANDBY],
            after.standby[STANDBY],
            before.receiver[STANDBY],
        )
        held = old.wal[: receiver.written] + receiver.buffer
        is_fault = action in ("PrimaryCrash", "PrimaryPowerLoss")
        lost = dict(list(enumerate(held, 1))[len(after.primary.wal) :]) if is_fault else {}
        self.lost |= lost
        self.matched = action == "CompareTail" or (self.matched and action != "Connect")
        replayed = action == "Replay" and new.applied[-1]
        has_tail = self.suite.constants.protocol == "overlapped" and new.bound < len(new.wal)
        loses_power = action == "StandbyPowerLoss"
        promotes = action == "Promote" and has_tail
        released = {commit.level for commit in after.acknowledged - before.acknowledged}
        return {
            "early WAL lost": lost,
            "other record at a lost position": replayed
            and self.lost.pop(len(new.applied), replayed) != replayed,
            "primary loses written WAL": after.primary.written < before.primary.written,
            "hole": HOLE in new.wal and loses_power,
            "restart from a restartpoint": action == "StandbyRestart" and new.applied,
            "restart with a tail": action == "StandbyRestart" and has_tail,
            "restart during promotion": action == "StandbyRestart"
            and after.promotion.node != "none",
            "cut after a match": action == "CutTail" and self.matched,
            "cut of several records": action == "CutTail" and len(old.wal) - len(new.wal) > 1,
            "power loss before a cut is synced": loses_power and len(old.synced) > len(old.wal),
            "cut record comes back": loses_power and len(new.wal) > len(old.wal),
            "promotion with a tail": promotes,
            "acknowledged commit in the tail": promotes
            and any(c.position > new.bound and c.level == "on" for c in after.acknowledged),
            **{f"commit at {level}": level in released for level in LEVELS},
        }


def explore(suite, impl, checkers, seed=0):
    with probe.Probe(STREAMING, probe.build(STREAMING, impl)) as rig:
        runs = Watched(suite, rig, checkers.get(STREAMING, suite.constants))
        return runs, session.explore(runs, seed, job.DEFAULT_EXAMPLES, shrink=False)


@pytest.mark.deep
def test_the_default_run_takes_every_action_and_often_meets_the_hard_cases(checkers):
    taken, met = Counter(), Counter()
    for suite in SUITES.values():
        runs, failure = explore(suite, paths.IMPL, checkers)
        assert failure is None
        assert all(runs.met[case] for case in NEEDED[suite.constants.protocol])
        taken.update(runs.taken)
        met.update(runs.met)

    assert [action for action in STREAMING.actions if taken[action] < OFTEN] == []
    assert [case for case, count in met.items() if count < OFTEN] == []


@pytest.mark.parametrize("name", ["tail-dropped-on-reconnect", "promotion-stops-at-bound"])
def test_the_default_run_rejects_the_tempting_fixes(name, checkers, tmp_path):
    mutants.plant(MUTANTS[name], paths.IMPL, tmp_path)
    _, failure = explore(SUITES[MUTANTS[name].suite], tmp_path, checkers)
    assert failure and failure.violated == "ConformsToSpec"


def test_each_step_of_the_engine_is_named_for_a_traced_action():
    header = (paths.IMPL / "src/streaming/streaming.h").read_text()
    steps = {step.title().replace("_", "") for step in re.findall(r"wp_step_(\w+)\(", header)}
    handshake = {"ConnectRequest", "ConnectAdmit", "ConnectAccept", "ConnectFinish"}
    assert steps - STREAMING.actions.keys() == handshake


@pytest.mark.deep
def test_replay_reaches_a_cut_over_two_files(tmp_path):
    mutants.plant(MUTANTS["cut-spares-later-segments"], paths.IMPL, tmp_path)
    model = streaming_graph.GRAPHS[-1]
    result = graph.replay(model, probe.build(STREAMING, tmp_path), tmp_path, "", None)
    assert (result.outcome, result.property) == ("violated", "HasEveryTransition")
    assert "cannot take CutTail" in result.cause


@pytest.mark.parametrize(
    ("name", "action", "change", "difference"),
    [
        (
            "lost-early-wal",
            "Replay",
            {"applied": (3, 1)},
            "applied: expected <<3, 2>>, actual <<3, 1>>",
        ),
        (
            "overlapped-cut",
            "CutTail",
            {"synced": (1,)},
            "synced: expected <<1, 1, 1>>, actual <<1>>",
        ),
    ],
)
def test_a_saved_trace_holds_until_it_is_altered(tmp_path, name, action, change, difference):
    saved = paths.TRACES / f"streaming-{name}.ndjson"
    trace = file.read(saved)
    number = max(n for n, step in enumerate(trace.steps) if step.action == action)
    step = trace.steps[number]
    standby = {STANDBY: replace(step.state.standby[STANDBY], **change)}
    trace.steps[number] = replace(step, state=replace(step.state, standby=standby))
    file.write(tmp_path / "altered.ndjson", trace)

    genuine, altered = trace_job.check([saved, tmp_path / "altered.ndjson"])
    assert genuine.outcome == "holds"
    assert (altered.outcome, altered.steps) == ("violated", number)
    assert f"standby.{STANDBY}.{difference}" in altered.cause
