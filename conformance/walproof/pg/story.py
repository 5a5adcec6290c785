"""Tells how a failure came about, in a few lines picked from the recording."""

import re
from collections.abc import Sequence

from walproof.crash.history import Create, FailedSync, Move, Resize, Step, Sync, Write
from walproof.crash.image import Loss
from walproof.pg.ledger import Commit
from walproof.pg.recording import Recording
from walproof.pg.recovery import INVALID_PAGE, Failure
from walproof.results import Event

_CONTROL_FILE = "global/pg_control"
_MOST_LOSSES = 3
# Recovery does without these files, so their losses explain nothing.
_DISPENSABLE = re.compile(r"postmaster\.|pg_stat|pg_subtrans|.*pg_internal\.init")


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
    failed = [number for number, step in enumerate(steps[:point]) if isinstance(step, FailedSync)]
    notes |= dict.fromkeys(failed, "the kernel drops the writes")
    if recording.backup:
        notes = {loss.step: f"during the backup; {_fate(loss)}" for loss in suspects}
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
    counts = f"{len(losses) - torn} lost, {torn} torn"
    if recording.backup:
        events.append(Event(point + 1, "backup", "ends, and is restored", f"writes: {counts}"))
    elif recording.recovers:
        events.append(Event(point + 1, "power", "fails again, in recovery", f"unsynced: {counts}"))
    else:
        events.append(Event(point + 1, "power", "fails", f"unsynced: {counts}"))
    if not failure.recovered:
        return (*events, Event(point + 2, "startup", "gives up", "the server will not start"))
    return (
        *events,
        Event(point + 2, "startup", "finishes", "the server accepts connections"),
        Event(point + 3, "client", "reads the tables", failure.found_when),
    )


def _suspects(recording: Recording, failure: Failure) -> list[Loss]:
    steps, losses = recording.history.steps, failure.image.losses
    cause, commit = failure.violation.cause, failure.violation.commit
    if page := INVALID_PAGE.search(cause):
        offset = int(page[1]) * recording.glossary.block_size
        of_page = [loss for loss in losses if _overwrites(steps[loss.step], page[2], offset)]
        if of_page:
            return of_page[-_MOST_LOSSES:]
    if commit and (of_commit := _lost_wal(steps, losses, commit)):
        return of_commit[:_MOST_LOSSES]
    # The server relies on what it wrote before its last checkpoint, and on the oldest of it most.
    control_writes = [
        number
        for number, step in enumerate(steps[: failure.image.point])
        if isinstance(step, Write) and step.path == _CONTROL_FILE
    ]
    needed = [loss for loss in losses if not _DISPENSABLE.match(steps[loss.step].path)]
    early = [loss for loss in needed if loss.step <= max(control_writes, default=0)]
    oldest_by_folder: dict[str, Loss] = {}
    for loss in early or needed:
        oldest_by_folder.setdefault(steps[loss.step].path.partition("/")[0], loss)
    return list(oldest_by_folder.values())[:_MOST_LOSSES]


def _lost_wal(steps: Sequence[Step], losses: Sequence[Loss], commit: Commit) -> list[Loss]:
    """The WAL writes made during a COMMIT, and the names of their segments, that were lost."""
    during = range(commit.sent, commit.acknowledged)
    segments = {steps[number].path for number in during if steps[number].path.startswith("pg_wal/")}
    return [
        loss
        for loss in losses
        if steps[loss.step].path in segments
        and (loss.step in during or isinstance(steps[loss.step], Move))
    ]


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
        case FailedSync():
            return f"fails to sync {file}"
        case _:
            return f"syncs {file}"
