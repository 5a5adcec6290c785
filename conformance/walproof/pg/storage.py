"""Runs one `storage-…` scenario: records it, checks its I/O, and recovers its crash images."""

import functools
from dataclasses import replace
from random import Random

from walproof import progress
from walproof.pg import recording, recovery, saved, search, story, trials
from walproof.pg.io.review import review
from walproof.pg.recording import Recording
from walproof.pg.recovery import Failure
from walproof.pg.scenarios import Scenario
from walproof.pg.setup import Setup
from walproof.results import Result


def test(setup: Setup, scenario: Scenario, label: str) -> Result:
    random = Random(f"{scenario.name} {setup.seed}")
    try:
        first = recording.record(
            setup.box, setup.installed, setup.cluster, scenario, setup.settings, random
        )
    except recording.Refused as refusal:
        cause = f"the server refuses to run without data checksums:\n{refusal}"
        return Result(name=scenario.name, outcome="holds", seconds=0, cause=cause)
    commits, steps = len(first.ledger.commits), len(first.span)
    progress.say(f"{label}: recorded {commits:,} commits in {steps:,} I/O steps")
    # The aimed images are of a power loss, even where the sampled ones are backups.
    plain = replace(first, backup=None)
    io = review(plain, functools.partial(recovery.recover, setup.box, setup.installed, plain))
    if (aimed := io.confirmed) and aimed.failure:
        return io.added_to(_violated(setup, plain, aimed.failure, aimed.judged), setup.out)
    return io.added_to(_sample(setup, first, random, label), setup.out)


def _sample(setup: Setup, first: Recording, random: Random, label: str) -> Result:
    name, judged = first.scenario.name, 0
    for recorded, images in trials.of(setup.box, setup.installed, first, random):
        found = search.first_failure(
            images,
            functools.partial(recovery.recover, setup.box, setup.installed, recorded),
            functools.partial(_show_progress, label, judged),
        )
        judged += found.judged
        if found.failure:
            return _violated(setup, recorded, found.failure, judged)
        if found.doubt or not found.judged:
            cause = found.doubt or "there was no crash image to recover"
            return Result(
                name=name, outcome="inconclusive", seconds=0, crash_images=judged, cause=cause
            )
    return Result(name=name, outcome="holds", seconds=0, crash_images=judged)


def _violated(setup: Setup, recorded: Recording, failure: Failure, judged: int) -> Result:
    scenario = recorded.scenario
    folder = saved.new_folder(setup.out, scenario.name)
    result = Result(
        name=scenario.name,
        outcome="violated",
        seconds=0,
        property=failure.violation.property,
        crash_images=judged,
        cause=failure.violation.cause,
        timeline=story.timeline(recorded, failure),
        saved=str(folder),
        repeat=setup.repeat(scenario.name),
    )
    saved.save(folder, result, setup.installed, recorded, failure)
    return result


def _show_progress(label: str, earlier: int, count: int) -> None:
    progress.say(f"{label}: {earlier + count} crash images")
