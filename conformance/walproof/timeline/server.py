"""Narrates traces/TraceServer.tla, whose lines hold only the side that took the step."""

from walproof.timeline.narrate import Line, State
from walproof.timeline.wal import positions


def describe(action: str, before: State, after: State) -> Line:
    sides = [side for side in ("primary", "standby") if after[side]]
    notes = [
        f"WAL from {message['start']} to {message['start'] + len(message['records'])}, "
        f"flush position {message['flush']}"
        for message in after["message"]
    ]
    notes += map(positions, after["reply"])
    if not notes:
        notes += [
            f"inserted {len(side['wal'])}, written {side['written']}, flushed {side['flushed']}"
            for side in after["primary"]
        ]
        notes += [
            f"written {len(side['files'])}, flushed {side['flushed']}, "
            f"applied {len(side['applied'])}"
            for side in after["standby"]
        ]
    actor = "both" if len(sides) > 1 else sides[0] if sides else "fault"
    return Line(actor, f"takes {action}", "; ".join(notes))
