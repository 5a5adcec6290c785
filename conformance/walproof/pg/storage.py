"""Runs one `storage-…` scenario: records it, checks its I/O, and recovers its crash images."""

from random import Random

from walproof import progress
from walproof.pg import generated, recording
from walproof.pg.examination import examine
from walproof.pg.scenarios import Scenario
from walproof.pg.setup import Setup
from walproof.results import Result


def test(setup: Setup, scenario: Scenario, label: str) -> Result:
    if scenario.programs is not None:
        return generated.test(setup, scenario, label)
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
    return examine(setup, first, random, label).result(setup)
