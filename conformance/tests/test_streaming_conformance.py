from collections import Counter

import pytest
from msgspec.structs import replace

from walproof import paths
from walproof.conform import job, mutants, probe, session, streaming_machine
from walproof.traces import file
from walproof.traces import job as trace_job
from walproof.traces.checker import Checkers
from walproof.traces.streaming import STREAMING

SUITES = {suite.name: suite for suite in streaming_machine.SUITES}
MUTANTS = [mutant for mutant in mutants.load() if mutant.suite in SUITES]
EARLY_CASES = {"early WAL lost", "other record at a lost position", "early WAL at promotion"}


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
        self.lost, self.has_tail, self.dropped_early = {}, False, False
        super().begin(command)

    def take(self, action, **command):
        before = self.state if self.trace.steps else None
        taken = super().take(action, **command)
        if before:
            cases = self._cases(action, taken, before, self.state)
            self.met.update({case: int(bool(met)) for case, met in cases.items()})
        return taken

    def _cases(self, action, taken, before, after):
        held = before.standby.wal + before.receiver.buffer
        lost = dict(list(enumerate(held, 1))[len(after.primary.wal) :] if taken else [])
        is_fault = action in ("PrimaryCrash", "PrimaryPowerLoss")
        if is_fault:
            self.lost |= lost
        if action == "StopReceiver" and taken:
            self.dropped_early = len(held) > before.primary.flushed
        if action == "Promote" and not taken:
            self.has_tail = not after.receiver.running
        replayed = action == "Replay" and taken and after.standby.applied[-1]
        promoted = action == "Promote" and taken
        return {
            "early WAL lost": is_fault and lost,
            "other record at a lost position": replayed
            and self.lost.pop(len(after.standby.applied), replayed) != replayed,
            "early WAL at promotion": promoted and self.dropped_early,
            "back-pressure": action == "ReceiveWal" and not taken and after.link.to_standby,
            "promotion with a tail": promoted and self.has_tail,
            "promotion after a commit": promoted and after.acknowledged,
            "standby loses written WAL": len(after.standby.wal) < len(before.standby.wal),
            "primary loses written WAL": after.primary.written < before.primary.written,
        }


def explore(suite, impl, checkers, seed=0):
    with probe.Probe(STREAMING, probe.build(STREAMING, impl)) as rig:
        runs = Watched(suite, rig, checkers.get(STREAMING, suite.constants))
        return runs, session.explore(runs, seed, job.DEFAULT_EXAMPLES, shrink=False)


@pytest.mark.parametrize("name", SUITES)
def test_the_default_run_takes_every_action_and_often_meets_the_hard_cases(name, checkers):
    runs, failure = explore(SUITES[name], paths.IMPL, checkers)
    is_staged = SUITES[name].constants.protocol == "staged"

    assert failure is None
    untaken = STREAMING.actions.keys() - (+runs.taken).keys()
    assert untaken == (set() if is_staged else {"AnnounceFlush"})
    rare = {case for case, count in runs.met.items() if count < 3}
    assert rare == (set() if is_staged else EARLY_CASES)


@pytest.mark.parametrize("mutant", MUTANTS, ids=lambda mutant: mutant.name)
def test_the_default_run_rejects_each_mutant(mutant, checkers, tmp_path):
    mutants.plant(mutant, paths.IMPL, tmp_path)
    _, failure = explore(SUITES[mutant.suite], tmp_path, checkers)
    assert failure and failure.violated == "ConformsToSpec"


def test_the_saved_trace_holds_until_a_lost_record_is_applied_in_it(tmp_path):
    saved = paths.TRACES / "streaming-lost-early-wal.ndjson"
    trace = file.read(saved)
    number = max(n for n, step in enumerate(trace.steps) if step.action == "Replay")
    step = trace.steps[number]
    standby = replace(step.state.standby, applied=(3, 1))
    trace.steps[number] = replace(step, state=replace(step.state, standby=standby))
    file.write(tmp_path / "altered.ndjson", trace)

    genuine, altered = trace_job.check([saved, tmp_path / "altered.ndjson"])
    assert genuine.outcome == "holds"
    assert (altered.outcome, altered.steps) == ("violated", number)
    assert "standby.applied: expected <<3, 2>>, actual <<3, 1>>" in altered.cause
