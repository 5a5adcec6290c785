"""Where each thing stands after each event that was seen of a real server.

This is for the reader, and no verdict rests on it. "Disk" is what a sync has covered.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from walproof.timeline.io import lsn_text, page_name
from walproof.timeline.narrate import State
from walproof.tools.tlc_output import Step

Layers = dict[str, tuple[str, str, str]]

_ALL_FILES = -1
_DOWN = ("Crash", "PowerLoss", "FinishShutdown")
_NODE_STATES = {
    "Start": "up",
    "BeginShutdown": "shutting down",
    "BeginPromotion": "promoting",
    "Promote": "promoted",
    **dict.fromkeys(_DOWN, "down"),
}


@dataclass
class _Write:
    subject: str
    value: str
    event: State
    synced: bool = False


def io(events: Sequence[Step], pages: frozenset[str]) -> Iterator[Layers]:
    """Of all pages it follows only those given, and the slots that ever hold them."""
    slots = {
        _slot(event.state)
        for event in events
        if event.action == "WriteCopy" and event.state["page"] in pages
    }
    start = events[0].state
    on_disk = {"WAL": f"to {lsn_text(start['lsn'])}", "redo point": lsn_text(start["redo"])}
    cached = dict(on_disk)
    pending: list[_Write] = []
    for step in events:
        if written := _written(step, pages, slots):
            subject, before, value = written
            on_disk.setdefault(subject, before)
            cached[subject] = value
            pending.append(_Write(subject, value, step.state))
        elif step.action == "Sync":
            pending = _settle(step.state, pending, on_disk)
        waiting = {write.subject for write in pending}
        yield {
            subject: ("", value + " (not synced)" * (subject in waiting), on_disk[subject])
            for subject, value in cached.items()
        }


def _slot(event: State) -> str:
    return f"slot {event['slot']} of {event['name']}"


def _written(step: Step, pages: frozenset[str], slots: set[str]) -> tuple[str, str, str] | None:
    """A subject, what it held if this is its first write, and what it holds now."""
    event = step.state
    lsn = lsn_text(event["lsn"])
    match step.action:
        case "WriteWal":
            return "WAL", "", f"to {lsn}"
        case "WriteControl":
            return "redo point", "", lsn_text(event["redo"])
        case "WritePage" if event["page"] in pages:
            return page_name(event["page"]), f"LSN {lsn_text(event['oldLsn'])}", f"LSN {lsn}"
        case "WriteCopy" if _slot(event) in slots:
            before = page_name(event["oldPage"]) if event["oldPage"] else "empty"
            if not event["page"]:
                return _slot(event), before, "empty"
            validity = "" if event["valid"] else ", not valid"
            return _slot(event), before, f"{page_name(event['page'])}, LSN {lsn}{validity}"
    return None


def _settle(sync: State, pending: list[_Write], on_disk: dict[str, str]) -> list[_Write]:
    """Returns the writes that are still pending."""
    left: list[_Write] = []
    for write in pending:
        of_file = sync["file"] in (write.event["file"], _ALL_FILES)
        write.synced |= of_file and sync["first"] <= write.event["at"] <= sync["last"]
        # A page is written whole, but WAL counts only up to its first write that is not synced.
        if write.synced and write.subject != "WAL":
            left = [each for each in left if each.subject != write.subject]
        if write.synced and all(each.subject != write.subject for each in left):
            on_disk[write.subject] = write.value
        else:
            left.append(write)
    return left


def replication(events: Sequence[Step]) -> Iterator[Layers]:
    now: Layers = {}
    for step in events:
        node, lsns = step.state["node"], [lsn_text(lsn) for lsn in step.state["lsns"]]
        wal, applied = f"{node}'s WAL", f"{node} has applied"
        match step.action, lsns:
            case "Wal", [written, durable]:
                now[wal] = "", f"to {written}", f"to {durable}"
            case "Apply", [end]:
                now[applied] = f"to {end}", "", ""
            case "Reply", [write, flush, apply]:
                now[f"{node} has reported"] = f"write {write}, flush {flush}, apply {apply}", "", ""
            case "Archive", [end]:
                now["archive"] = "", "", f"to {end}"
            case "Acknowledge", [end]:
                now[f"acknowledged at {step.state['level']}"] = f"to {end}", "", ""
            case action, _ if action in _NODE_STATES:
                now[node] = _NODE_STATES[action], "", ""
                if action in _DOWN:
                    now.pop(applied, None)
                if action == "PowerLoss" and wal in now:
                    now[wal] = "", "", now[wal][2]
        yield dict(now)
