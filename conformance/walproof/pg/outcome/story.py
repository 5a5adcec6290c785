"""Tells how a failure came about, in a few lines picked from the recording."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from walproof.cluster.settings import Settings, as_arguments
from walproof.crash.history import Create, FailedSync, History, Move, Resize, Step, Sync, Write
from walproof.crash.image import Image, Loss
from walproof.pg.finding import INVALID_PAGE, RENAMING, SKIPPED_WAL, Finding
from walproof.pg.holds.hold import Hold
from walproof.pg.io import renaming
from walproof.pg.io.layout import (
    Layout,
    checkpoint_and_redo,
    is_dispensable,
    logs_images,
    lsn_text,
    state,
)
from walproof.pg.io.log import ABORT_PREPARED, redo_points
from walproof.pg.outcome import callers, frames
from walproof.pg.run.base_cluster import BaseCluster
from walproof.pg.run.recording import Glossary, Recording
from walproof.pg.workloads.ledger import Commit
from walproof.results import Event

_CONTROL_FILE = "global/pg_control"
_STATE_FILE = "pg_twophase/"
_PATH = re.compile(r"\b(?:base|global|pg_tblspc)/[\w/]+(?:\.[0-9]+)?")
_REDONE = re.compile(r"blkref #[0-9]+: rel [0-9]+/([0-9]+)/([0-9]+), blk ([0-9]+)")
_MOST_LOSSES = 3
# Only the drop or the move of a database removes these.
_OF_A_DATABASE = ("/PG_VERSION", "/pg_filenode.map")
# What a standby cannot take back, other than a change to a relation.
_NO_LSN = re.compile(r"pg_filenode\.map$|^pg_(twophase|xact|commit_ts|multixact)/")


def told(recording: Recording, finding: Finding, are_needed: bool = False) -> Finding:
    """With its timeline, and the facts that the list of known faults asks for.

    `are_needed` says that the damage takes each of the image's losses.
    """
    assert finding.crash
    origin, image = finding.crash.case.origin, finding.crash.image
    when, stops_early = finding.crash.when, finding.crash.case.target == "first consistent point"
    finding = replace(
        finding,
        cause=with_names(recording.glossary, finding.cause),
        workload=recording.sql_until(image.point),
        setup=recording.setup,
    )
    if origin != "crash":
        promoted = " A standby followed it, and was promoted." * (origin == "promoted")
        how = f"No power was lost. The server was shut down cleanly after the workload.{promoted}"
        node = "standby" if origin == "promoted" else "primary"
        timeline: tuple[Event, ...] = (
            Event(image.point, node, "is shut down cleanly", "no write is lost"),
            *_after_the_start(image.point, when),
        )
        return replace(finding, timeline=timeline, how=how, facts=recording.facts | {origin})
    shown = image.losses[-_MOST_LOSSES:] if are_needed else _suspects(recording, finding, image)
    timeline = _timeline(recording, finding, image, shown, when)
    if not recording.backup:
        states = frames.of_crash(recording, image.point, shown, finding.commit)
        finding = replace(finding, frames=states)
    known = facts_of(recording, image)
    if stops_early and not recording.backup:
        known |= stopped_early(recording.history, image)
    if _lacks_a_redone_page(image, recording.layout, finding.cause):
        known |= {"lacks a page of the record"}
    harmed = (recording.history.steps[loss.step].path for loss in image.losses)
    init_forks = (recording.layout.first_page(path) for path in harmed if path.endswith("_init"))
    if any(page in recording.skipped_wal for page in init_forks):
        known |= {f"lost an init fork that {SKIPPED_WAL}"}
    torn = INVALID_PAGE.search(finding.cause)
    page = torn and recording.layout.first_page(torn[2])
    if torn and page and page._replace(block=int(torn[1])) in recording.skipped_wal:
        known |= {SKIPPED_WAL}
    how = _how(recording, stops_early)
    return replace(finding, timeline=timeline, how=how, facts=frozenset(known))


def facts_of(recording: Recording, image: Image) -> set[str]:
    """Those that do not depend on what the image has shown."""
    passed = raced_by_checkpoints(recording.holds, image.point)
    known = {recording.node, *facts(recording.history, image), *(f"held {h.where}" for h in passed)}
    for hold in (each for each in passed[-1:] if each.was_overtaken()):
        known |= {f"passed in {name}" for name in hold.inside}
        known |= {f"then emptied {path}" for path in _next_drop(recording.history, hold.released)}
    _, redo = checkpoint_and_redo(bytes(image.files.get(_CONTROL_FILE, b"")).ljust(512, b"\0"))
    if recording.log.last_ending(redo)[1] == ABORT_PREPARED:
        known.add("redo begins after ROLLBACK PREPARED")
    return known | of_settings(recording.settings, recording.base) | recording.facts


def _next_drop(history: History, point: int) -> list[str]:
    """The files that the next process to empty one empties in a row."""
    later = history.steps[point:]
    pid = next((step.pid for step in later if isinstance(step, Resize) and not step.size), None)
    in_a_row = takewhile(lambda s: isinstance(s, Resize | Move), (s for s in later if s.pid == pid))
    return [step.path for step in in_a_row if isinstance(step, Resize) and not step.size]


def _lacks_a_redone_page(image: Image, sizes: Layout, cause: str) -> bool:
    """One of a main fork, among those of the record at which redo has stopped."""
    lacking = {tuple(map(int, page)) for page in _REDONE.findall(cause)}
    for path, content in image.files.items() if lacking else ():
        if (first := sizes.first_page(path)) and not first.fork:
            blocks = range(first.block, first.block + len(content) // sizes.block_size)
            lacking -= {(first.database, first.relation, block) for block in blocks}
    return bool(lacking)


def with_names(glossary: Glossary, cause: str) -> str:
    names = {path: glossary.relation(path) for path in _PATH.findall(cause)}
    told = (f"{path} is {name}" for path, name in names.items() if name and name not in cause)
    return "\n".join([cause, *told])


def named(recording: Recording, text: str) -> str:
    def with_name(path: re.Match[str]) -> str:
        name = recording.glossary.relation(path[0])
        return f"{name} ({path[0]})" if name else path[0]

    return _PATH.sub(with_name, text)


def of_settings(settings: Settings, base: BaseCluster) -> set[str]:
    wanted = settings.get("full_page_writes", "on")
    if wanted == "on" and not base.logs_images():
        return {"the build leaves out page images"}
    return {"no page images"} if wanted == "off" else set()


def facts(history: History, image: Image) -> Iterator[str]:
    steps, point = history.steps, image.point
    lost = {loss.step for loss in image.losses}
    moved = [at for at, _ in redo_points(history.until(point)) if at not in lost]
    given_up = {
        (step.file, at)
        for step in steps[:point]
        if isinstance(step, FailedSync)
        for at in lost
        if at in step.covers
    }
    for loss in image.losses:
        step = steps[loss.step]
        age = "old " if loss.step < max(moved, default=0) else ""
        harm = "torn" if any(loss.survived) else "lost"
        harm = "given up" if (step.file, loss.step) in given_up else harm
        what = {Write: "write", Resize: "size"}.get(type(step), "name")
        what = "removal" if isinstance(step, Move) and not step.new else what
        yield f"{age}{harm} {what} {step.path}"
    of_wal = {n for n in lost if isinstance(steps[n], Move) and steps[n].path.startswith("pg_wal/")}
    if of_wal and any(race.start in of_wal for race in renaming.races(history)):
        yield RENAMING
    for step in steps[:point]:
        if isinstance(step, Move) and not step.new and step.path.endswith("_init"):
            yield f"removed {step.path}"
    unlinked = {step.path for step in steps[:point] if isinstance(step, Move) and not step.new}
    gone = any(path.endswith(".history") for path in unlinked - image.files.keys())
    if gone and "pg_wal/RECOVERYHISTORY" in image.files:
        yield "replacing a history file"
    if not logs_images(bytes(image.files.get(_CONTROL_FILE, b""))):
        yield "no page images"
    # The image may have a file that its control file's checkpoint had not made yet.
    recent = (step for step in steps[max(moved, default=0) : point] if isinstance(step, Create))
    yield from (f"new {s.path}" for s in recent if s.path in image.files and _STATE_FILE in s.path)


def stopped_early(history: History, image: Image) -> set[str]:
    """Facts of a recovery that ends at the image's first consistent point."""
    lost, control = {loss.step for loss in image.losses}, bytes(history.start.file(_CONTROL_FILE))
    ahead, maps = set[str](), set(history.start.paths)
    dropping = _dropping_databases(history)
    for number, step in enumerate(history.steps[: image.point]):
        if isinstance(step, Write) and step.path == _CONTROL_FILE:
            before, control = control, bytes(step.head)
            # With the same state and checkpoint, it is minRecoveryPoint that has moved.
            if number not in lost and _stage(before) == _stage(control):
                ahead.clear()
        elif number in dropping and number not in lost:
            ahead.add("stopped before dropping a database")
        elif (
            isinstance(step, Write | Move) and step.path.endswith(".map") and step.path not in maps
        ):
            # A new database's first map replaces nothing.
            maps.add(step.path)
        elif isinstance(step, Write | Move) and number not in lost and _NO_LSN.search(step.path):
            ahead.add(
                f"stopped before {'write' if isinstance(step, Write) else 'move'} {step.path}"
            )
    return ahead


def _dropping_databases(history: History) -> set[int]:
    """Each step of a run of removals that empties a database's directory."""
    steps, runs = set[int](), dict[int, list[tuple[int, str]]]()
    for number, step in enumerate(history.steps):
        folder, run = step.path.rpartition("/")[0], runs.setdefault(step.pid, [])
        if not (isinstance(step, Move) and not step.new):
            run.clear()
            continue
        run.append((number, folder))
        if step.path.endswith(_OF_A_DATABASE):
            steps.update(each for each, parent in run if parent == folder)
        elif any(each in steps and parent == folder for each, parent in run[-2:]):
            steps.add(number)
    return steps


def _stage(control: bytes) -> tuple[int, tuple[int, int]]:
    return state(control), checkpoint_and_redo(control)


def last_holds(holds: Sequence[Hold], point: int) -> list[Hold]:
    return [each for each in holds if each.released <= point][-2:]


def raced_by_checkpoints(holds: Sequence[Hold], point: int) -> list[Hold]:
    """The last ones. What a checkpoint has missed stays lost until the next one has ended."""
    begun = [each for each in holds if each.began < point and "point" in each.racer]
    passed = [each for each in begun if each.released <= point or each.was_overtaken()]
    recent = (*last_holds(holds, point), *passed[-2:])
    return [each for each in passed if each in recent]


def _how(recording: Recording, stops_early: bool) -> str:
    early = " Recovery was told to end at its first consistent point." * stops_early
    if recording.backup:
        how = "The server's I/O was recorded, and an online backup simulated, with torn reads."
        return how + early
    if recording.scenario.redoes_more:
        return (
            "The server's I/O was recorded. Redo starts from an earlier checkpoint than the last, "
            "as on a standby that has left out restartpoints."
        )
    how = (
        f"The I/O of the {recording.node} was recorded, "
        "and a power loss simulated that harms only unsynced writes."
    )
    if seam := recording.wal_ends_at:
        how += f" The WAL was written up to {lsn_text(seam.lsn)}, as by another process's flush."
    if recording.crashed:
        how += " It struck during the recovery from an earlier one, or the shutdown after that."
    if other := recording.scenario.recovery_settings:
        how += f" Recovery was first tried with only {shlex.join(as_arguments(other))}."
    return how + early


def _timeline(
    recording: Recording, finding: Finding, image: Image, suspects: list[Loss], when: str | None
) -> tuple[Event, ...]:
    """Steps are numbered as in the journal."""
    steps, point = recording.history.steps, image.point
    notes = {loss.step: f"not synced; {fate(loss)}" for loss in suspects}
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
        notes = {loss.step: f"during the backup; {fate(loss)}" for loss in suspects}
    events = [
        Event(number + 1, actor(recording, number), deed(recording, number), note)
        for number, note in notes.items()
    ]
    if (commit := finding.commit) and commit.acknowledged <= point:
        told = f"is told that transaction {commit.stamp} has committed"
        events.append(Event(commit.acknowledged, f"client {commit.client + 1}", told))
    events += of_holds(recording, point)
    events.sort(key=lambda event: event.step)

    losses = image.losses
    torn = sum(any(loss.survived) for loss in losses)
    counts = f"{len(losses) - torn} lost, {torn} torn"
    if recording.backup:
        events.append(Event(point + 1, "backup", "ends, and is restored", f"writes: {counts}"))
    elif recording.crashed:
        events.append(Event(point + 1, "power", "fails again, in recovery", f"unsynced: {counts}"))
    else:
        events.append(Event(point + 1, "power", "fails", f"unsynced: {counts}"))
    return (*events, *_after_the_start(point + 1, when))


def of_holds(recording: Recording, point: int) -> Iterator[Event]:
    for hold in [each for each in recording.holds if each.began < point][-2:]:
        raced = "runs" if hold.was_overtaken() else "begins"
        role = hold.role.removeprefix("client ")
        yield Event(hold.began, role, f"is held {hold.where}", f"{hold.racer} {raced}")
        if hold.released <= point:
            yield Event(hold.released, role, "goes on")


def _after_the_start(step: int, when: str | None) -> tuple[Event, ...]:
    if not when:
        return (Event(step + 1, "startup", "gives up", "the server will not start"),)
    return (
        Event(step + 1, "startup", "finishes", "the server is ready"),
        Event(step + 2, "client", "reads the tables", when),
    )


def _suspects(recording: Recording, finding: Finding, image: Image) -> list[Loss]:
    """Likely causes, for a finding whose image is not narrowed."""
    steps, losses = recording.history.steps, image.losses
    cause, commit = finding.cause, finding.commit
    if page := INVALID_PAGE.search(cause):
        offset = int(page[1]) * recording.layout.block_size
        of_page = [loss for loss in losses if _overwrites(steps[loss.step], page[2], offset)]
        if of_page:
            return of_page[-_MOST_LOSSES:]
    if commit and (of_commit := _lost_wal(steps, losses, commit)):
        return of_commit[:_MOST_LOSSES]
    # The server relies on what it wrote before its last checkpoint, and on the oldest of it most.
    control_writes = [
        number
        for number, step in enumerate(steps[: image.point])
        if isinstance(step, Write) and step.path == _CONTROL_FILE
    ]
    needed = [loss for loss in losses if not is_dispensable(steps[loss.step].path)]
    early = [loss for loss in needed if loss.step <= max(control_writes, default=0)]
    oldest_by_folder: dict[str, Loss] = {}
    for loss in early or needed:
        oldest_by_folder.setdefault(steps[loss.step].path.partition("/")[0], loss)
    return list(oldest_by_folder.values())[:_MOST_LOSSES]


def _lost_wal(steps: Sequence[Step], losses: Sequence[Loss], commit: Commit) -> list[Loss]:
    """The WAL writes made during a COMMIT, and the names of their segments, that were lost."""
    # A life cycle's books know neither point.
    during = range(max(commit.sent, 0), min(commit.acknowledged, len(steps)))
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
        and step.offset <= offset < step.offset + step.size
    )


def fate(loss: Loss) -> str:
    kept = sum(loss.survived)
    return f"{kept} of {len(loss.survived)} sectors survive" if kept else "it is lost"


def actor(recording: Recording, number: int) -> str:
    """Who took that step."""
    known = recording.glossary.processes.get(recording.history.steps[number].pid, "server")
    role = callers.role(recording.history.callers(number)) or known.removeprefix("client ")
    return f"standby's {role}" if recording.node == "standby" and role != "standby" else role


def deed(recording: Recording, number: int) -> str:
    step = recording.history.steps[number]
    file = named(recording, step.path)
    match step:
        case Write() if blocks := frames.blocks_of(recording, step):
            return f"writes {blocks} of {file}"
        case Write():
            return f"writes {step.size} bytes at {step.offset} in {file}"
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
