"""Says what has gone wrong in a life cycle, by its error and its servers' logs."""

import contextlib
import re
from collections.abc import Iterator

import psycopg

from walproof.cluster import space
from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.pg.finding import Finding, shows_damage
from walproof.pg.io import layout
from walproof.pg.lifecycle import timelines
from walproof.pg.lifecycle.server import Broken, Server
from walproof.pg.lifecycle.world import World
from walproof.pg.outcome import story

# For the list of known faults: what it means if a server has logged this.
_LOGGED = {
    "the summarizer lacks WAL": r"walsummarizer\S* ERROR: .* has already been removed",
    "a shutdown waited for the summarizer": (
        r"received fast shutdown request\n((?!.*starting Post).*\n)*?"
        r".*startup.*still waiting for WAL summarization"
    ),
    "a standby lacked WAL": "has already been removed",
    "a standby asked a new timeline for WAL that it lacks": (
        r"(?s)new target timeline.*is ahead of the WAL flush position"
    ),
    "a restartpoint outlasted a promotion": (
        r"selected new timeline.*\n((?!.*starting Post).*\n)*?"
        r".*restartpoint complete.*( [1-9][0-9]* (WAL file.s. added|recycled))"
    ),
}
# libpq gives no SQLSTATE for an error during a session's start.
_CANNOT_READ = re.compile(
    "FATAL: +(could not (open|read|access|find)|invalid page|cache lookup failed|index .* contains"
    "|relation mapping file|pg_attribute catalog is missing"
    "|.* is not a valid data directory|.*database subdirectory .* is missing)",
    re.DOTALL,
)
_CONSISTENT = "consistent recovery state reached"
_MISSED_THE_FORK = re.compile(r"unexpected timeline ID (?P<new>\d+) \(should be (?P<old>\d+)\)")
_SKIPPED_PREPARE = re.compile(
    r"removing future two-phase state file for transaction ([0-9]+)\n.*could not remove file"
    r"(?s:.*)could not recover two-phase state file for transaction \1\n"
)


def for_error(world: World, error: Exception) -> Finding:
    if world.harness.box.cancelled.is_set():
        raise NoVerdict("interrupted") from error
    space.blame_if_short(world.harness.box.fast_root, str(error))
    if any(server.node.lacked_resources() for server in world.servers):
        raise NoVerdict(f"the machine ran short:\n{error}") from error
    if stray := next(_strays(world), None):
        return stray
    if isinstance(error, Broken):
        return error.finding
    if dead := next((server for server in world.servers if server.node.crashed()), None):
        return Finding.of_error(f"{dead.name} fails: {dead.node.last_words()}")
    if isinstance(error, psycopg.Error) and not _is_damage(error):
        raise NoVerdict(f"a query failed: {error}") from error
    return Finding.of_error(f"a server fails: {error}")


def _is_damage(error: psycopg.Error) -> bool:
    return shows_damage(error) if error.sqlstate else bool(_CANNOT_READ.search(str(error)))


def skipped_prepare(world: World) -> Finding | None:
    """Its readers then take the transaction for aborted, which can show in any way."""
    for server in world.servers:
        if skipped := _SKIPPED_PREPARE.search(server.node.log()):
            cause = "redo has skipped a PREPARE for a state file that it did not load"
            return Finding("RecoveredIsPrefix", f"{cause}\nxid {skipped[1]} on {server.name}")
    return None


def _strays(world: World) -> Iterator[Finding]:
    """Such a server can go wrong in any way afterwards."""
    for server in world.servers:
        log, names = server.node.log()[server.earlier_log :], server.stray
        if world.archive:
            names = timelines.stray_segment(log, world.archive, world.base.layout)
        names = names or _stray_of_its_own(world, server)
        if names:
            is_there = (server.node.data / "pg_wal" / names[1]).exists()
            had = "had" if is_there and not _stray_of_its_own(world, server) else "lacked"
            cause = (
                "a server has replayed WAL of a timeline that its target had left\n"
                f"{server.name} read {names[0]}, and {had} {names[1]}"
            )
            yield Finding("RecoveredIsPrefix", cause)


def _stray_of_its_own(world: World, server: Server) -> tuple[str, str] | None:
    """One that went past the fork, and after a restart has replayed that WAL from pg_wal again."""
    fork, sizes = world.primary.promoted_at, world.base.layout
    said = "\n".join(server.node.since_start()) if server.fork == "possible" else ""
    if (found := _MISSED_THE_FORK.search(said)) and "new target timeline" not in said:
        old, new = (sizes.segment_name(int(found[each]), fork) for each in ("old", "new"))
        return old, new
    return None


def logged_facts(world: World) -> set[str]:
    logs = [server.node.log() for server in world.servers]
    return {fact for fact, words in _LOGGED.items() for log in logs if re.search(words, log)}


def facts_of_last_lives(world: World) -> set[str]:
    facts = set[str]()
    for server in world.servers:
        before, _, since = "".join(server.node.since_start()).rpartition("reinitializing")
        if _CONSISTENT in before and _CONSISTENT not in since and "invalid pages" in since:
            facts.add("a standby's postmaster has outlived a crash")
    for life in (server.node.lives[-1] for server in world.servers):
        with contextlib.suppress(NoVerdict):
            history = life.history()
            # A life that pg_basebackup begins has no files at first.
            if layout.CONTROL_FILE in history.start.paths:
                facts.update(story.facts(history, Image(len(history.steps), [], {}, [])))
    return facts
