"""A violation as the report tells it, on the page and in a mail."""

from collections.abc import Sequence

import msgspec

from walproof.models.manifest import Model
from walproof.pg.checkers.replication_rules import MEANINGS
from walproof.pg.search.aim import AIMS
from walproof.report.own_runs import Cause
from walproof.results import Event, Result
from walproof.timeline.narrate import RESULT

_amend = msgspec.structs.replace
_BORROWED = "That fixes {}, a model with the same symptom. Your cause may be another."


def whole(result: Result, models: Sequence[Model]) -> Result:
    """With a conclusion and, for a recording, the fault that it shows."""
    if result.job == "recordings" and result.outcome == "violated":
        faults = [model.entry for model in models if model.entry.recording == result.name]
        said = [f"It shows {fault.name}: {fault.purpose}" for fault in faults]
        result = _amend(
            result,
            purpose=" ".join(filter(None, [result.purpose, *said])),
            function=", ".join(dict.fromkeys(f.function for f in faults if f.function)) or None,
            fix=" ".join(dict.fromkeys(fault.fix for fault in faults if fault.fix)) or None,
        )
    timeline = result.timeline
    if not (timeline and result.property) or timeline[-1].actor == RESULT:
        return result
    return _amend(result, timeline=(*timeline, Event(timeline[-1].step, RESULT, _ending(result))))


def of_cause(cause: Cause, models: Sequence[Model]) -> Result:
    finding = cause.finding
    told = cause.told_by or Result(name=finding.id, outcome="violated", seconds=0)
    if finding.cause:
        told = _amend(told, cause=finding.cause, timeline=finding.timeline, frames=finding.frames)
    alike = next((model.entry for model in models if model.entry.name == finding.model), None)
    return _amend(
        told,
        job="pg",
        property=finding.property,
        purpose=finding.summary,
        saved=finding.saved,
        known=finding.known,
        repeat=told.repeat or cause.repeat,
        function=", from ".join(finding.functions) or None,
        fix=f"{alike.fix} {_BORROWED.format(alike.name)}" if alike and alike.fix else None,
    )


def _ending(result: Result) -> str:
    meanings = MEANINGS | {rule: aim.meaning for rule, aim in AIMS.items()}
    names = (result.property or "").split(", ")
    if result.job in ("pg", "replay") and result.cause and names[0] not in meanings:
        meanings = {names[0]: result.cause.splitlines()[0]}
    return "; ".join(
        f"{name} is violated{f': {meanings[name]}' if name in meanings else ''}" for name in names
    )
