"""Narrates specs/Storage.tla."""

from collections.abc import Iterable, Iterator

from walproof.timeline.narrate import Line, State

_NOT_WORTH_TELLING = Line("", "")
_FIXED = {
    "NoteSlots": Line("writer", "notes the slots whose pages have been written"),
    "LogCheckpoint": Line("checkpointer", "logs the checkpoint record"),
    "SyncDataDirectory": Line("startup", "syncs the data directory"),
    "OpenForWrites": Line("startup", "opens the database"),
    "StartBackup": Line("backup", "starts, and asks for a checkpoint"),
    "StopBackup": Line("backup", "stops"),
}
_FAULTS = {
    "PowerLoss": ("power", "fails"),
    "ProcessCrash": ("server", "crashes; the OS cache stays"),
    "DataSyncFails": ("disk", "fails the fsync of a data file"),
    "CopySyncFails": ("disk", "fails the fsync of the double-write buffer"),
    "WalSyncFails": ("disk", "fails the fsync of the WAL"),
    "Decay": ("disk", "damages a block"),
    "RestoreBackup": ("admin", "restores the backup as a standby"),
}


def describe(action: str, before: State, after: State) -> Line | None:
    if action in _FAULTS:
        return Line(*_FAULTS[action], _damage(action, before, after))
    for narrator in (_backend, _writer, _checkpointer, _startup):
        if line := narrator(action, before, after):
            return line
    return _FIXED.get(action)


def conclude(state: State) -> str:
    """Points out what is odd about the last state. Whether it is wrong was for TLC to say."""
    oddities = [*_odd_pages(state), *_odd_positions(state), *_odd_writers(state)]
    return "; ".join(oddities)


def _odd_pages(state: State) -> Iterator[str]:
    control = state["control"]
    serving = control["standby"] and state["replayed"] >= control["minRecovery"]
    log = _log(state)
    for page, block in enumerate(state["data"], 1):
        buffer = state["buffer"][page - 1]
        visible = block["cached"] if buffer["kind"] == "none" else buffer
        upto = state["replayed"] if serving else max(log, default=0)
        ours = {lsn for lsn, record in log.items() if record["page"] == page and lsn <= upto}
        missing = [n for n in ours - set(visible["rows"]) if log[n]["kind"] == "change"]
        cut = any(record["kind"] in ("truncate", "drop") for record in log.values())
        extra = [
            row for row in visible["rows"] if row not in ours and row > state["removed"]["cached"]
        ]
        if visible["kind"] == "torn":
            needed = state["pc"]["startup"] == "Redo"
            yield f"page {_name(page)} is torn{', and redo needs it' if needed else ''}"
        elif missing and not cut and (serving or state["phase"] == "running"):
            acked = ", which was acknowledged" if min(missing) <= state["acked"] else ""
            yield f"page {_name(page)} lacks row {min(missing)}{acked}"
        elif extra and serving:
            yield f"queries see row {extra[0]}, but replay has come only to LSN {upto}"
        elif extra and state["phase"] == "running":
            yield f"page {_name(page)} has row {extra[0]}, which the WAL lost"
        if block["cached"]["lsn"] > state["durable"]:
            lsn, durable = block["cached"]["lsn"], state["durable"]
            yield f"page {_name(page)} is written at LSN {lsn}, with WAL durable only to {durable}"


def _odd_positions(state: State) -> Iterator[str]:
    if state["acked"] > state["durable"]:
        yield f"LSN {state['acked']} is acknowledged, with WAL durable only to {state['durable']}"
    if state["removed"]["cached"] > state["control"]["redo"]:
        yield f"recovery would start with LSN {state['control']['redo'] + 1}, which is gone"


def _odd_writers(state: State) -> Iterator[str]:
    for who, batch in state["batch"].items():
        wanted, slots = len(batch["images"]), len(state["slotState"])
        if 0 < slots < wanted:
            yield f"the {who} waits for {wanted} slots, and the buffer has {slots}"
        lsn = max((image["lsn"] for image in batch["images"]), default=0)
        point = state["control"]["minRecovery"]
        if state["phase"] == "finishing" and 0 < point < lsn:
            yield f"LSN {lsn} is flushed, yet past the old minimum recovery point, {point}"


def _log(state: State) -> dict[int, State]:
    """The records by LSN. A trace leaves out those that are recycled, and a model does not."""
    first = 1 if "faults" in state else state["removed"]["cached"] + 1
    return dict(enumerate(state["wal"], first))


def _backend(action: str, before: State, after: State) -> Line | None:
    buffers = _pages(_changed(before["buffer"], after["buffer"]))
    lsn = len(after["wal"])
    match action:
        case "LockPage":
            page = max(set(after["locked"].values()) - set(before["locked"].values()))
            return Line("backend", f"locks {_pages([page])} and marks it dirty")
        case "LogChange" | "LogFirst":
            record = after["wal"][-1]
            note = "with a page image" if record["image"]["kind"] != "none" else "no page image"
            note = "extends the relation" if record["kind"] == "init" else note
            note = "has not marked it dirty yet" if action == "LogFirst" else note
            return Line(
                "backend", f"adds row {lsn} to {_pages([record['page']])} (LSN {lsn})", note
            )
        case "DirtyAfterwards":
            return Line("backend", "only now marks the page dirty")
        case "ReadPage":
            return Line("backend", f"reads {buffers}")
        case "EvictPage":
            return Line("backend", f"evicts {buffers}")
        case "SetHint":
            note = f"logs an image (LSN {lsn})" if lsn > len(before["wal"]) else "no WAL"
            return Line("backend", f"sets a hint bit on {buffers}", note)
        case "Commit":
            return Line("backend", f"acknowledges the commit at LSN {after['acked']}")
        case "Truncate":
            first = _pages([after["wal"][-1]["page"]])
            return Line("backend", f"truncates away {first} (LSN {lsn})", "not yet synced")
        case "Drop":
            first = _pages([after["wal"][-1]["page"]])
            return Line("backend", f"drops the relation of {first} (LSN {lsn})", "not yet synced")
        case "WriteWal":
            return Line("WAL writer", f"writes WAL to LSN {after['written']}", "not yet synced")
        case "SyncWal":
            return Line("WAL writer", f"flushes WAL to LSN {after['flushed']}", _trust(after))
    return None


def _writer(action: str, before: State, after: State) -> Line | None:
    if action == "FreeSlots":
        freed = ", ".join(map(str, _changed(before["slotState"], after["slotState"])))
        return Line("writer", "syncs the data files", f"frees slot {freed}")
    movers = [name for name in after["batch"] if before["pc"][name] != after["pc"][name]]
    if not movers:
        return None
    who = movers[0]
    batch = (before if action == "WritePages" else after)["batch"][who]
    pages = _pages(range(batch["first"], batch["first"] + len(batch["images"])))
    match action:
        case "StartWrite":
            lsns = ", ".join(str(image["lsn"]) for image in batch["images"])
            return Line(who, f"takes a snapshot of {pages} to write", f"at LSN {lsns}")
        case "FlushWal" if after["phase"] == "recovering":
            point = after["control"]["minRecovery"]
            verb = "leaves" if before["control"] == after["control"] else "sets"
            return Line(who, f"{verb} the minimum recovery point at {point}")
        case "FlushWal":
            return Line(who, f"flushes WAL to LSN {after['flushed']}", _trust(after))
        case "CopyPages":
            slots = ", ".join(map(str, batch["slots"]))
            busy = [s for s in batch["slots"] if before["slotState"][s - 1] != "free"]
            lost = _pages(before["copies"][s - 1]["cached"]["page"] for s in busy)
            note = f"overwrites the copy of {lost}, which is not yet durable" if busy else ""
            note = note or _endangered(before, after, batch["slots"])
            copied = _pages(after["copies"][s - 1]["cached"]["page"] for s in batch["slots"])
            return Line(who, f"copies {copied} into slot {slots}", note)
        case "SyncCopies":
            return _sync(who, "the double-write buffer", after["copies"])
        case "WritePages":
            changed = _pages(before["justDirtied"] - after["dirty"])
            note = f"marks {changed} clean, though it has changed" if changed else "not yet synced"
            return Line(who, f"writes {pages} to the data file", note)
    return None


def _endangered(before: State, after: State, written: Iterable[int]) -> str:
    for slot in set(_changed(before["copies"], after["copies"])) - set(written):
        old, new = before["copies"][slot - 1]["cached"], after["copies"][slot - 1]["cached"]
        if before["slotState"][slot - 1] != "free":
            harm = "rewrites the block of" if old == new else "destroys"
            return f"{harm} the copy of {_pages([old['page']])} in slot {slot}, which is live"
    return ""


def _checkpointer(action: str, before: State, after: State) -> Line | None:
    match action:
        case "BeginCheckpoint":
            kind = "restartpoint" if after["checkpointLsn"] else "checkpoint"
            note = f"must write {_pages(after['needed']) or 'nothing'}"
            return Line("checkpointer", f"begins a {kind}, redo point {after['redoPtr']}", note)
        case "SyncData":
            return _sync("checkpointer", "the data files", after["data"])
        case "UpdateControlFile":
            note = f"redo starts after LSN {after['control']['redo']}"
            return Line("checkpointer", "updates the control file", note)
        case "RemoveOldWal" if before["removed"] == after["removed"]:
            return Line("checkpointer", "finishes")
        case "RemoveOldWal":
            note = "the folder is not synced" if after["removed"]["unsynced"] else ""
            return Line("checkpointer", f"recycles WAL to LSN {after['removed']['cached']}", note)
        case "WriteLabel":
            return Line("backup", f"notes its redo point, {after['backup']['label']['redo']}")
        case "BackUpPage":
            copied = after["backup"]["pages"]
            return Line("backup", f"copies {_pages([len(copied)])}", f"it {_content(copied[-1])}")
    return None


def _startup(action: str, before: State, after: State) -> Line | None:
    if after["phase"] == "failed" and before["phase"] != "failed":
        causes = {"RepairPages": "a torn page has only an old copy", "Redo": "redo met a torn page"}
        return Line("startup", "gives up", causes.get(action, "WAL refers to a missing page"))
    match action:
        case "StartServer":
            slots = f"slots: {len(after['slotState'])}" if after["slotState"] else ""
            return Line("startup", f"starts with {after['mode']}", slots)
        case "SyncDataDirectory" if after["durable"] < after["written"]:
            return Line("startup", "trusts the WAL that it finds", _trust(after))
        case "RepairPages" | "SyncRepairs" | "ClearCopies" if not before["copies"]:
            return _NOT_WORTH_TELLING
        case "ClearCopies":
            return Line("startup", "empties the double-write buffer")
        case "RepairPages":
            repaired = _pages(_changed(before["data"], after["data"]))
            torn = _pages(_torn(after))
            does = f"restores {repaired} from its copy" if repaired else "repairs nothing"
            return Line("startup", does, f"{torn} is still torn" if torn else "")
        case "SyncRepairs":
            return _sync("startup", "the data files", after["data"])
        case "Redo":
            record = before["wal"][before["replayed"]]
            target = f" of {_pages([record['page']])}" if record["page"] else ""
            note = "restores the image" if record["image"]["kind"] != "none" else ""
            note = "the page is missing" if after["invalid"] - before["invalid"] else note
            return Line(
                "startup", f"replays LSN {after['replayed']}: {record['kind']}{target}", note
            )
        case "EndRedo":
            return Line("startup", "is promoted" if before["control"]["standby"] else "ends redo")
    return None


def _damage(fault: str, before: State, after: State) -> str:
    notes = []
    for page, (old, new) in enumerate(zip(before["data"], after["data"], strict=True), 1):
        if not new["unsynced"] and new["cached"] != new["durable"]:
            notes.append(f"the write of page {_name(page)} is lost, but the OS cache shows it")
        elif old["cached"] != new["cached"]:
            notes.append(f"page {_name(page)} {_content(new['cached'])}")
    for slot, (old, new) in enumerate(zip(before["copies"], after["copies"], strict=False), 1):
        if old["cached"] != new["cached"] and old["cached"]["page"]:
            notes.append(f"slot {slot} loses its copy of {_name(old['cached']['page'])}")
    if len(after["wal"]) < len(before["wal"]):
        notes.append(f"WAL after LSN {len(after['wal'])} is lost")
    if after["phase"] != "down":
        notes.append("the server carries on")
    elif fault.endswith("SyncFails"):
        notes.append("PANIC")
    return "; ".join(notes)


def _sync(who: str, what: str, blocks: Iterable[State]) -> Line:
    skipped = any(block["unsynced"] for block in blocks)
    return Line(who, f"does not sync {what}" if skipped else f"syncs {what}")


def _trust(state: State) -> str:
    return f"durable only to {state['durable']}" if state["durable"] < state["flushed"] else ""


def _content(page: State) -> str:
    if page["kind"] != "page":
        return f"is {page['kind']}"
    rows = ", ".join(map(str, page["rows"]))
    return f"has row{'s' if len(page['rows']) > 1 else ''} {rows}" if rows else "has no rows"


def _torn(state: State) -> list[int]:
    return [
        page for page, block in enumerate(state["data"], 1) if block["cached"]["kind"] == "torn"
    ]


def _changed(old: Iterable[object], new: Iterable[object]) -> list[int]:
    return [index for index, (a, b) in enumerate(zip(old, new, strict=False), 1) if a != b]


def _pages(pages: Iterable[int]) -> str:
    names = [_name(page) for page in sorted(pages)]
    return f"page{'s' if len(names) > 1 else ''} {', '.join(names)}" if names else ""


def _name(page: int) -> str:
    return chr(ord("A") + page - 1) if 1 <= page <= 26 else f"#{page}"
