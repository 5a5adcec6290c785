"""Narrates the modules of models/postgres/."""

from collections.abc import Iterator

from walproof.timeline.narrate import Line, State

# By who takes the step; a backend goes by its own name. One with no words is not worth telling.
_DEEDS = {
    "checkpointer": {
        "RequestCheckpoint": "",
        "RequestFirstCheckpoint": "",
        "EndCheckpoint": "",
        "EndSyncCycle": "",
        "SyncPreCheckpoint": "absorbs requests, and begins a cycle of unlinks",
        "BeginCheckpoint": "begins a checkpoint",
        "BeginRestartpoint": "begins a restartpoint",
        "NoteStartDelays": "looks for DELAY_CHKPT_START",
        "BufferSync": "notes the dirty pages",
        "ProcessSyncRequests": "syncs the files that it was asked to",
        "AbsorbSyncRequests": "absorbs requests",
        "BeginSyncCycle": "begins a cycle of syncs",
        "SyncFile": "syncs a file",
        "MissFile": "cannot open a file that it is to sync",
        "NoteCompleteDelays": "looks for DELAY_CHKPT_COMPLETE",
        "GoOnToLogCheckpoint": "",
        "LogCheckpoint": "logs the checkpoint record",
        "UpdateControlFile": "updates the control file",
        "RecordRestartpoint": "comes to the control file",
        "SyncPostCheckpoint": "unlinks dropped files",
        "RemoveOldWal": "removes old WAL",
    },
    "backend": {
        "ChangePage": "adds a row",
        "EmptyTable": "deletes and prunes all rows",
        "SetHintBit": "sets a hint bit",
        "CheckDirtyFlag": "looks whether the page is dirty",
        "CheckRedoPoint": "compares the page's LSN with the redo point",
        "LogHintImage": "logs the hint",
        "FinishHint": "is done with the hint",
        "LockPage": "locks a page for a change",
        "AssembleRecord": "assembles its record",
        "RefuseRecord": "is sent back to assemble it again",
        "InsertRecord": "inserts its record",
        "BeginCommit": "begins to commit",
        "LogCommit": "logs and flushes the commit",
        "MarkCommitted": "marks it committed",
        "BeginTruncate": "begins a truncation",
        "LogTruncate": "logs and flushes the truncation",
        "DropBuffers": "drops the buffers",
        "TruncateFile": "truncates the file",
        "EndTruncate": "asks for a sync, and is done",
        "SetBit": "sets a bit of the map",
        "ClearBit": "clears a bit of the map",
        "LogHeapChange": "logs the heap's change",
        "CreateFile": "creates a file",
        "LogCreate": "logs the creation",
        "WriteBlock": "writes a page",
        "ForwardRequest": "queues a sync request",
        "SyncInBackend": "finds the queue full",
        "DropFile": "drops a relation, and discards its buffers",
        "EmptyFile": "empties the file",
        "ForwardUnlink": "queues an unlink request",
        "ForwardForget": "queues a forget request",
        "UnlinkFile": "unlinks the file",
    },
    "writer": {
        "WritePage": "writes a page",
        "WriteMap": "writes the map",
        "WriteReplayedPage": "writes a page",
        "StartWrite": "locks the page, and flushes its WAL",
        "SetChecksum": "computes the checksum",
        "WriteSummedPage": "writes the page",
        "EndWrite": "is done with the write",
        "FreeSlots": "syncs files, and frees its slots",
    },
    "startup": {
        "ReplayChange": "replays a change",
        "ReplayCheckpoint": "replays a checkpoint record",
        "ReplayTruncate": "replays a truncation",
        "RedoTruncateFile": "truncates the file",
        "Promote": "is promoted",
        "EndRecoveryEarly": "ends recovery as soon as it is consistent",
    },
    "admin": {
        "TurnImagesOn": "turns full_page_writes on",
        "TakeFullBackup": "takes a full backup",
        "RestoreIncrementalBackup": "takes an incremental backup, and restores it",
    },
    "power": {"PowerLoss": "fails", "PowerLossTearsMap": "fails"},
    "server": {"ProcessCrash": "crashes; the OS cache stays"},
}


def describe(action: str, before: State, after: State) -> Line | None:
    for who, deeds in _DEEDS.items():
        if action in deeds:
            actor = mover(before, after) or who if who == "backend" else who
            return Line(actor, deeds[action], "; ".join(_effects(before, after)))
    return None


def conclude(state: State) -> str:
    if state["checkpoint"]["step"] == "PANIC":
        return "PANIC: could not fsync file"
    if state["checkpoint"]["step"] != "down":
        return ""
    redo, pages = state["control"]["redo"], state["data"].items()
    found = "; ".join(f"{name} {_content(block['cached'])}" for name, block in pages)
    return f"redo starts after LSN {redo} of {len(state['wal'])}; {found}"


def mover(before: State, after: State) -> str | None:
    """The backend that has gone on to another step."""
    steps = after["backend"].items()
    return next((b for b, now in steps if now["step"] != before["backend"][b]["step"]), None)


def _effects(before: State, after: State) -> Iterator[str]:
    for record in after["wal"][len(before["wal"]) :]:
        image = record["image"]["kind"] != "none"
        of_a_page = record["kind"] in ("change", "prune", "hint", "set", "clear")
        yield f"LSN {len(after['wal'])}" + of_a_page * (
            ", with an image" if image else ", no image"
        )
        if record["page"] == "heap":
            yield "it does not name the map"
    for name, block in after["data"].items():
        old = before["data"][name]
        if block["cached"] != old["cached"]:
            yield f"{name} {_content(block['cached'])}" + ", not synced" * bool(block["unsynced"])
        elif old["unsynced"] and not block["unsynced"]:
            yield f"{name} is on disk"
    if after["checkpoint"]["step"] == "down":
        return
    yield from (f"{name} is dirty" for name in sorted(after["dirty"] - before["dirty"]))
    yield from (f"must write {name}" for name in sorted(after["needed"] - before["needed"]))
    if before["checkpoint"]["step"] in ("idle", "BeginCheckpoint") and (
        after["checkpoint"]["step"] in ("NoteStartDelays", "BufferSync")
    ):
        yield f"redo point {after['checkpoint']['redo']}"
    if before["checkpoint"]["step"] != after["checkpoint"]["step"] == "EndCheckpoint":
        yield f"redo starts after LSN {after['control']['redo']}"
    for name, now in after["backend"].items():
        old = before["backend"][name]
        yield from (f"sets DELAY_CHKPT_{flag}" for flag in sorted(now["delays"] - old["delays"]))
        if now["awaited"] and not old["awaited"]:
            yield f"waits for the {name}"
    for field, words in (("minRecovery", "minimum recovery point"), ("removed", "up to LSN")):
        if field in after["own"] and after["own"][field] != before["own"][field]:
            yield f"{words} {after['own'][field]}"


def _content(page: State) -> str:
    if page["kind"] == "page":
        return f"holds {', '.join(map(str, sorted(page['items']))) or 'nothing'}"
    return {"absent": "is an empty file", "missing": "has no file"}.get(page["kind"], "is torn")
