"""Tells the verbs of a life cycle in words, with the servers' names as their logs have them."""

from collections.abc import Callable

from walproof.pg.lifecycle.work import STATEMENTS
from walproof.pg.workloads.programs import Verb
from walproof.results import Event

_STOPS = {
    "fast": "is shut down cleanly",
    "fast, then power": "is shut down cleanly and then loses power",
    "immediate": "is stopped in immediate mode",
    "power": "loses power and all unsynced writes",
    "power, by file": "loses power and the unsynced writes of some files",
}
_MISHAPS = {
    "power": "crashes",
    "error": "makes a checkpoint and loses power after an I/O error",
    "shutdown": "is told to shut down, and loses power afterwards,",
}
_WORK = {
    "load": "fills a table",
    "shrink": "deletes a table's last rows, and truncates it with VACUUM",
    "drop": "drops a table",
    "prepare": "prepares a transaction",
    "finish prepared": "commits or rolls back the prepared transactions",
    "drop all": "drops all that the random SQL has created",
    "empty all": "empties the random SQL's tables, and truncates them with VACUUM",
}
_TAKEOVERS = {
    "promotion": "is promoted",
    "recovery": "takes over by archive recovery",
    "early recovery": "takes over by a recovery that stops at its first consistent point",
    "backup": "is restored from the last base backup, if any, and takes over",
}


def event(step: int, verb: Verb, server: Callable[[int], str]) -> Event:
    """`server` names the server that has a number just before the step."""
    options = dict(verb.options)
    actor, does = _deed(verb, server)
    notes = []
    if (at := options.get("crash_at")) and "process" not in verb.arguments:
        victim = server(int(options.get("on") or 0)) if actor == "client" else "it"
        victim = "the new standby" if verb.name == "clone" else victim
        during = " of the recovery" * (verb.name == "restart")
        suffers = _MISHAPS[str(options.get("mishap", "power"))]
        notes.append(f"{victim} {suffers} at file change {at}{during}, if there are so many")
        if times := options.get("times"):
            notes.append(f"it is repeated for each next change, up to {times} times in all")
    if at := options.get("restartpoint_at"):
        notes.append(f"a restartpoint is held at its file change {at}")
    if topic := options.get("meanwhile"):
        notes.append(f"the tool stalls for random SQL on {topic} and a checkpoint")
    if how := options.get("alone"):
        notes.append(f"that first starts with no upstream, and {_STOPS[str(how)]}")
    if action := options.get("action"):
        notes.append(f"it first has recovery_target_action = {action}")
    if actor.startswith("the "):
        # A server's role is its column in the report.
        _, actor, name = actor.split()
        does = f"{name} {does}"
    return Event(step, actor, does, "; ".join(notes))


def _deed(verb: Verb, server: Callable[[int], str]) -> tuple[str, str]:
    primary, options = server(0), dict(verb.options)
    match verb.name, *verb.arguments:
        case "transact", count:
            return "client", f"commits {count} transaction{'s' * (count != 1)}"
        case "run", str(name):
            return "client", _WORK.get(name) or f"runs {'; '.join(STATEMENTS[name])}"
        case "random_sql", topic:
            return "client", f"runs random SQL on {topic}, in three sessions"
        case "watch", int(number), topic:
            reader = server(number or 1)
            return "client", f"runs random SQL on {topic}, and reads {reader} after each step"
        case "keep_writing", by:
            return "client", f"keeps a {by} writing WAL for the next second or two"
        case ("end_transactions",):
            return "client", "ends all open transactions"
        case "read", int(number):
            return "client", f"reads the tables on {server(number)}"
        case "to_edge", "wal", unit, short:
            return "client", f"fills the WAL to {short} bytes before the end of a {unit}"
        case "to_edge", "xids", short:
            return "client", f"uses up xids to {short} before a new page of pg_xact"
        case "to_edge", "multixacts", unit, short:
            return "client", f"uses up multixacts to {short} before a new page of {unit}"
        case "resize", blocks:
            return "client", f"grows or cuts a table to {blocks} blocks past its first file"
        case "checkpoint", 0:
            return primary, "makes a checkpoint"
        case "checkpoint", int(number):
            return server(number), f"makes a restartpoint, after a checkpoint of {primary}"
        case "stop", int(number), str(how):
            return server(number), _STOPS[how]
        case "restart", int(number), "process":
            return server(number), "loses a process, and its postmaster starts all of them anew"
        case "restart", int(number), str(how):
            return server(number), f"{_STOPS[how]}, and is started again"
        case "lag", int(number), how:
            return server(number or 1), "pauses replay" if how == "pause" else "is disconnected"
        case ("stall_archivers",):
            return "walproof", "makes archive_command fail for a while"
        case ("catch_up",):
            return "walproof", "has every server catch up"
        case "subscribe", given:
            return "walproof", f"adds a logical subscriber of three tables, with {given}"
        case ("publish",):
            return "client", "adds the fourth table to the subscription, if it can"
        case ("back_up",):
            return primary, "gives a full base backup"
        case ("increment",):
            return primary, "gives an incremental backup, if it can, and the chain is combined"
        case "flip", name:
            return "walproof", f"turns {name} the other way for each server's next start"
        case "commit_synchronously", method, count, int(number):
            stalled = f"{server(number or 1)} cannot write"
            return "client", f"commits for the {method} {count} of the standbys, while {stalled}"
        case "follow_the_archive", int(number):
            return server(number or 1), "follows by the archive alone, if it can"
        case ("rewind",):
            return "walproof", "runs pg_rewind on the old primary, if it must"
        case "mark", by:
            return "client", f"notes a recovery target by {by}"
        case "go_back", int(number), str(how):
            then = f"{primary} {_STOPS[how]}"
            return server(number or 1), f"is restored to that target, if there is one, once {then}"
        case "clone", int(number):
            kind = "an incremental backup, if it can," if options.get("incremental") else "a backup"
            return server(number), f"gives {kind} from which a standby is made"
        case "abandon_promotion", int(number):
            return server(number or 1), f"is promoted in vain, as {primary} goes on"
        case "fail_over", int(number), str(how), *by:
            takes_over, stop = _TAKEOVERS[str(by[0]) if by else "promotion"], _STOPS[how]
            if not number:
                return primary, f"{stop}, and then {takes_over}"
            if options.get("split"):
                return server(number), f"{takes_over}, while {primary} works on and then {stop}"
            return server(number), f"{takes_over}, once {primary} {stop}"
    # A scenario of the user's may call a verb in another way.
    return "walproof", str(verb)
