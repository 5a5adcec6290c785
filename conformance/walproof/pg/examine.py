"""Records a scenario, and puts the run through every checker. Nothing is saved here."""

import functools
from dataclasses import replace
from random import Random
from typing import Literal

from walproof import progress
from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.pg.checkers import io_rules, replication_rules
from walproof.pg.finding import Examination
from walproof.pg.harness import Harness
from walproof.pg.holds.hold import Hold
from walproof.pg.outcome import story
from walproof.pg.run import runner
from walproof.pg.run.recording import Recording
from walproof.pg.run.runner import Run
from walproof.pg.scenario import Scenario
from walproof.pg.search import hot_standby, images, trial, wal_ends, workers

_HOT_STANDBYS, _WAL_ENDS = 6, 6


def examine(harness: Harness, scenario: Scenario, found: Examination, label: str) -> None:
    """Raises blame.Refused if a server will not run."""
    random = Random(f"{scenario.name} {harness.seed}")
    run = runner.record(harness, scenario, random)
    found.logs, found.doubts = run.logs, found.doubts + run.doubts
    found.notes += run.notes
    found.reached |= run.faults
    found.holds += len(run.faults)
    for finding in run.findings:
        found.add(finding)
    if run.replication:
        progress.say(f"{label}: saw {len(run.replication.steps) - 1} events")
        replication_rules.check(run.replication, harness.checkers, found)
    try:
        if run.recordings and not found.has_damage():
            _crash(harness, run, random, found, label)
    except NoVerdict as error:
        found.doubt(str(error))


def _crash(harness: Harness, run: Run, random: Random, found: Examination, label: str) -> None:
    first = run.recordings[0]
    if first.node == "primary":
        progress.say(
            f"{label}: recorded {len(first.told):,} commits in {len(first.span):,} I/O steps"
        )
    if not first.replayable:
        found.notes.append("under wal_level = minimal nothing can be compared with a replay")
        if not (first.ledger or first.verify or first.sightings):
            found.doubt("no checker knows which rows there should be; give --verify")
    for recording in () if first.scenario.redoes_more else run.recordings:
        io_rules.check(harness, recording, found, label)
        if found.has_damage():
            return
    live = trial.Judgement()
    if "primary" in run.final:
        live = check_end(harness, first, run.final["primary"], "live", found)
    first, *others = (replace(each, samples=live.samples) for each in run.recordings)
    if "standby" in run.final and not found.has_damage():
        check_end(harness, first, run.final["standby"], "promoted", found)
    if first.scenario.checks_redo:
        if "standby" not in run.final and not found.has_damage():
            found.doubt("no standby has checked the redo of any record")
        return

    def judging(hold: Hold) -> None:
        found.holds += 1
        found.reached.update(hold.keys)

    for held in (first, *others):
        if held.holds and not found.has_damage():
            workers.search(harness, held, images.after_holds(held, judging), found, label)
    for whole in (first, *others):
        before = found.crash_images
        for recording, crashed in images.of(harness, whole, random):
            if found.has_damage() or workers.search(harness, recording, crashed, found, label):
                return
        if found.crash_images == before and not harness.is_out_of_time():
            found.doubt(f"no crash image of the {whole.node} was recovered")
    if "primary" in run.final and not (first.backup or images.is_long(first)):
        _inside_operations(harness, first, live, random, found, label)


def _inside_operations(
    harness: Harness,
    primary: Recording,
    live: trial.Judgement,
    random: Random,
    found: Examination,
    label: str,
) -> None:
    """For the broad workloads."""
    scenario = primary.scenario
    if not (scenario.standby or scenario.sweep or scenario.sweeps):
        return
    if primary.replayable:
        count = max(1, _HOT_STANDBYS // scenario.examples // (1 + scenario.sweeps))
        hot_standby.check(harness, primary, live.rows, count, random, found)
    count, tried = max(1, _WAL_ENDS // scenario.examples), harness.tried | harness.wal_ends
    for recording, image in wal_ends.of(primary, count, tried, random):
        if found.has_damage() or workers.search(harness, recording, iter([[image]]), found, label):
            return
        assert recording.wal_ends_at
        found.reached.add(key := wal_ends.key(recording.wal_ends_at))
        harness.wal_ends.add(key)


def check_end(
    harness: Harness,
    primary: Recording,
    final: Image,
    origin: Literal["live", "promoted"],
    found: Examination,
) -> trial.Judgement:
    """A server that was shut down cleanly must equal a replay of all the primary's WAL."""
    final = replace(final, point=len(primary.history.steps))
    case = replace(primary.case(final), other_settings=None, origin=origin, seen={})
    judge = functools.partial(trial.judge, harness, case, final, primary.reference(None))
    judgement = workers.twice(judge(), judge, found)
    for finding in judgement.findings:
        if origin == "live" and finding.cause.startswith("--verify"):
            raise NoVerdict(f"it fails on the live server too, with no crash: {finding.cause}")
        if not found.add(story.told(primary, finding)).known:
            break
    return judgement
