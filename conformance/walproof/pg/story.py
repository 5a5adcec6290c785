"""Tells how a failure came about, in a few lines picked from the recording."""

import re

from walproof.crash.history import Create, Move, Resize, Step, Sync, Write
from walproof.crash.image import Loss
from walproof.pg.recording import Recording
from walproof.pg.recovery import INVALID_PAGE, Failure
from walproof.results import Event

_CONTROL_FILE = "global/pg_control"
_MOST_LOSSES = 3


def timeline(recording: Recording, failure: Failure) -> tuple[Event, ...]:
    """Steps are numbered as in the journal. The losses shown are likely causes, not proven ones."""
    steps, point = recording.history.steps, failure.image.point
    suspects = _suspects(recording, failure)
    notes = {loss.step: f"not synced; {_fate(loss)}" for loss in suspects}
    paths = {steps[loss.step].path for loss in suspects}
    last_syncs = {
        step.path: number
        for number, step in enumerate(steps[:point])
        if isinstance(step, Sync) and step.path in {_CONTROL_FILE, *paths}
    }
    notes |= dict.fromkeys(last_syncs.values(), "for the last time")
    events = [
        Event(number + 1, _actor(recording, steps[number]), _deed(recording, steps[number]), note)
        for number, note in notes.items()
    ]
    if (commit := failure.violation.commit) and commit.acknowledged <= point:
        told = f"is told that transaction {commit.stamp} has committed"
        events.append(Event(commit.acknowledged, f"client {commit.client + 1}", told))
    events.sort(key=lambda event: event.step)

    losses = failure.image.losses
    torn = sum(any(loss.survived) for loss in losses)
    events.append(
        Event(point + 1, "power", "fails", f"{len(losses) - torn} writes lost, {torn} torn")
    )
    if not failure.recovered:
        return (*events, Event(point + 2, "startup", "gives up", "the server will not start"))
    return (
        *events,
        Event(point + 2, "startup", "finishes", "the server accepts connections"),
        Event(point + 3, "client", "reads the tables", "and finds the damage"),
    )


def _suspects(recording: Recording, failure: Failure) -> list[Loss]:
    steps, losses = recording.history.steps, failure.image.losses
    cause, commit = failure.violation.cause, failure.violation.commit
    if page := INVALID_PAGE.search(cause):
        offset = int(page[1]) * recording.glossary.block_size
        of_page = [loss for loss in losses if _overwrites(steps[loss.step], page[2], offset)]
        if of_page:
            return of_page[-_MOST_LOSSES:]
    if commit:
        of_commit = [
            loss
            for loss in losses
            if commit.sent <= loss.step < commit.acknowledged
            and steps[loss.step].path.startswith("pg_wal/")
        ]
        if of_commit:
            return of_commit[:_MOST_LOSSES]
    # The oldest loss of each kind of file: the longer a write stayed unsynced, the likelier it is
    # that the server had come to rely on it. These folders hold nothing that recovery needs.
    oldest: dict[str, Loss] = {}
    for loss in losses:
        path = steps[loss.step].path
        if not re.match(r"postmaster\.|pg_stat|pg_subtrans|.*pg_internal\.init", path):
            oldest.setdefault(path.partition("/")[0], loss)
    return list(oldest.values())[:_MOST_LOSSES]


def _overwrites(step: Step, path: str, offset: int) -> bool:
    return (
        isinstance(step, Write)
        and step.path == path
        and step.offset <= offset < step.offset + len(step.data)
    )


def _fate(loss: Loss) -> str:
    kept = sum(loss.survived)
    return f"{kept} of {len(loss.survived)} sectors survive" if kept else "it is lost"


def _actor(recording: Recording, step: Step) -> str:
    return recording.glossary.processes.get(step.pid, "server").removeprefix("client ")


def _deed(recording: Recording, step: Step) -> str:
    relation = recording.glossary.relations.get(step.path)
    file = f"{relation} ({step.path})" if relation else step.path
    match step:
        case Write() if relation:
            first = step.offset // recording.glossary.block_size
            last = (step.offset + len(step.data) - 1) // recording.glossary.block_size
            blocks = f"block {first}" if first == last else f"blocks {first} to {last}"
            return f"writes {blocks} of {file}"
        case Write():
            return f"writes {len(step.data)} bytes at {step.offset} in {file}"
        case Resize():
            return f"sets the size of {file} to {step.size}"
        case Create():
            return f"creates {file}"
        case Move(old=(_, old), new=(_, _)):
            return f"renames {old} to {file}"
        case Move():
            return f"links {file}" if step.new else f"removes {file}"
        case _:
            return f"syncs {file}"
