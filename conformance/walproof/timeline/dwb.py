"""Narrates the double-write patch (specs/DwbPatch.tla and DwbLaterPatch.tla)."""

from collections.abc import Callable, Iterable
from typing import Any

from walproof.timeline.narrate import Line, State

_CHECKPOINTER = "checkpointer"
_RING_IS_FULL = "the ring is full"


def describe(action: str, before: State, after: State) -> Line | None:
    if action in _ALWAYS_THE_SAME:
        return _ALWAYS_THE_SAME[action]
    tell = _TELLERS.get(action)
    return tell(before, after) if tell else None


def conclude(state: State) -> str:
    if state["server"]["phase"] == "failed":
        restored = state["backup"]["stage"] == "restored"
        return "the backup cannot be restored" if restored else "the server will not start"
    ring = state["dwb"]
    if state["ckpt"]["toCopy"] and ring["writePos"] - ring["startPos"] >= len(ring["slots"]):
        return f"{_RING_IS_FULL}, so the checkpointer waits for its own checkpoint to end"
    return "; ".join(filter(None, (_damage(state, page) for page in _numbers(state["data"]))))


def _damage(state: State, page: int) -> str:
    version, name = _current(state, page), _page(page)
    in_buffer = state["buf"][page - 1]["version"]["of"]
    if not in_buffer and state["server"]["checksums"] and not version["summed"]:
        return f'a query that reads {name} fails with "invalid page"'
    logged = {r["change"] for r in state["wal"]["records"] if r["page"] == page} - {0}
    if version["of"] != page:
        return f"with no error, {name} holds the rows of {_page(version['of'])}"
    if unlogged := version["changes"] - logged:
        return f"with no error, {name} holds {_updates(unlogged)}, which is not in the WAL"
    if missing := logged - version["changes"]:
        return f"with no error, {name} lacks committed {_updates(missing)}"
    return "" if version["whole"] else f"with no error, {name} is a mixture of two versions"


def _update(before: State, after: State) -> Line:
    record = after["wal"]["records"][-1]
    return Line("backend", f"makes {_update_of(record)}", _last_record(after))


def _clear_map_bit(before: State, after: State) -> Line:
    record = after["wal"]["records"][-1]
    note = "clears a visibility map bit; the page's LSN stays"
    return Line("backend", f"commits {_update_of(record)}", note)


def _receive_wal(before: State, after: State) -> Line:
    record = after["wal"]["records"][-1]
    return Line("walreceiver", f"receives {_update_of(record)}", _last_record(after))


def _commit(before: State, after: State) -> Line:
    return Line("backend", "commits", _wal_flush(before, after))


def _set_hint(before: State, after: State) -> Line:
    page = _changed(before["buf"], after["buf"])[0]
    notes = []
    if any(io["page"] == page for io in before["io"].values()):
        notes.append("during the write, so the buffer stays dirty")
    elif before["wal"] != after["wal"]:
        notes.append(_last_record(after))
    return Line("backend", f"sets a hint bit on {_page(page)}", _join(notes))


def _flush_buffer(before: State, after: State) -> Line:
    actor, io = _writer(before, after)
    does = f"starts to write {_page(io['page'])}"
    if io["step"] == "copy":
        notes = [_slot_taken(before, after, io), _wal_flush(before, after)]
        return Line(actor, does, _join(notes))
    if io["step"] == "image":
        return Line(actor, does, _join([_RING_IS_FULL, _wal_flush(before, after)]))
    if not before["server"]["buffer"]:
        return Line(actor, does, "no copy: double_write_buffer is off")
    return Line(actor, does, "no copy: DWBufCheckpointWritesDone() is true")


def _write_copy(before: State, after: State) -> Line:
    actor, io = _writer(before, after, seen_in=before)
    old = before["dwb"]["slots"][io["slot"] - 1]["cached"]
    version = io["version"]
    does = f"copies {_page(version['of'])} (LSN {version['lsn']}) into {_slot(io['slot'])}"
    if version["of"] != io["page"]:
        return Line(actor, does, f"under the tag and LSN of {_page(io['page'])}")
    if not old["page"]:
        return Line(actor, does)
    left = [
        block["cached"]
        for slot, block in enumerate(after["dwb"]["slots"], 1)
        if slot != io["slot"] and block["cached"]["page"] == old["page"]
    ]
    newest = all(copy["version"]["lsn"] < old["version"]["lsn"] for copy in left)
    which = "the only" if not left else "the newest" if newest else "a"
    return Line(actor, does, f"overwrites {which} copy of {_page(old['page'])}")


def _sync_copy(before: State, after: State) -> Line:
    return Line(_writer(before, after)[0], "syncs the double-write file")


def _publish_generation(before: State, after: State) -> Line:
    moved = [name for name, io in after["io"].items() if io != before["io"][name]]
    actor = next(name for name in moved if before["io"][name]["step"] == "publish")
    misled = [
        f"{name} takes its copy for durable, though it is not"
        for name in moved
        if after["dwb"]["slots"][after["io"][name]["slot"] - 1]["unsynced"]
    ]
    return Line(actor, "sets file_sync_gen to file_write_gen as it is now", _join(misled))


def _log_image(before: State, after: State) -> Line:
    actor, io = _writer(before, after, seen_in=before)
    does = f"logs an image of {_page(io['page'])} in place of a copy"
    return Line(actor, does, _wal_flush(before, after))


def _write_data(before: State, after: State) -> Line:
    actor, io = _writer(before, after, seen_in=before)
    return Line(actor, f"writes {_page(io['page'])} to its data file", "not yet synced")


def _drop_clean_buffer(before: State, after: State) -> Line:
    page = _page(_changed(before["buf"], after["buf"])[0])
    return Line(_evictor(before, "backend"), f"evicts {page}", "clean, so it is not written")


def _begin_checkpoint(before: State, after: State) -> Line:
    kinds = {"recovered": "the end-of-recovery checkpoint", "redo": "a restartpoint"}
    kind = kinds.get(before["server"]["phase"], "a checkpoint")
    return Line(_CHECKPOINTER, f"starts {kind}", f"redo point at LSN {after['wal']['redo']}")


def _copy_buffer(before: State, after: State) -> Line:
    io = after["io"][_CHECKPOINTER]
    notes = [_slot_taken(before, after, io)]
    if not io["version"]["summed"]:
        notes.append("sets no checksum")
    if io["version"]["lsn"] > after["wal"]["flushed"]:
        notes.append(f"WAL is not flushed to LSN {io['version']['lsn']}")
    return Line(_CHECKPOINTER, f"reads {_page(io['page'])} for its batch", _join(notes))


def _update_during_copy(before: State, after: State) -> Line:
    record = after["wal"]["records"][-1]
    does = f"reads {_page(record['page'])} for its batch, with no lock"
    return Line(_CHECKPOINTER, does, f"gets half of update {record['change']}, made meanwhile")


def _stall_after_memcpy(before: State, after: State) -> Line:
    does = f"reads {_page(after['ckpt']['held']['of'])} for its batch, with no pin"
    return Line(_CHECKPOINTER, does, "and stalls before it reads the buffer's tag")


def _read_tag(before: State, after: State) -> Line:
    io = after["io"][_CHECKPOINTER]
    notes = [_slot_taken(before, after, io)]
    if io["page"] != io["version"]["of"]:
        notes.insert(0, f"the buffer was reused for {_update_of(after['wal']['records'][-1])}")
    return Line(_CHECKPOINTER, f"labels that copy as {_page(io['page'])}", _join(notes))


def _skip_busy_buffer(before: State, after: State) -> Line:
    (page,) = before["ckpt"]["toCopy"] - after["ckpt"]["toCopy"]
    return Line(_CHECKPOINTER, f"leaves {_page(page)} out of its batch", "it is being written")


def _flush_batch(before: State, after: State) -> Line:
    if any(slot["unsynced"] for slot in after["dwb"]["slots"]):
        note = "flush_pos has already reached write_pos"
        return Line(_CHECKPOINTER, "skips the fsync of its batch", note)
    return Line(_CHECKPOINTER, "syncs its batch")


def _complete_checkpoint(before: State, after: State) -> Line:
    note = f"recovery will start after LSN {after['wal']['control']}"
    return Line(_CHECKPOINTER, "updates pg_control", note)


def _post_checkpoint(before: State, after: State) -> Line:
    if before["dwb"]["writePos"] == after["dwb"]["writePos"]:
        return Line(_CHECKPOINTER, "ends the checkpoint")
    notes = [
        f"{process} is still using {_slot(io['slot'])}"
        for process, io in after["io"].items()
        if io["slot"]
    ]
    notes += [
        f"{_page(page)} is not yet synced"
        for page, block in enumerate(after["data"], 1)
        if block["unsynced"]
    ]
    return Line(_CHECKPOINTER, "waits briefly and resets write_pos to 0", _join(notes))


def _back_up_half_page(before: State, after: State) -> Line:
    index, second = divmod(before["backup"]["halvesRead"], 2)
    does = f"reads the {'second' if second else 'first'} half of {_page(index + 1)}"
    whole = after["backup"]["pages"][index]["whole"]
    return Line("backup", does, "" if whole else "the halves are of different versions")


def _power_loss(before: State, after: State) -> Line:
    notes = [
        f"{_page(page)} is torn"
        for page, block in enumerate(after["data"], 1)
        if not block["cached"]["whole"]
    ]
    slots = zip(before["dwb"]["slots"], after["dwb"]["slots"], strict=True)
    for slot, (was, now) in enumerate(slots, 1):
        if now["cached"] not in (was["durable"], *was["unsynced"]):
            notes.append(f"{_slot(slot)} is torn")
        elif now["cached"] != was["cached"]:
            notes.append(f"the write to {_slot(slot)} is lost")
    lost = before["wal"]["records"][len(after["wal"]["records"]) :]
    if changes := {record["change"] for record in lost} - {0}:
        notes.append(f"the WAL of {_updates(changes)} is lost")
    return Line("power", "fails", _join(notes))


def _start_recovery(before: State, after: State) -> Line:
    if not after["server"]["buffer"]:
        return Line("startup", "begins recovery with double_write_buffer = off")
    notes = []
    for page, slot in enumerate(after["server"]["hash"], 1):
        if before["data"][page - 1]["cached"] != _current(after, page):
            notes.append(_repair(after, page))
        elif slot:
            notes.append(f"finds a copy of {_page(page)} in {_slot(slot)}")
    return Line("startup", "scans pg_dwbuf", _join(notes) or "finds no copy")


def _repair(after: State, page: int) -> str:
    slot = after["server"]["hash"][page - 1]
    copy = after["dwb"]["slots"][slot - 1]["cached"]
    note = f"restores {_page(page)} from {_slot(slot)} (LSN {copy['lsn']})"
    if copy["page"] != page:
        return f"{note}, which now holds {_page(copy['page'])}"
    rivals = [
        other
        for other, block in enumerate(after["dwb"]["slots"], 1)
        if other > slot and (block["cached"]["page"], block["cached"]["lsn"]) == (page, copy["lsn"])
    ]
    if rivals:
        note += f", the first of {len(rivals) + 1} copies with that LSN"
    written_back = after["data"][page - 1]["cached"] == copy["version"]
    return note if written_back else f"{note}, in its buffer only"


def _redo(before: State, after: State) -> Line:
    record = _due(before)
    page = _page(record["page"])
    if record["image"]["of"]:
        return Line("startup", f"restores {page} from its image in the WAL")
    if not record["change"]:
        return Line("startup", f"passes the hint record of {page}", "no image, so no page is read")
    if before["buf"] == after["buf"]:
        why = "the page's LSN says it is there" if record["setsLsn"] else "the bit is clear"
        return Line("startup", f"skips {_update_of(record)}", why)
    return Line("startup", f"replays {_update_of(record)}")


def _repair_on_read(before: State, after: State) -> Line:
    page = _due(before)["page"]
    return Line("startup", f"finds {_page(page)} torn", _repair(after, page))


def _redo_fails(before: State, after: State) -> Line:
    page = _due(before)["page"]
    slot = before["server"]["hash"][page - 1]
    later = before["wal"]["records"][before["wal"]["replayed"] :]
    if not slot and any(record["image"]["of"] == page for record in later):
        why = "it has no copy, and its image comes later in the WAL"
    elif not slot:
        why = "it has no copy"
    elif before["dwb"]["slots"][slot - 1]["cached"]["page"] != page:
        why = f"its copy in {_slot(slot)} has been overwritten"
    else:
        why = f"its copy in {_slot(slot)} fails the page checksum too"
    return Line("startup", f'reads {_page(page)}: FATAL, "invalid page"', why)


def _writer(before: State, after: State, seen_in: State | None = None) -> tuple[str, Any]:
    """Who took a step of FlushBuffer, and that process's write."""
    process = next(name for name, io in after["io"].items() if io != before["io"][name])
    return _evictor(before, process), (seen_in or after)["io"][process]


def _evictor(state: State, process: str) -> str:
    return "startup" if process == "backend" and state["server"]["phase"] != "open" else process


def _slot_taken(before: State, after: State, io: Any) -> str:
    if not io["slot"]:
        return _RING_IS_FULL
    wrapped = before["dwb"]["writePos"] >= len(before["dwb"]["slots"])
    notes = [f"{'wraps round to' if wrapped else 'takes'} {_slot(io['slot'])}"]
    notes += [f"syncs {_page(page)} first" for page in _changed(before["data"], after["data"])]
    return _join(notes)


def _wal_flush(before: State, after: State) -> str:
    flushed = after["wal"]["flushed"]
    if flushed == before["wal"]["flushed"] or before["server"]["phase"] == "redo":
        return ""
    return f"flushes WAL to LSN {flushed}"


def _last_record(state: State) -> str:
    records = state["wal"]["records"]
    return f"LSN {len(records)}, {'with a' if records[-1]['image']['of'] else 'no'} page image"


def _due(state: State) -> Any:
    return state["wal"]["records"][state["wal"]["replayed"]]


def _current(state: State, page: int) -> Any:
    version = state["buf"][page - 1]["version"]
    return version if version["of"] else state["data"][page - 1]["cached"]


def _numbers(items: tuple[Any, ...]) -> range:
    return range(1, len(items) + 1)


def _changed(before: tuple[Any, ...], after: tuple[Any, ...]) -> list[int]:
    return [number for number in _numbers(before) if before[number - 1] != after[number - 1]]


def _page(number: int) -> str:
    return f"page {chr(ord('A') + number - 1)}"


def _slot(number: int) -> str:
    """The spec counts slots from 1, and dwbuf.c from 0."""
    return f"slot {number - 1}"


def _update_of(record: Any) -> str:
    return f"update {record['change']} to {_page(record['page'])}"


def _updates(changes: Iterable[int]) -> str:
    return " and ".join(f"update {change}" for change in sorted(changes))


def _join(notes: Iterable[str]) -> str:
    return "; ".join(filter(None, notes))


_ALWAYS_THE_SAME = {
    "SyncDataFiles": Line(_CHECKPOINTER, "syncs the data files"),
    "FinishRecovery": Line("startup", "finishes redo", "and destroys its table of copies"),
    "StartBackup": Line("backup", "starts, with a checkpoint"),
    "BackUpSlots": Line("backup", "reads pg_dwbuf"),
    "RestoreBackup": Line("backup", "ends, and is restored on another server"),
}

_TELLERS: dict[str, Callable[[State, State], Line]] = {
    "Update": _update,
    "ClearMapBit": _clear_map_bit,
    "ReceiveWal": _receive_wal,
    "Commit": _commit,
    "SetHint": _set_hint,
    "Evict": _flush_buffer,
    "CheckpointBuffer": _flush_buffer,
    "WriteCopy": _write_copy,
    "SyncCopy": _sync_copy,
    "PublishGeneration": _publish_generation,
    "LogImage": _log_image,
    "WriteData": _write_data,
    "DropCleanBuffer": _drop_clean_buffer,
    "BeginCheckpoint": _begin_checkpoint,
    "BeginRestartpoint": _begin_checkpoint,
    "CopyBuffer": _copy_buffer,
    "UpdateDuringCopy": _update_during_copy,
    "StallAfterMemcpy": _stall_after_memcpy,
    "ResumeCopy": _read_tag,
    "RetagDuringCopy": _read_tag,
    "SkipBusyBuffer": _skip_busy_buffer,
    "FlushBatch": _flush_batch,
    "CompleteCheckpoint": _complete_checkpoint,
    "PostCheckpoint": _post_checkpoint,
    "BackUpHalfPage": _back_up_half_page,
    "PowerLoss": _power_loss,
    "StartRecovery": _start_recovery,
    "Redo": _redo,
    "RepairOnRead": _repair_on_read,
    "RedoFails": _redo_fails,
}
