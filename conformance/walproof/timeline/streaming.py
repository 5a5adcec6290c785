"""Narrates specs/Streaming.tla and specs/StreamingFaults.tla."""

from typing import Any

from walproof.timeline.narrate import Line, State
from walproof.timeline.wal import HOLE, commits, positions, records

_PER_STANDBY = ("standby", "receiver", "sender", "link")


def describe(action: str, before: State, after: State) -> Line | None:
    if line := _primary_step(action, before, after):
        return line
    name = _standby_in(before, after)
    old, new = _seen_by(name, before), _seen_by(name, after)
    line = (
        _sender_step(action, old, new)
        or _receiver_step(action, old, new)
        or _startup_step(action, old, new)
        or _standby_fault(action, old, new)
    )
    if line and len(after["standby"]) > 1:
        return line._replace(actor=f"{line.actor} {name.removeprefix('standby')}")
    return line


def conclude(state: State) -> str:
    primary = state["primary"]
    facts = [f"the primary has flushed {records(primary['wal'][: primary['flushed']])}"]
    for name, standby in sorted(state["standby"].items()):
        who = name if len(state["standby"]) > 1 else "the standby"
        facts.append(f"{who} has {_holdings(standby, state['receiver'][name])}")
    if state["archive"]:
        facts.append(f"the archive holds {records(state['archive'])}")
    facts += [f"the slot is at {position}" for position in dict(primary["slots"]).values()]
    if state["acknowledged"]:
        facts.append(f"clients saw {commits(state['acknowledged'])} commit")
    return "; ".join(facts)


def _holdings(standby: State, receiver: State) -> str:
    held = f"{records(standby['wal'])} in pg_wal"
    if standby["synced"] != standby["wal"]:
        held += f" ({records(standby['synced'])} on disk)"
    if standby["bound"]:
        held += f", its bound at {standby['bound']}"
    if receiver["buffer"]:
        held += f", {len(receiver['buffer'])} more in its buffer"
    return f"{held}, and has applied {records(standby['applied'])}"


def _standby_in(before: State, after: State) -> str:
    """TLC does not give an action's arguments, so this is the first standby that changed."""
    names: list[str] = sorted(after["standby"])
    old, new = before["promotion"], after["promotion"]
    changed = [n for part in _PER_STANDBY for n in names if before[part][n] != after[part][n]]
    changed += new["followers"] - old["followers"]
    changed += [n for n in names if n == new["node"] != old["node"]]
    archived = after["archive"]
    changed += [n for n in names if after["standby"][n]["wal"][: len(archived)] == archived]
    return (changed or names)[0]


def _seen_by(name: str, state: State) -> State:
    """The state with one standby's entries, and the WAL of the timeline that it follows."""
    primary, promotion = state["primary"], state["promotion"]
    safe = primary["wal"][: primary["flushed"]]
    if name in promotion["followers"]:
        safe = state["standby"][promotion["node"]]["wal"]
    return state | {part: state[part][name] for part in _PER_STANDBY} | {"safe": safe}


def _primary_step(action: str, before: State, after: State) -> Line | None:
    old, new = before["primary"], after["primary"]
    kept = len(new["wal"])
    match action:
        case "PrimaryInsert" | "BeginLongRecord":
            levels = [commit["level"] for commit in new["waiting"] - old["waiting"]]
            note = f"a commit, synchronous_commit = {levels[0]}" if levels else ""
            ends = " (the rest)" if old["wal"] and old["wal"][-1] < 0 else ""
            return Line("primary", f"inserts {records(new['wal'][-1:], kept - 1)}{ends}", note)
        case "PrimaryWrite":
            return Line("primary", f"writes WAL up to {new['written']}", "not yet synced")
        case "PrimaryFlush":
            return Line("primary", f"flushes WAL up to {new['flushed']}")
        case "ReleaseCommits":
            released = commits(after["acknowledged"] - before["acknowledged"])
            return Line("primary", f"acknowledges the commit of {released}")
        case "RemoveOldWal":
            return Line("primary", f"removes its WAL up to {new['removed']}")
        case "ArchiveOnPrimary":
            return Line("primary", f"archives {_archived(before, after)}")
        case "BeginShutdown":
            return Line("primary", "begins a fast shutdown")
        case "ShutdownLikeStart":
            return Line(
                "primary", "inserts its shutdown checkpoint", "it passes for a start record"
            )
        case "FinishShutdown":
            return Line("primary", "has shut down cleanly", "its walsenders have exited")
        case "PrimaryCrash" | "PrimaryPowerLoss":
            lost = old["wal"][kept:]
            does = "crashes" if action == "PrimaryCrash" else "loses power"
            return Line("primary", does, f"loses {records(lost, kept)}" if lost else "")
        case "PrimaryRestart":
            return Line("primary", "restarts", f"its pg_wal holds {records(new['wal'])}, synced")
    return None


def _sender_step(action: str, before: State, after: State) -> Line | None:
    sender = after["sender"]
    match action:
        case "Connect":
            note = "early sending is agreed" if sender["early"] else "expects only flushed WAL"
            if dropped := before["standby"]["wal"][len(after["standby"]["wal"]) :]:
                note = f"drops its tail, {records(dropped, sender['sent'])}"
            return Line("walreceiver", f"connects at position {sender['sent']}", note)
        case "SendWal":
            message = after["link"]["toStandby"][-1]
            early = message["start"] + len(message["records"]) > message["flush"]
            note = f"{'ahead of' if early else 'with'} flush position {message['flush']}"
            source = after["primary"]["wal"][message["start"] :][: len(message["records"])]
            if sender["early"] and source != message["records"]:
                note = f"misread: the primary has {records(source, message['start'])}"
            return Line("walsender", f"sends {records(message['records'], message['start'])}", note)
        case "AnnounceFlush":
            return Line("walsender", f"announces flush position {sender['announced']}")
        case "ReceiveReply":
            return Line("walsender", "reads the reply", _reply(sender["reported"]))
        case "StopSender":
            return Line("walsender", "exits", "the connection is gone")
    return None


def _receiver_step(action: str, before: State, after: State) -> Line | None:
    old, new, standby = before["receiver"], after["receiver"], after["standby"]
    taken = records(old["buffer"][: new["written"] - old["written"]], old["written"])
    match action:
        case "ReceiveWal":
            message = before["link"]["toStandby"][0]
            does = "reads the announcement"
            if message["records"]:
                does = f"buffers {records(message['records'], message['start'])}"
            return Line("walreceiver", does, f"takes WAL up to {new['confirmed']} as flushed")
        case "CompareTail":
            return Line("walreceiver", f"finds {taken} in its tail", "the same bytes")
        case "CutTail":
            does = f"{'begins to cut' if new['cutting'] else 'cuts'} its tail at {old['written']}"
            return Line("walreceiver", does, f"leaves {records(standby['wal'])}, not yet synced")
        case "StandbyWrite":
            return Line("walreceiver", f"writes {taken} to pg_wal", "not yet synced")
        case "StandbyFlush":
            return Line("walreceiver", "syncs pg_wal", f"it holds {records(standby['wal'])}")
        case "SaveBound":
            return Line("walreceiver", f"saves the bound, {standby['bound']}", "in pg_control")
        case "SendReply":
            return Line("walreceiver", "replies", _reply(new["reported"]))
        case "StopReceiver":
            does = "syncs pg_wal and exits" if standby["synced"] == standby["wal"] else "exits"
            fate = "keeps" if new["buffer"] else "drops"
            note = f"{fate} buffered {records(old['buffer'], old['written'])}"
            return Line("walreceiver", does, note if old["buffer"] else "")
    return None


def _startup_step(action: str, before: State, after: State) -> Line | None:
    standby, switch_point = after["standby"], after["promotion"]["switchPoint"]
    holds = f"pg_wal holds {records(standby['wal'])}"
    match action:
        case "Replay":
            start = len(before["standby"]["applied"])
            does = f"applies {records(standby['applied'][start:], start)}"
            return Line("startup", does, _doubt(standby["applied"], after["safe"]))
        case "RestoreWal" | "RestoreOverTail":
            return Line("startup", "runs restore_command", holds)
        case "ArchiveOnStandby":
            return Line("archiver", f"archives {_archived(before, after)} from the standby")
        case "BeginPromotion":
            return Line("startup", "begins promotion", f"timeline 2 branches at {switch_point}")
        case "Promote":
            return Line("startup", "is promoted", f"it has applied {records(standby['applied'])}")
        case "InsertOnNewTimeline":
            inserted = records(standby["wal"][-1:], len(standby["wal"]) - 1)
            return Line("standby", f"flushes {inserted}", "as the primary of timeline 2")
        case "SwitchTimeline":
            return Line("startup", "follows timeline 2", holds)
    return None


def _standby_fault(action: str, before: State, after: State) -> Line | None:
    standby = after["standby"]
    note = f"pg_wal holds {records(standby['wal'])}"
    if standby["applied"]:
        note += f"; its pages hold {records(standby['applied'])}"
    match action:
        case "Disconnect":
            count = len(before["link"]["toStandby"]) + len(before["link"]["toPrimary"])
            note = f"messages lost in flight: {count}" if count else ""
            return Line("network", "drops the connection", note)
        case "StandbyCrash":
            return Line("standby", "crashes", note)
        case "StandbyPowerLoss":
            return Line("standby", "loses power", note)
        case "StandbyRestart":
            erased = HOLE in before["standby"]["wal"] and HOLE not in standby["wal"]
            return Line("standby", f"restarts{' and erases past the hole' * erased}", note)
    return None


def _doubt(applied: tuple[int, ...], safe: tuple[int, ...]) -> str:
    at = len(applied)
    if at > len(safe):
        return "the primary has not flushed it"
    if safe[at - 1] != applied[-1]:
        return f"the primary has {records(safe[at - 1 : at], at - 1)} there"
    return ""


def _archived(before: State, after: State) -> str:
    start = len(before["archive"])
    return records(after["archive"][start:], start)


def _reply(report: dict[str, Any]) -> str:
    """A model may blank fields, so those at 0 are left out."""
    return ", ".join(f"{name} {at}" for name, at in report.items() if at) or positions(report)
