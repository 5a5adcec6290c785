"""Words for the states of specs/StreamingCore.tla. Apalache names no action, so a step is told by
what it changes."""

from collections.abc import Mapping
from typing import Any

from walproof.timeline.narrate import Line

State = Mapping[str, Any]

# The first field here that has changed tells the step: one line if it rose, and one if it fell.
_CHANGES = {
    ("primary", "up"): ("primary restarts", "primary goes down"),
    ("standby", "up"): ("standby restarts", "standby goes down"),
    ("standby", "promoted"): ("standby is promoted", ""),
    ("standby", "chosen"): ("standby begins its promotion", ""),
    ("stream", "running"): ("walreceiver connects", "walreceiver exits"),
    ("link", "open"): ("", "connection is lost"),
    ("primary", "end"): ("primary inserts a record", "primary loses power"),
    ("primary", "flushed"): ("primary flushes WAL", ""),
    ("primary", "acked"): ("primary acknowledges a commit", ""),
    ("primary", "heard"): ("walsender reads a reply", "walsender reads a reply, or exits"),
    ("link", "replied"): ("walreceiver replies", "walreceiver replies"),
    ("applied", "end"): ("standby replays a record", "standby loses power"),
    ("wal", "end"): ("walreceiver writes WAL", "standby loses the end of pg_wal"),
    ("wal", "synced"): ("standby syncs pg_wal", "standby syncs a cut"),
    ("wal", "bound"): ("walreceiver saves the bound", ""),
    ("stream", "written"): ("walreceiver finds that its tail matches", ""),
    ("stream", "end"): ("walsender sends WAL", ""),
    ("link", "announced"): ("walsender announces its flush position", ""),
}


def step(before: State, after: State) -> Line:
    for (part, field), (rose, fell) in _CHANGES.items():
        if before[part][field] != after[part][field]:
            told = rose if after[part][field] > before[part][field] else fell
            actor, _, does = (told or f"{part} changes its {field}").partition(" ")
            return Line(actor, does)
    return Line("walreceiver", "reads a message")


def situation(state: State) -> dict[str, str]:
    primary, link, stream = state["primary"], state["link"], state["stream"]
    wal, standby = state["wal"], state["standby"]
    role = "promoted" if standby["promoted"] else "up" if standby["up"] else "down"
    return {
        "the primary": f"is {'up' if primary['up'] else 'down'}, with WAL to {primary['end']}, "
        f"flushed to {primary['flushed']}",
        "its commits": f"have returned up to {primary['acked']}; "
        f"the last reply read says {primary['heard']}",
        "the connection": f"has announced {link['announced']} and replied {link['replied']}"
        if link["open"]
        else "is closed",
        "the stream": f"{_copy(stream, stream['end'])}: received {stream['received']}, "
        f"written {stream['written']}, confirmed {stream['confirmed']}"
        if stream["running"]
        else "has no walreceiver",
        "pg_wal": f"{_copy(wal, wal['end'])}: synced {wal['synced']}, bound {wal['bound']}",
        "the standby": f"is {role}"
        + (f", with its switch point at {standby['switchPoint']}" if standby["chosen"] else ""),
        "what it has applied": _copy(state["applied"], state["applied"]["end"]),
    }


def _copy(copy: State, end: int) -> str:
    lost = f", and is not the primary's after {copy['good']}" if copy["good"] < end else ""
    return f"ends at {end}{lost}"
