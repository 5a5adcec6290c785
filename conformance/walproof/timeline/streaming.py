"""Narrates specs/Streaming.tla.

Positions count records. A record is shown as its position and a letter for its content, so 2a
and 2b are different records at the same position.
"""

from collections.abc import Sequence
from string import ascii_lowercase

from walproof.timeline.narrate import Line, State


def describe(action: str, before: State, after: State) -> Line | None:
    return (
        primary_step(action, before, after)
        or _sender_step(action, after)
        or _receiver_step(action, before, after)
        or _startup_step(action, after)
        or fault_step(action, before, after)
    )


def conclude(state: State) -> str:
    primary, standby = state["primary"], state["standby"]
    facts = [
        f"the primary has flushed {records(primary['wal'][: primary['flushed']])}",
        f"the standby has {records(standby['wal'])} in pg_wal, flushed to {standby['flushed']}, "
        f"and has applied {records(standby['applied'])}",
    ]
    if buffer := state["receiver"]["buffer"]:
        facts.append(f"its buffer holds {records(buffer, len(standby['wal']))}")
    if state["acknowledged"]:
        facts.append(f"clients saw {_commits(state['acknowledged'])} commit")
    return "; ".join(facts)


def records(contents: Sequence[int], start: int = 0) -> str:
    """Names the records that follow position `start`."""
    return _named([_record(at, content) for at, content in enumerate(contents, start + 1)])


def positions(report: State) -> str:
    return f"write {report['write']}, flush {report['flush']}, apply {report['apply']}"


def primary_step(action: str, before: State, after: State) -> Line | None:
    old, new = before["primary"], after["primary"]
    match action:
        case "PrimaryInsert":
            inserted = records(new["wal"][-1:], len(old["wal"]))
            waits = new["waiting"] != old["waiting"]
            return Line("primary", f"inserts {inserted}", "a synchronous commit" if waits else "")
        case "PrimaryWrite":
            return Line("primary", f"writes WAL up to {new['written']}", "not yet synced")
        case "PrimaryFlush":
            return Line("primary", f"flushes WAL up to {new['flushed']}")
        case "ReleaseCommits":
            commits = _commits(after["acknowledged"] - before["acknowledged"])
            return Line("primary", f"acknowledges the commit of {commits}")
    return None


def fault_step(action: str, before: State, after: State) -> Line | None:
    side = "primary" if action.startswith("Primary") else "standby"
    kept = len(after[side]["wal"])
    lost = before[side]["wal"][kept:]
    note = f"loses {records(lost, kept)}" if lost else f"pg_wal holds {records(after[side]['wal'])}"
    match action:
        case "Disconnect":
            count = len(before["link"]["toStandby"]) + len(before["link"]["toPrimary"])
            note = f"messages lost in flight: {count}" if count else ""
            return Line("network", "drops the connection", note)
        case "PrimaryCrash" | "StandbyCrash":
            return Line(side, "crashes", note)
        case "PrimaryPowerLoss" | "StandbyPowerLoss":
            return Line(side, "loses power", note)
        case "PrimaryRestart" | "StandbyRestart":
            return Line(side, "restarts and syncs its pg_wal", note)
    return None


def sending(after: State) -> Line:
    message = after["link"]["toStandby"][-1]
    early = message["start"] + len(message["records"]) > message["flush"]
    return Line(
        "walsender",
        f"sends {records(message['records'], message['start'])}",
        f"{'ahead of' if early else 'with'} the primary's flush position, {message['flush']}",
    )


def replaying(after: State, source: str = "") -> Line:
    applied, primary = after["standby"]["applied"], after["primary"]
    at = len(applied)
    note = ""
    if at > primary["flushed"]:
        note = "the primary has not flushed it"
    elif primary["wal"][at - 1] != applied[-1]:
        note = f"the primary has {_record(at, primary['wal'][at - 1])} there"
    return Line("startup", f"applies {records(applied[-1:], at - 1)} {source}".strip(), note)


def promoting(after: State) -> Line:
    applied = records(after["standby"]["applied"])
    return Line("startup", "promotes the standby", f"it has applied {applied}")


def _sender_step(action: str, after: State) -> Line | None:
    sender = after["sender"]
    match action:
        case "SendWal":
            line = sending(after)
            if buffer := after["receiver"]["buffer"]:
                held = records(buffer, len(after["standby"]["wal"]))
                return line._replace(note=f"{line.note}; the standby still buffers {held}")
            return line
        case "AnnounceFlush":
            return Line("walsender", f"announces flush position {sender['announced']}")
        case "ReceiveReply":
            return Line("walsender", "reads the reply", positions(sender["reported"]))
        case "StopSender":
            return Line("walsender", "exits", "the connection is gone")
    return None


def _receiver_step(action: str, before: State, after: State) -> Line | None:
    receiver, standby = after["receiver"], after["standby"]
    written = len(before["standby"]["wal"])
    match action:
        case "Connect":
            note = "early sending is agreed" if receiver["early"] else "expects only flushed WAL"
            return Line("walreceiver", f"connects at position {after['sender']['sent']}", note)
        case "ReceiveWal":
            message = before["link"]["toStandby"][0]
            does = "reads the announcement"
            if message["records"]:
                does = f"buffers {records(message['records'], message['start'])}"
            return Line("walreceiver", does, f"takes WAL up to {receiver['confirmed']} as flushed")
        case "StandbyWrite":
            does = f"writes {records(standby['wal'][written:], written)} to pg_wal"
            return Line("walreceiver", does, "not yet synced")
        case "StandbyFlush":
            return Line("walreceiver", f"flushes pg_wal up to {standby['flushed']}")
        case "SendReply":
            return Line("walreceiver", "replies", positions(receiver["reported"]))
        case "StopReceiver":
            buffer = before["receiver"]["buffer"]
            fate = "keeps" if receiver["buffer"] else "drops"
            note = f"{fate} buffered {records(buffer, written)}" if buffer else ""
            return Line("walreceiver", "flushes pg_wal and exits", note)
    return None


def _startup_step(action: str, after: State) -> Line | None:
    match action:
        case "Replay":
            return replaying(after)
        case "Promote":
            return promoting(after)
    return None


def _commits(commits: frozenset[State]) -> str:
    pairs = sorted((commit["position"], commit["content"]) for commit in commits)
    return _named([_record(*pair) for pair in pairs])


def _record(position: int, content: int) -> str:
    if 1 <= content <= len(ascii_lowercase):
        return f"{position}{ascii_lowercase[content - 1]}"
    return f"{position}({content})"


def _named(names: Sequence[str]) -> str:
    if not names:
        return "nothing"
    return f"record{'s' if len(names) > 1 else ''} {', '.join(names)}"
