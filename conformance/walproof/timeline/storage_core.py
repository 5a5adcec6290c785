"""Words for the states of specs/StorageCore.tla. Apalache names no action, so a step is told by
what it changes."""

from collections.abc import Mapping
from typing import Any

from walproof.timeline.narrate import Line

State = Mapping[str, Any]

_NOT_A_VERSION = {-1: "torn", -2: "stale", -3: "none"}
_ENTERS = {
    "down": Line("server", "crashes"),
    "repair": Line("startup", "syncs the data folder"),
    "sync repairs": Line("startup", "repairs the torn pages"),
    "clear copies": Line("startup", "ends the repair"),
    "redo": Line("startup", "clears the buffer, and begins redo"),
    "running": Line("startup", "ends redo"),
}
_CHECKPOINT = {
    "writing": "begins",
    "synced": "ends its syncs",
    "panicking": "sees its fsync fail",
    "idle": "updates the control file",
}
# The first variable here that has changed tells the step.
_CHANGES = {
    "failed": Line("startup", "gives up"),
    "inserted": Line("backend", "logs a record"),
    "endLsn": Line("backend", "logs a record of some other page"),
    "replayed": Line("startup", "replays a record"),
    "acked": Line("backend", "acknowledges a commit"),
    "durable": Line("backend", "flushes WAL"),
    "removed": Line("checkpointer", "removes WAL"),
    "writing": Line("writer", "takes snapshots"),
    "unsynced": Line("writer", "syncs the data files, to free slots"),
    "cached": Line("OS", "evicts a page from its cache"),
    "slot": Line("writer", "copies pages into slots, or syncs or frees slots"),
    "locked": Line("backend", "locks a page"),
    "justDirtied": Line("backend", "sets a hint"),
}


def step(before: State, after: State) -> Line:
    if after["phase"] != before["phase"] or after["phase"] == "down":
        return _ENTERS[after["phase"]]
    if after["checkpoint"] != before["checkpoint"]:
        return Line("checkpoint", _CHECKPOINT[after["checkpoint"]])
    was, now = _numbered(before["writing"]), _numbered(after["writing"])
    if written := [str(page) for page in was if _is_write(was[page]) > _is_write(now[page])]:
        return Line("writer", f"writes page {', '.join(written)} to the data file")
    changed = (line for name, line in _CHANGES.items() if before[name] != after[name])
    return next(changed, Line("backend", "reads or evicts a page"))


def situation(state: State) -> dict[str, str]:
    facts = {
        "the server": f"is in the phase {state['phase']}; its checkpoint is {state['checkpoint']}",
        "the redo point": f"is LSN {state['control']['lsn']}, the next {state['redoPtr']['lsn']}",
    }
    for page in _numbered(state["cached"]):
        facts[f"page {page}'s WAL"] = _in_wal(state, page)
        facts[f"page {page} in memory"] = _in_memory(state, page)
        facts[f"page {page} on disk"] = _on_disk(state, page)
    for number, slot in _numbered(state["slot"]).items():
        file = slot["file"]
        old = f", not synced, over {_copy(file['durable'])}" if file["unsynced"] else ""
        facts[f"slot {number}"] = f"is {slot['state']}, with {_copy(file['cached'])}{old}"
    return facts


def _numbered(function: Any) -> Mapping[int, Any]:
    """TLC prints a function on 1..n as a sequence."""
    return function if isinstance(function, Mapping) else dict(enumerate(function, 1))


def _is_write(snapshot: State) -> bool:
    return (snapshot["version"], snapshot["redo"]) != (-3, 0)


def _version(number: int) -> str:
    return _NOT_A_VERSION.get(number, f"v{number}")


def _in_wal(state: State, page: int) -> str:
    def at(position: Any) -> str:
        return f"v{_numbered(position)[page]}"

    def point(name: str) -> str:
        return at(state[name]["at"]) + (" (an image follows)" * (page in state[name]["imaged"]))

    replayed = f", replayed {at(state['replayed'])}" if state["phase"] == "redo" else ""
    return (
        f"ends at {at(state['inserted'])}: durable {at(state['durable'])}, "
        f"acknowledged {at(state['acked'])}, redo point {point('control')}, "
        f"next {point('redoPtr')}{replayed}"
    )


def _in_memory(state: State, page: int) -> str:
    flags = [flag for flag in ("dirty", "justDirtied", "needed", "locked") if page in state[flag]]
    if _is_write(snapshot := _numbered(state["writing"])[page]):
        flags.append(f"being written as {_version(snapshot['version'])}")
    return ", ".join([f"is {_version(_numbered(state['buffer'])[page])}", *flags])


def _on_disk(state: State, page: int) -> str:
    cached, *ends = (_version(_numbered(state[x])[page]) for x in ("cached", "oldest", "newest"))
    left = " to ".join(dict.fromkeys(ends)) + ", or a tear" * (page in state["unsynced"])
    return f"is {cached}" if left == cached else f"reads as {cached}; a power loss leaves {left}"


def _copy(copy: State) -> str:
    if copy["page"] < 1:
        return "no copy"
    return f"{_version(copy['version'])} of page {copy['page']} from redo point {copy['redo']}"
