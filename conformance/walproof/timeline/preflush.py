"""Narrates specs/PreflushPatch.tla, in the words of the streaming narrator where they fit."""

from walproof.timeline import streaming
from walproof.timeline.narrate import Line, State
from walproof.timeline.streaming import positions, records

_AS_IN_STREAMING = {
    "XLogInsert": "PrimaryInsert",
    "XLogWrite": "PrimaryWrite",
    "XLogFlush": "PrimaryFlush",
    "SyncRepWaitForLSN": "ReleaseCommits",
}


def describe(action: str, before: State, after: State) -> Line | None:
    if action in _AS_IN_STREAMING:
        return streaming.primary_step(_AS_IN_STREAMING[action], before, after)
    return (
        _primary_step(action, after)
        or _receiver_step(action, before, after)
        or _startup_step(action, after)
        or _fault_step(action, before, after)
    )


def conclude(state: State) -> str:
    primary = state["primary"]
    return (
        f"the standby has applied {records(state['standby']['applied'])}; "
        f"the primary has flushed {records(primary['wal'][: primary['flushed']])}"
    )


def _primary_step(action: str, after: State) -> Line | None:
    match action:
        case "AdvanceXLInsertBuffer":
            does = f"reuses the WAL buffers up to {after['primary']['evicted']}"
            return Line("primary", does, "written but not flushed")
        case "XLogSendPhysical" if not after["link"]["toStandby"][-1]["records"]:
            return Line("walsender", "sends an empty message", "the WAL has left the buffers")
        case "XLogSendPhysical":
            return streaming.sending(after)
        case "ProcessStandbyReplyMessage":
            return Line("walsender", "reads the reply", positions(after["sender"]["reported"]))
        case "WalSndShutdown":
            return Line("walsender", "exits", "the connection is gone")
    return None


def _receiver_step(action: str, before: State, after: State) -> Line | None:
    receiver = after["receiver"]
    bound = f"flushedUpto is {after['standby']['flushedUpto']}"
    synced = receiver["flush"] != before["receiver"]["flush"]
    match action:
        case "RequestXLogStreaming":
            return Line("walreceiver", f"connects at position {after['sender']['sent']}")
        case "XLogWalRcvWrite":
            message = before["link"]["toStandby"][0]
            does = f"writes {records(message['records'], message['start'])} to pg_wal"
            return Line("walreceiver", does, f"{bound}, so replay waits" if _held(after) else bound)
        case "XLogWalRcvFlush":
            return Line("walreceiver", f"flushes pg_wal up to {receiver['flush']}", bound)
        case "XLogWalRcvClose" if synced:
            return Line("walreceiver", "syncs and closes the full segment", bound)
        case "XLogWalRcvClose":
            return Line("walreceiver", "closes the full segment", "the fsync is skipped")
        case "XLogWalRcvSendReply":
            return Line("walreceiver", "replies", positions(receiver["reported"]))
        case "WalRcvDie":
            return Line("walreceiver", "exits", bound)
    return None


def _held(state: State) -> bool:
    standby = state["standby"]
    return bool(standby["flushedUpto"] <= len(standby["applied"]) < len(standby["wal"]))


def _startup_step(action: str, after: State) -> Line | None:
    match action:
        case "ReplayFromStream":
            return streaming.replaying(after, "from the stream")
        case "ReplayFromPgWal":
            return streaming.replaying(after, "from pg_wal")
        case "FallBackToPgWal":
            return Line("startup", "falls back to reading pg_wal", "flushedUpto is not used there")
        case "FinishWalRecovery":
            return streaming.promoting(after)
    return None


def _fault_step(action: str, before: State, after: State) -> Line | None:
    if action == "StandbyRestart":
        return Line("standby", "restarts", "reads pg_wal to its end, whatever flushedUpto was")
    return streaming.fault_step(action, before, after)
