"""Narrates specs/PreflushPatch.tla."""

from collections.abc import Sequence

from walproof.timeline.narrate import Line, State
from walproof.timeline.wal import records

_HOLE = 0
_COPIES = {
    "receivewal": "pg_receivewal",
    "archive": "the standby's archive",
    "cascade": "the cascading standby",
}
_SOURCES = {"stream": "the stream", "start-up": "pg_wal", "fallback": "pg_wal"}


def describe(action: str, before: State, after: State) -> Line | None:
    return (
        _primary_step(action, before, after)
        or _sender_step(action, before, after)
        or _receiver_step(action, before, after)
        or _startup_step(action, before, after)
        or _copy_step(action, before, after)
        or _fault_step(action, before, after)
    )


def conclude(state: State) -> str:
    primary, standby = state["primary"], state["standby"]
    who = "the promoted standby" if standby["state"] == "promoted" else "the standby"
    facts = [
        f"the primary has flushed {records(primary['wal'][: primary['flushed']])}",
        f"{who} has applied {records(standby['applied'])}",
    ]
    if standby["state"] != "promoted" and standby["disk"] != standby["wal"]:
        facts[-1] += f", and has synced {_held(standby['disk'])}"
    facts += [
        f"{name} has {_held(state['copies'][copy])}"
        for copy, name in _COPIES.items()
        if state["copies"][copy]
    ]
    for level, end in _by_level(state["acknowledged"]).items():
        returned = records(primary["wal"][:end])
        facts.append(
            f"clients saw {returned} commit" if end else f"no commit has returned ({level})"
        )
    if state["sender"]["replied"] > primary["flushed"]:
        facts.append(f"the slot's restart_lsn is {state['sender']['replied']}")
    if primary["state"] == "stopping":
        facts.append(
            f"the shutdown waits for flush {state['sender']['sent']} in a reply, "
            f"and the standby has flushed to {state['receiver']['flush']}"
        )
    return "; ".join(facts)


def _primary_step(action: str, before: State, after: State) -> Line | None:
    old, new = before["primary"], after["primary"]
    added = new["wal"][len(old["wal"]) :]
    inserted = records(added, len(old["wal"]))
    match action:
        case "XLogInsert":
            note = "two halves of one commit record" if len(added) > 1 else ""
            return Line("primary", f"inserts {inserted}", note)
        case "ShutdownXLOG":
            return Line("primary", f"starts to shut down, and inserts {inserted}", "the checkpoint")
        case "WaitXLogInsertionsToFinish":
            return Line(
                "primary", "prepares to write WAL", f"logInsertResult is {new['published']}"
            )
        case "XLogWrite":
            return Line("primary", f"writes WAL up to {new['written']}", "not yet synced")
        case "XLogFlush":
            return Line("primary", f"flushes WAL up to {new['flushed']}")
        case "AdvanceXLInsertBuffer":
            does = f"reuses the WAL buffers up to {new['evicted']}"
            return Line("primary", does, "written but not flushed")
        case "SyncRepWaitForLSN":
            ends = _by_level(after["acknowledged"])
            levels = [level for level in ends if ends[level] != before["acknowledged"][level]]
            does = f"acknowledges commits up to {max(ends[level] for level in levels)}"
            return Line("primary", does, f"synchronous_commit = {', '.join(levels)}")
    return None


def _sender_step(action: str, before: State, after: State) -> Line | None:
    match action:
        case "XLogSendPhysical":
            message = after["sender"]["socket"][-1]
            start, flush = message["start"], message["flush"]
            if message["records"]:
                early = "ahead of" if start + len(message["records"]) > flush else "with"
                does = f"sends {records(message['records'], start)}"
                return Line("walsender", does, f"{early} the primary's flush position, {flush}")
            if after["primary"]["evicted"] <= start:
                return Line("walsender", f"announces flush position {flush}", "added by a mend")
            return Line("walsender", "sends an empty message", "the WAL has left the buffers")
        case "WalSndDone":
            note = "the standby has flushed it all" if before["sender"]["connected"] else ""
            return Line("primary", "finishes its shutdown", note)
    return None


def _receiver_step(action: str, before: State, after: State) -> Line | None:
    old, new = before["receiver"], after["receiver"]
    bound = f"flushedUpto is {after['standby']['flushedUpto']}"
    unsynced = old["flush"] < old["write"] and after["standby"]["disk"] != after["standby"]["wal"]
    skipped = f"skips the fsync: Flush is {old['flush']} and SenderFlush {old['senderFlush']}"
    match action:
        case "XLogWalRcvFlush" | "WalRcvDie" if new["state"] == "panicked":
            return Line("walreceiver", "calls fsync on the closed segment", "PANIC: recvFile is -1")
        case "XLogWalRcvWrite":
            return _writing(before, after)
        case "XLogWalRcvFlush" if new["flush"] == old["flush"]:
            return Line("walreceiver", "moves the apply bound", bound)
        case "XLogWalRcvFlush":
            does = f"syncs the open segment, and sets Flush to {new['flush']}"
            return Line("walreceiver", does, bound)
        case "XLogWalRcvClose" if new["flush"] < new["write"]:
            return Line("walreceiver", "closes the full segment", skipped)
        case "XLogWalRcvClose":
            return Line("walreceiver", "syncs and closes the full segment", bound)
        case "XLogWalRcvSendReply":
            note = f"the slot's restart_lsn is {after['sender']['replied']}"
            if released := _by_level(after["primary"]["released"]):
                note = ", ".join(
                    f"commits ({level}) may return up to {end}" for level, end in released.items()
                )
            return Line("walreceiver", "replies, and the walsender reads it", note)
        case "WalRcvDie":
            return Line("walreceiver", "exits", skipped if unsynced else bound)
    return None


def _writing(before: State, after: State) -> Line:
    message = before["sender"]["socket"][0]
    note = f"SenderFlush is {after['receiver']['senderFlush']}"
    if not message["records"]:
        return Line("walreceiver", "reads a message with no WAL", note)
    wal = after["standby"]["wal"]
    if len(set(wal) - {_HOLE}) > 1:
        note += f"; pg_wal now holds {_held(wal)}"
    does = f"writes {records(message['records'], message['start'])} to pg_wal"
    return Line("walreceiver", does, note)


def _startup_step(action: str, before: State, after: State) -> Line | None:
    standby, replayed = after["standby"], len(before["standby"]["applied"])
    applied = records(standby["applied"][replayed:], replayed)
    match action:
        case "RequestXLogStreaming":
            start = after["sender"]["sent"]
            note = "it has read half a record, and wants the next page" if start > replayed else ""
            return Line("walreceiver", f"connects at position {start}", note)
        case "ApplyWalRecord":
            does = f"applies {applied} from {_SOURCES[standby['source']]}"
            return Line("startup", does, _on_primary(standby["applied"], after["primary"]))
        case "WaitForWALToBecomeAvailable":
            return Line("startup", "falls back to the archive and pg_wal", "the stream has ended")
        case "RestoreArchivedFile":
            note = "sets the cascading walsender's needreload" if standby["reload"] else ""
            return Line("startup", "restores a segment with restore_command", note)
        case "FinishWalRecovery":
            end = len(standby["applied"])
            does = f"applies {applied} and promotes" if end > replayed else "promotes the standby"
            return Line("startup", does, f"the new timeline branches off at {end}")
    return None


def _copy_step(action: str, before: State, after: State) -> Line | None:
    def gained(copy: str) -> tuple[str, str]:
        had, wal = len(before["copies"][copy]), after["copies"][copy]
        return records(wal[had:], had), _on_primary(wal, after["primary"])

    match action:
        case "ProcessWALDataMsg":
            what, note = gained("receivewal")
            return Line("pg_receivewal", f"receives and stores {what}", note)
        case "PgarchArchiveXlog":
            what, note = gained("archive")
            return Line("archiver", f"archives the standby's segment with {what}", note)
        case "XLogSendCascading":
            what, note = gained("cascade")
            reads = "reads again after the reload, and " if before["standby"]["reload"] else ""
            return Line("cascading walsender", f"{reads}sends {what}", note)
    return None


def _fault_step(action: str, before: State, after: State) -> Line | None:
    side = "primary" if action.startswith("Primary") else "standby"
    old, new = before[side]["wal"], after[side]["wal"]
    note = f"pg_wal holds {_held(new)}"
    if side == "primary" and len(new) < len(old):
        note = f"loses {records(old[len(new) :], len(new))}"
    elif side == "standby" and new != old:
        note = f"of {_held(old)}, pg_wal keeps {_held(new)}"
    match action:
        case "Disconnect":
            return Line("network", "drops the connection")
        case "PrimaryCrash" | "StandbyCrash":
            return Line(side, "crashes", note)
        case "PrimaryPowerLoss" | "StandbyPowerLoss":
            return Line(side, "loses power", note)
        case "PrimaryRestart":
            return Line(side, "restarts", f"its WAL ends at {len(new)}")
        case "StandbyRestart":
            return Line(side, "restarts", f"flushedUpto is {after[side]['flushedUpto']}")
    return None


def _on_primary(wal: Sequence[int], primary: State) -> str:
    """How the last record of some copy of the WAL stands on the primary."""
    at = len(wal)
    if not wal:
        return ""
    last = records(wal[-1:], at - 1)
    if at > len(primary["wal"]):
        return f"the primary has lost {last}"
    if primary["wal"][at - 1] != wal[-1]:
        return f"the primary has {records(primary['wal'][at - 1 : at], at - 1)} there"
    return f"the primary has not flushed {last}" if at > primary["flushed"] else ""


def _held(file: Sequence[int]) -> str:
    if _HOLE not in file:
        return records(file)
    kept = [records([content], at) for at, content in enumerate(file) if content != _HOLE]
    return f"{', '.join(kept)}, with a hole at {file.index(_HOLE) + 1}"


def _by_level(positions: State) -> dict[str, int]:
    # TLC prints a function on no levels as an empty sequence.
    return dict(positions)
