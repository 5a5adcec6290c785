"""Runs one `streaming-…` scenario, and makes a result of its trace, tables and crash images."""

from dataclasses import replace
from pathlib import Path
from random import Random

import msgspec

from walproof import progress
from walproof.errors import NoVerdict
from walproof.pg import saved
from walproof.pg.setup import Setup
from walproof.pg.streaming import events, review, saved_run, standby_images
from walproof.pg.streaming.performance import Performance, Refused, perform
from walproof.pg.streaming.scenario import Scenario
from walproof.results import Result
from walproof.traces import story
from walproof.traces.replication import ReplicationConstants
from walproof.traces.values import Trace

_amend = msgspec.structs.replace


def test(setup: Setup, scenario: Scenario, label: str) -> Result:
    try:
        return _test(setup, scenario, label)
    except Refused as refusal:
        cause = f"the standby refuses to run with these settings:\n{refusal}"
        withheld = refusal.names & setup.settings.keys() - setup.standby_settings.keys()
        if not withheld:
            return Result(name=scenario.name, outcome="holds", seconds=0, cause=cause)
    # Refusing one of the withheld settings says nothing of the others.
    given = {**scenario.standby_settings, **{name: setup.settings[name] for name in withheld}}
    result = test(setup, replace(scenario, standby_settings=given), label)
    cause += f"\nIt was then given the primary's {', '.join(sorted(withheld))}."
    return _amend(result, cause=_lines(result.cause, cause))


def _lines(*texts: str | None) -> str:
    return "\n".join(filter(None, texts))


def _test(setup: Setup, scenario: Scenario, label: str) -> Result:
    random = Random(f"{scenario.name} {setup.seed}")
    performance = perform(setup, scenario, random)
    slots = frozenset([scenario.slot] if scenario.slot else [])
    trace = events.decode(performance.seen, performance.lives, ReplicationConstants(slots))
    progress.say(f"{label}: saw {len(trace.steps) - 1} events")
    result = _of_performance(setup, scenario, performance, trace)
    if scenario.images and not performance.doubt and not performance.damage:
        examined = standby_images.examine(setup, scenario, performance, random, label)
        result = _amend(result, crash_images=examined.found.judged)
        if examined.found.failure:
            failed = examined.result(setup)
            cause = _lines(failed.cause, result.cause)
            result = _amend(
                failed, steps=result.steps, broken_rules=result.broken_rules, cause=cause
            )
        elif examined.found.doubt and result.outcome == "holds":
            result = _amend(result, outcome="inconclusive", cause=examined.found.doubt)
    if result.outcome != "violated":
        return result
    folder = Path(result.saved) if result.saved else saved.new_folder(setup.out, scenario.name)
    if not result.saved:
        saved.add_to_account(folder, saved_run.account(setup, result))
    saved_run.save(folder, setup, result, trace, performance.logs)
    return _amend(result, saved=str(folder))


def _of_performance(
    setup: Setup, scenario: Scenario, performance: Performance, trace: Trace
) -> Result:
    """What was seen before a scenario broke off still counts against the servers."""
    result = Result(name=scenario.name, outcome="holds", seconds=0, steps=len(trace.steps) - 1)
    doubt = performance.doubt
    try:
        breaches = review.breaches(trace, setup.checkers())
    except NoVerdict as error:
        breaches, doubt = [], f"the trace was not checked: {error}"
    damage = list(dict.fromkeys(performance.damage))
    if not breaches and not damage:
        return _amend(result, outcome="inconclusive", cause=doubt) if doubt else result
    lines = [f"Confirmed damage, {each.property}: {each.cause}" for each in damage]
    lines += [review.account(trace, breach) for breach in breaches]
    if not damage:
        lines.append("Broken rules only: no table showed damage.")
    if doubt and not damage:
        lines.append(f"The scenario fell short: {doubt}")
    return _amend(
        result,
        outcome="violated",
        property=damage[0].property if damage else breaches[0].rule,
        broken_rules=tuple(breach.summary() for breach in breaches),
        timeline=review.timeline(trace, breaches, to_the_end=bool(damage)),
        frames=story.frames(trace),
        cause="\n".join(lines),
    )
