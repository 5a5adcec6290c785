"""Narrates traces/TraceReplication.tla, whose lines hold events rather than states."""

from walproof.timeline.io import lsn_text
from walproof.timeline.narrate import Line, State

_PLAIN = {
    "Disconnect": "loses its connection",
    "Start": "starts",
    "Crash": "stops, and the OS cache stays",
    "PowerLoss": "loses power",
    "BeginShutdown": "begins a fast shutdown",
    "FinishShutdown": "has shut down",
    "BeginPromotion": "is told to promote",
    "Spin": "is sent message after message with no new WAL",
}
_HELD = {"writes": "WAL writes", "syncs": "WAL syncs", "replay": "replay"}
_AWAITED = {
    "commit": "a commit has not returned",
    "shutdown": "the shutdown has not finished",
    "promotion": "the promotion has not finished",
}


def describe(action: str, _before: State, event: State) -> Line | None:
    node = event["node"]
    lsns = [lsn_text(lsn) for lsn in event["lsns"]]
    match action:
        case "Wal":
            return Line(node, f"has written WAL to {lsns[0]}", f"durable to {lsns[1]}")
        case "WritePage":
            note = f"minimum recovery point on disk {lsns[1]}"
            return Line(node, f"writes a page with LSN {lsns[0]}", note)
        case "Archive":
            return Line("archive", f"has WAL to {lsns[0]}")
        case "Apply":
            return Line(node, f"has applied WAL to {lsns[0]}")
        case "Reply":
            return Line(node, f"reports flush {lsns[1]}", f"write {lsns[0]}, apply {lsns[2]}")
        case "Slot":
            slot = f"restart_lsn {lsns[0]}" if event["lsns"][0] else "no restart_lsn"
            return Line("primary", f"has {slot}", f"in the slot of {node}; WAL from {lsns[1]}")
        case "Acknowledge":
            where = f"at {lsns[0]}" if lsns else "that is in no WAL"
            return Line("client", f"is told of a commit {where}", f"level {event['level']}")
        case "Hold":
            return Line(node, f"has its {_HELD[event['calls']]} held up")
        case "Release":
            return Line(node, f"goes on with its {_HELD[event['calls']]}")
        case "Promote":
            return Line(node, "is promoted", f"the timelines part at {lsns[0]}")
        case "Rest":
            note = _AWAITED.get(event["awaited"]) or f"WAL is flushed to {lsns[0]}"
            return Line("then", "nothing more happens", note)
    return Line(node, _PLAIN[action]) if action in _PLAIN else None
