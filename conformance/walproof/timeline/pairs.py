"""Narrates specs/StandbyStorage.tla, in the words of the two specs that it joins."""

from string import ascii_uppercase

from walproof.timeline import storage, streaming
from walproof.timeline.narrate import Line, State
from walproof.timeline.wal import commits, records

_STANDBY = "standby"
_STORAGE_PREFIX = "Store"
_STORAGE_ACTIONS = {"StartStandby": "StartServer", "EndRecovery": "EndRedo"}
_FAULTS = {
    "StandbyPowerLoss": ("PowerLoss", "loses power"),
    "StandbyCrash": ("ProcessCrash", "crashes"),
}


def describe(action: str, before: State, after: State) -> Line | None:
    if line := _primary_step(action, before, after) or _standby_step(action, before, after):
        return line
    if action.startswith(_STORAGE_PREFIX) or action in _STORAGE_ACTIONS:
        name = _STORAGE_ACTIONS.get(action, action.removeprefix(_STORAGE_PREFIX))
        line = storage.describe(name, before, after)
        return line and line._replace(actor=_STANDBY)
    return streaming.describe(action, before, after)


def conclude(state: State) -> str:
    """States the facts. Whether they are wrong was for TLC to say."""
    primary, standby = state["primary"], state["standby"][_STANDBY]
    facts = [
        storage.conclude(state),
        f"the primary ({state['origin']['mode']}) has flushed WAL to {primary['flushed']}",
        f"the standby ({state['setting']}) has applied {records(standby['applied'])}",
    ]
    blocks = [block["cached"] for block in state["data"]]
    blocks += [slot["cached"]["image"] for slot in state["copies"]]
    if (newest := max(page["lsn"] for page in blocks)) > primary["flushed"]:
        facts.append(f"it has written a page at LSN {newest}")
    if (point := state["control"]["minRecovery"]) > primary["flushed"]:
        facts.append(f"its minimum recovery point is {point}, and its bound {standby['bound']}")
    if state["acknowledged"]:
        facts.append(f"clients saw {commits(state['acknowledged'])} commit")
    return "; ".join(fact for fact in facts if fact)


def _primary_step(action: str, before: State, after: State) -> Line | None:
    origin = after["origin"]
    match action:
        case "PrimaryChange" | "PrimaryHint" | "PrimaryLogCheckpoint":
            line = streaming.describe("PrimaryInsert", before, after)
            record = _record(after, after["primary"]["wal"][-1])
            return line and Line(line.actor, f"{line.does}: {_says(record)}", _image(record))
        case "PrimaryBeginCheckpoint":
            return Line("primary", f"begins a checkpoint, redo point {origin['redo']}")
        case "PrimaryRestart":
            line = streaming.describe(action, before, after)
            return line and line._replace(does=f"restarts with {origin['mode']}")
    return None


def _standby_step(action: str, before: State, after: State) -> Line | None:
    if action in _FAULTS:
        name, does = _FAULTS[action]
        damage = storage.describe(name, before, after)
        old, new = (state["standby"][_STANDBY]["wal"] for state in (before, after))
        notes = [damage.note if damage else "", f"pg_wal keeps {records(new)}" * (old != new)]
        return Line(_STANDBY, does, "; ".join(filter(None, notes)))
    match action:
        case "Clone":
            return Line(_STANDBY, f"is copied from a primary with {after['origin']['mode']}")
        case "StandbyRestart":
            found = records(after["standby"][_STANDBY]["wal"])
            return Line(_STANDBY, "restarts", f"pg_wal holds {found}")
        case "BeginPromotion":
            line = streaming.describe(action, before, after)
            return line and line._replace(actor=_STANDBY)
        case "StoreSyncDataDirectory":
            return Line("", "")
        case "ReplayRecord":
            return _replay(before, after)
        case "StandbyHint":
            line = storage.describe("SetHint", before, after)
            dirtied = after["dirty"] != before["dirty"]
            note = "marks it dirty, and can log no image" if dirtied else "does not dirty it"
            return line and Line(_STANDBY, line.does, note)
    return None


def _replay(before: State, after: State) -> Line | None:
    if after["phase"] == "failed" or not after["control"]["standby"]:
        line = storage.describe("Redo", before, after)
    elif line := streaming.describe("Replay", before, after):
        record = before["wal"][before["replayed"]]
        image = "restores the image" if _has_image(record) else _image(record)
        note = "; ".join(filter(None, [image, line.note]))
        line = Line(line.actor, f"{line.does}: {_says(record)}", note)
    return line and line._replace(actor=_STANDBY)


def _record(state: State, content: int) -> State:
    """TLC prints a function as a sequence if its domain counts from 1."""
    table = state["records"]
    record: State = table[content - 1] if isinstance(table, tuple) else table[content]
    return record


def _says(record: State) -> str:
    if record["kind"] == "checkpoint":
        return f"a checkpoint, redo point {record['redo']}"
    return f"a {record['kind']} on page {ascii_uppercase[record['page'] - 1]}"


def _has_image(record: State) -> bool:
    return bool(record["image"]["kind"] != "none")


def _image(record: State) -> str:
    if record["kind"] == "checkpoint":
        return ""
    return "with a page image" if _has_image(record) else "no page image"
