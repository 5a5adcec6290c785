"""Narrates the write combining patch as posted (specs/CombiningPatch.tla)."""

from collections.abc import Callable, Iterable
from typing import Any

from walproof.timeline.narrate import Line, State


def describe(action: str, before: State, after: State) -> Line | None:
    if tell := _OF_NOBODY.get(action):
        return tell(before, after)
    if step := _OF_A_PROCESS.get(action):
        who = next(name for name, now in after["proc"].items() if now != before["proc"][name])
        return Line(who, *step(before, after, who))
    if action == "ExamineItem":
        return Line("checkpointer", *_examine_item(before, after))
    return None


def conclude(state: State) -> str:
    waits = {
        who: state["buf"][me["buffer"] - 1]
        for who, me in state["proc"].items()
        if me["step"].startswith("lock")
    }
    said = [
        f"{who} waits for {buffer['locker']} to unlock {_pages([buffer['page']])}"
        for who, buffer in waits.items()
        if buffer["locker"] in waits
    ]
    said += [
        f"{who} is about to lock a buffer that no longer holds its page"
        for who, buffer in waits.items()
        if not buffer["page"]
    ]
    cached = {buffer["page"] for buffer in state["buf"]}
    for page, block in enumerate(state["data"], 1):
        said += _damage(state, page, block["cached"], is_read=page not in cached)
    return "; ".join(said)


def _damage(state: State, page: int, version: Any, is_read: bool) -> list[str]:
    name, wal = _pages([page]), state["wal"]
    if version["lsn"] > wal["flushed"] or 0 in version["rows"]:
        return [f"{name} is in its data file ahead of its WAL"]
    replayed = () if state["up"] else wal["records"][wal["control"] :]
    if not is_read or any(image["of"] == page for r in replayed for image in r["images"]):
        return []
    if not version["summed"]:
        return [f'a query that reads {name} fails with "invalid page"']
    if version["of"] != page:
        return [f"{name} holds the rows of {_pages([version['of']])}"]
    logged = {lsn for lsn, record in enumerate(wal["records"], 1) if page in record["pages"]}
    lost = sorted(logged - version["rows"])
    return [f"with no error, {name} lacks the change at LSN {lsn}" for lsn in lost]


# ---- Steps of no process in particular ----


def _read_page(before: State, after: State) -> Line:
    number = _changed_buffer(before, after)
    return Line("backend", f"reads {_held(after, [number])} into buffer {number}")


def _set_hint(before: State, after: State) -> Line:
    number = _changed_buffer(before, after)
    locker = before["buf"][number - 1]["locker"]
    note = f"while {locker} is writing it" if locker else ""
    return Line("backend", f"sets a hint bit on {_held(after, [number])}", note)


def _commit(before: State, after: State) -> Line:
    return Line("backend", "commits", f"flushes WAL to LSN {after['wal']['flushed']}")


def _power_loss(before: State, after: State) -> Line:
    torn = [page for page, block in enumerate(after["data"], 1) if not block["cached"]["summed"]]
    return Line("power", "fails", f"leaves {_pages(torn)} torn" if torn else "")


# ---- Steps of a process: what it does, and a note ----

Told = tuple[str, str]


def _pin_page(before: State, after: State, who: str) -> Told:
    return f"pins {_pages([after['proc'][who]['page']])}", "to change it"


def _lock_page(before: State, after: State, who: str) -> Told:
    return f"locks {_pages([before['proc'][who]['page']])} and begins its change", ""


def _log_change(before: State, after: State, who: str) -> Told:
    records = after["wal"]["records"]
    note = f"LSN {len(records)}, {'with a' if records[-1]['images'] else 'no'} page image"
    return f"logs its change to {_pages(sorted(records[-1]['pages']))}, and unlocks", note


def _pin_victim(before: State, after: State, who: str) -> Told:
    return f"pins {_held(after, [after['proc'][who]['victim']])} as its victim", ""


def _lock(before: State, after: State, who: str) -> Told:
    was, now = before["proc"][who], after["proc"][who]
    buffer, name = before["buf"][was["buffer"] - 1], _held(before, [was["buffer"]])
    if len(now["batch"]) > len(was["batch"]):
        return f"locks {name} for its batch", f"the batch's highest LSN is {now['maxLsn']}"
    if buffer["locker"]:
        skipped = len(after["items"]) < len(before["items"])
        return f"leaves out {name}{' for good' * skipped}", f"{buffer['locker']} has locked it"
    return f"leaves out {name}", "its WAL is not flushed" if buffer["dirty"] else "it is clean now"


def _look_up_neighbor(before: State, after: State, who: str) -> Told:
    now = after["proc"][who]
    if now["buffer"]:
        return f"finds {_pages([now['page']])} dirty in buffer {now['buffer']}", "with no pin yet"
    return f"gathers no more on the {before['proc'][who]['side']}", ""


def _pin_for_batch(before: State, after: State, who: str) -> Told:
    was = before["proc"][who]
    holds = before["buf"][was["buffer"] - 1]["page"]
    other = f"it now holds {_pages([holds])}" if holds else "it has been evicted"
    pinned = before["buf"] != after["buf"]
    does = f"{'pins' if pinned else 'leaves out'} buffer {was['buffer']}"
    return does, "" if holds == was["page"] else other


def _invalidate_victim(before: State, after: State, who: str) -> Told:
    victim = before["proc"][who]["victim"]
    name, pins = _held(before, [victim]), before["buf"][victim - 1]["pins"]
    if after["buf"][victim - 1]["page"]:
        return f"gives up evicting {name}", "it is in use again"
    others = " and ".join(sorted(pins - {who}))
    return f"evicts {name}", f"the one pin belongs to {others}" if others else ""


def _begin_checkpoint(before: State, after: State, who: str) -> Told:
    pages = [item["page"] for item in after["items"]]
    marked = f"; it must write {_pages(pages)}" if pages else ""
    return "starts a checkpoint", f"redo point at LSN {after['wal']['redo']}{marked}"


def _examine_item(before: State, after: State) -> Told:
    now = after["proc"]["checkpointer"]
    if now["buffer"]:
        return f"finds that {_pages([now['page']])} is still to be written", "with no pin yet"
    if before["items"] != after["items"]:
        return f"passes over {_pages([before['items'][0]['page']])}", "it has been written"
    return "ends its batch", ""


def _flush_and_sum(before: State, after: State, who: str) -> Told:
    batch, flushed = before["proc"][who]["batch"], after["wal"]["flushed"]
    notes = [f"flushes WAL to LSN {flushed} first"] if flushed > before["wal"]["flushed"] else []
    notes += ["then unlocks"] * (not after["buf"][batch[0] - 1]["locker"])
    return f"sets the checksum of {_held(before, batch)}, in place", "; ".join(notes)


def _write_vector(before: State, after: State, who: str) -> Told:
    batch = before["proc"][who]["batch"]
    pages = [before["buf"][number - 1]["page"] for number in batch]
    blocks = list(range(pages[0], pages[0] + len(pages)))
    note = "not yet synced" if pages == blocks else f"to the blocks of {_pages(blocks)}"
    return f"writes {_pages(pages)} with one pwritev", note


def _complete_write(before: State, after: State, who: str) -> Told:
    return f"marks {_held(before, before['proc'][who]['batch'])} clean, and unlocks", ""


def _write_fails(before: State, after: State, who: str) -> Told:
    batch = before["proc"][who]["batch"]
    stay_dirty = after["buf"][batch[0] - 1]["dirty"]
    note = "the batch stays dirty" if stay_dirty else "the batch is marked clean"
    return f"fails partway through writing {_held(before, batch)}", note


def _changed_buffer(before: State, after: State) -> int:
    return next(n for n, was in enumerate(before["buf"], 1) if was != after["buf"][n - 1])


def _held(state: State, buffers: Iterable[int]) -> str:
    return _pages(state["buf"][number - 1]["page"] for number in buffers)


def _pages(numbers: Iterable[int]) -> str:
    *others, last = (chr(ord("A") + number - 1) for number in numbers)
    return f"pages {', '.join(others)} and {last}" if others else f"page {last}"


_OF_NOBODY: dict[str, Callable[[State, State], Line]] = {
    "ReadPage": _read_page,
    "SetHint": _set_hint,
    "Commit": _commit,
    "PowerLoss": _power_loss,
}

_OF_A_PROCESS: dict[str, Callable[[State, State, str], Told]] = {
    "PinPage": _pin_page,
    "LockPage": _lock_page,
    "LogChange": _log_change,
    "PinVictim": _pin_victim,
    "LockVictim": _lock,
    "LookUpNeighbor": _look_up_neighbor,
    "PinNeighbor": _pin_for_batch,
    "LockNeighbor": _lock,
    "InvalidateVictim": _invalidate_victim,
    "BeginCheckpoint": _begin_checkpoint,
    "PinItem": _pin_for_batch,
    "LockItem": _lock,
    "SyncDataFiles": lambda *_: ("syncs the data files", ""),
    "CompleteCheckpoint": lambda *_: ("updates pg_control", ""),
    "FlushAndSum": _flush_and_sum,
    "WriteVector": _write_vector,
    "CompleteWrite": _complete_write,
    "WriteFails": _write_fails,
}
