"""Where each thing stands in a state: in memory, in the OS cache, and on disk."""

from collections.abc import Callable, Iterator, Sequence

from walproof.results import Frame
from walproof.timeline import observed
from walproof.timeline.narrate import State
from walproof.timeline.wal import commits, records
from walproof.tools.tlc_output import Step

# A subject, and what memory, the OS cache and the disk have of it.
Rows = Iterator[tuple[str, str, str, str]]


def frames(
    narrator: str | None, behaviour: Sequence[Step], pages: frozenset[str] = frozenset()
) -> tuple[Frame, ...]:
    """One for each state. All but the first hold only what changed.

    A real server writes too many pages to show, so its I/O has only the `pages`.
    """
    made: list[Frame] = []
    shown: observed.Layers = {}
    for step, layers in zip(behaviour, _layers(narrator or "", behaviour, pages), strict=True):
        now = dict.fromkeys(shown, ("", "", "")) | layers
        made.append(Frame(step.action, {k: v for k, v in now.items() if shown.get(k) != v}))
        shown = now
    return tuple(made)


def rows_of(narrator: str | None) -> Callable[[State], Rows]:
    return _ROWS.get(narrator or "", lambda _state: iter(()))


def _layers(
    narrator: str, behaviour: Sequence[Step], pages: frozenset[str]
) -> Iterator[observed.Layers]:
    if narrator == "io":
        return observed.io(behaviour, pages)
    if narrator == "replication":
        return observed.replication(behaviour)
    return ({row[0]: row[1:] for row in rows_of(narrator)(step.state)} for step in behaviour)


def _name(page: int) -> str:
    return chr(ord("A") + page - 1)


def _upto(lsn: int) -> str:
    return f"to LSN {lsn}" if lsn else "nothing"


def _block(block: State, tell: Callable[[State], str]) -> tuple[str, str]:
    cached = tell(block["cached"]) + (" (not synced)" if block["unsynced"] else "")
    return cached, tell(block["durable"])


# ---- specs/Storage.tla ----


def _page(page: State) -> str:
    if page["kind"] != "page":
        return {"none": "", "torn": "TORN"}.get(page["kind"], str(page["kind"]))
    rows = f"rows {' '.join(map(str, page['rows']))}" if page["rows"] else "no rows"
    return f"LSN {page['lsn']}, {rows}{', hint' if page['hint'] else ''}"


def _copy(copy: State) -> str:
    return f"page {_name(copy['page'])}: {_page(copy['image'])}" if copy["page"] else "empty"


def _pages_and_slots(state: State) -> Rows:
    for number, block in enumerate(state["data"], 1):
        buffer = _page(state["buffer"][number - 1])
        dirty = " (dirty)" if number in state["dirty"] else ""
        yield f"page {_name(number)}", buffer + dirty, *_block(block, _page)
    states = dict(enumerate(state["slotState"], 1))
    for number, block in enumerate(state["copies"], 1):
        yield f"slot {number}", states.get(number, ""), *_block(block, _copy)
    up, control = state["phase"] != "down", state["control"]
    yield "redo point", f"LSN {state['redoPtr']}" if up else "", "", f"LSN {control['redo']}"
    if control["standby"]:
        yield "minimum recovery point", "", "", f"LSN {control['minRecovery']}"


def _storage(state: State) -> Rows:
    up = state["phase"] != "down"
    yield "server", state["phase"], "", ""
    inserted = _upto(len(state["wal"])) if up else ""
    yield "WAL", inserted, _upto(state["written"]), _upto(state["durable"])
    yield from _pages_and_slots(state)
    for number, page in enumerate(state["backup"]["pages"], 1):
        yield f"backup of page {_name(number)}", "", "", _page(page)
    yield "acknowledged", _upto(state["acked"]), "", ""


# ---- specs/DwbPatch.tla ----


def _version(version: State, on_disk: bool = True) -> str:
    changes = " ".join(map(str, sorted(version["changes"])))
    words = [f"{_name(version['of'])} at LSN {version['lsn']}", changes and f"updates {changes}"]
    words += ["hint" * bool(version["hints"]), "TORN" * (not version["whole"])]
    words.append("bad checksum" * (on_disk and version["whole"] and not version["summed"]))
    return ", ".join(filter(None, words))


def _slot(copy: State) -> str:
    # The spec takes a torn slot for an empty one, as both fail their CRC.
    if not copy["page"]:
        return "no valid copy"
    foreign: bool = copy["page"] != copy["version"]["of"]
    return _version(copy["version"]) + f", tagged {_name(copy['page'])}" * foreign


def _dwb(state: State) -> Rows:
    wal, up = state["wal"], state["server"]["phase"] != "down"
    yield "server", state["server"]["phase"], "", ""
    yield "WAL", _upto(len(wal["records"])) if up else "", "", _upto(wal["flushed"])
    for number, (buffer, block) in enumerate(zip(state["buf"], state["data"], strict=True), 1):
        held = _version(buffer["version"], on_disk=False) if buffer["version"]["of"] else ""
        yield f"page {_name(number)}", held + " (dirty)" * buffer["dirty"], *_block(block, _version)
    for number, block in enumerate(state["dwb"]["slots"]):
        yield f"slot {number}", "", *_block(block, _slot)
    for number, version in enumerate(state["backup"]["pages"], 1):
        if version["of"]:
            yield f"backup of page {_name(number)}", "", "", _version(version)
    yield "redo point", f"LSN {wal['redo']}" if up else "", "", f"LSN {wal['control']}"


# ---- specs/CombiningPatch.tla ----


def _rows(version: State) -> str:
    if not version["of"]:
        return "TORN"
    rows = " ".join(str(row or "(half made)") for row in sorted(version["rows"]))
    words = [f"{_name(version['of'])} at LSN {version['lsn']}", rows and f"rows {rows}"]
    return ", ".join(filter(None, [*words, "hint" * version["hint"]]))


def _summed_rows(version: State) -> str:
    return _rows(version) + ", bad checksum" * bool(version["of"] and not version["summed"])


def _combining(state: State) -> Rows:
    wal, up = state["wal"], state["up"]
    yield "WAL", _upto(len(wal["records"])) if up else "", "", _upto(wal["flushed"])
    buffers = {buffer["page"]: buffer for buffer in state["buf"]}
    for number, block in enumerate(state["data"], 1):
        held = ""
        if buffer := buffers.get(number):
            held = _rows(buffer["version"]) + " (dirty)" * buffer["dirty"]
            held += f", locked by {buffer['locker']}" if buffer["locker"] else ""
        yield f"page {_name(number)}", held, *_block(block, _summed_rows)
    yield "redo point", f"LSN {wal['redo']}" if up else "", "", f"LSN {wal['control']}"


# ---- specs/Streaming.tla and specs/PreflushPatch.tla ----


def _primary(primary: State) -> Rows:
    wal, up = primary["wal"], primary["state"] != "down"
    written, flushed = wal[: primary["written"]], wal[: primary["flushed"]]
    yield "primary", primary["state"], "", ""
    yield "primary's WAL", records(wal) if up else "", records(written), records(flushed)


def _in_flight(messages: Sequence[State]) -> str:
    told = [
        f"{records(each['records'], each['start'])}, flush {each['flush']}" for each in messages
    ]
    return "; ".join(told) or "open"


def _streaming(state: State) -> Rows:
    yield from _primary(state["primary"])
    for name, standby in sorted(state["standby"].items()):
        who, receiver = name if len(state["standby"]) > 1 else "standby", state["receiver"][name]
        link = state["link"][name]
        yield f"link to {who}", _in_flight(link["toStandby"]) if link["open"] else "closed", "", ""
        yield who, standby["state"], "", f"bound {standby['bound']}" if standby["bound"] else ""
        buffered = records(receiver["buffer"], receiver["written"]) if receiver["buffer"] else ""
        yield f"{who}'s WAL", buffered, records(standby["wal"]), records(standby["synced"])
        yield f"{who} has applied", records(standby["applied"]), "", ""
    if state["archive"]:
        yield "archive", "", "", records(state["archive"])
    yield "acknowledged", commits(state["acknowledged"]), "", ""


def _preflush(state: State) -> Rows:
    standby, sender = state["standby"], state["sender"]
    yield from _primary(state["primary"])
    yield "link", _in_flight(sender["socket"]) if sender["connected"] else "closed", "", ""
    yield "standby", f"{standby['state']}, flushedUpto {standby['flushedUpto']}", "", ""
    yield "standby's WAL", "", records(standby["wal"]), records(standby["disk"])
    yield "standby has applied", records(standby["applied"]), "", ""
    yield from ((name, "", "", records(wal)) for name, wal in state["copies"].items() if wal)
    for level, end in dict(state["acknowledged"]).items():
        yield f"acknowledged at {level}", _upto(end), "", ""


def _pairs(state: State) -> Rows:
    yield from _streaming(state)
    yield from ((f"standby's {row[0]}", *row[1:]) for row in _pages_and_slots(state))


_ROWS: dict[str, Callable[[State], Rows]] = {
    "storage": _storage,
    "io_model": _storage,
    "dwb": _dwb,
    "combining": _combining,
    "streaming": _streaming,
    "preflush": _preflush,
    "pairs": _pairs,
}
