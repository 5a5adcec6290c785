"""Asks TLC which properties a trace of streaming breaks, and tells how the first came about."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from walproof.errors import NoVerdict
from walproof.pg.finding import Examination, Finding
from walproof.results import BrokenRule, Event
from walproof.traces import story
from walproof.traces.checker import Checkers
from walproof.traces.values import Trace

TRACE_FILE = "streaming.ndjson"

MEANINGS = {
    "AppliedIsFlushedOnPrimary": "a standby has applied WAL that the primary has not flushed",
    "AppliedIsFlushedOnStandby": "a standby has applied WAL that it has not synced",
    "HandedOnIsFlushedOnPrimary": "WAL that the primary has not flushed is handed on",
    "TimelinesAgreeUpToSwitchPoint": "the new timeline parts after the old primary's WAL ends",
    "ReportedPositionsAreTrue": "a reply claims WAL that its sender does not have",
    "SlotsKeepWhatIsNeeded": "a slot is past flushed WAL, or WAL that it needs is gone",
    "AcknowledgedCommitsAreOnPrimaryDisk": "an acknowledged commit is not on the primary's disk",
    "AcknowledgedCommitsAreOnStandbyDisks": "a synchronous commit is not on the standby's disk",
    "AcknowledgedCommitsSurviveFailover": "the promoted standby lacks a synchronous commit",
    "RemoteWritesSurviveCrashes": "the standby lacks a remote_write commit",
    "RemoteAppliesAreVisible": "the standby has not applied a remote_apply commit",
    "RecoveryPointCoversPages": "a standby writes a page that is past its minimum recovery point",
    "FlushedWalIsApplied": "replay rests short of the flushed WAL",
    "WaitingCommitsReturn": "a commit waits with nothing left to wait for",
    "ShutdownFinishes": "the primary does not shut down",
    "PromotionFinishes": "the standby is not promoted",
    "WalSenderRests": "the walsender spins on empty messages",
    "CleanShutdownLeavesNothingBehind": "the standby lacks WAL after the primary's clean shutdown",
}

# Of these, only the last for each node bears on a breach.
_RUNNING_TOTALS = ("Wal", "WritePage", "Archive", "Apply", "Reply", "Slot", "Acknowledge")
_MOST_OTHER_EVENTS = 12


@dataclass(frozen=True)
class Breach:
    rule: str
    # The lines of the trace at which it goes from holding to broken.
    lines: list[int]


def check(trace: Trace, checkers: Checkers, found: Examination) -> None:
    """What was seen before a scenario broke off still counts against the servers."""
    found.steps, found.traces[TRACE_FILE] = len(trace.steps) - 1, trace
    try:
        broken = breaches(trace, checkers)
    except NoVerdict as error:
        broken = []
        found.doubt(f"the trace was not checked: {error}")
    if not broken and not found.findings:
        return
    told = timeline(trace, broken, to_the_end=bool(found.findings))
    found.findings = [replace(finding, timeline=told) for finding in found.findings]
    found.frames = story.frames(trace)
    for breach in broken:
        rule = BrokenRule(breach.rule, len(breach.lines))
        found.add(Finding(breach.rule, account(trace, breach), rule=rule, timeline=told))


def breaches(trace: Trace, checkers: Checkers) -> list[Breach]:
    """In the order in which they first show."""
    checker = checkers.get(trace.kind, trace.constants)
    found: dict[str, Breach] = {}
    broken: frozenset[str] = frozenset()
    for line, (_, verdict) in enumerate(checker.judge_all(trace.steps)):
        if verdict.mismatch:
            raise NoVerdict(f"TLC cannot follow line {line} of the trace: {verdict.mismatch}")
        for rule in sorted(verdict.violated - broken):
            found.setdefault(rule, Breach(rule, [])).lines.append(line)
        broken = verdict.violated
    return list(found.values())


def timeline(trace: Trace, found: Sequence[Breach], to_the_end: bool) -> tuple[Event, ...]:
    """Where each node stood at the first breach, then the other breaches, among the mishaps."""
    steps = list(enumerate(trace.steps))[1:]
    firsts = [breach.lines[0] for breach in found] or [len(steps)]
    totals = {
        (step.action, step.state.node): line
        for line, step in steps[: firsts[0]]
        if step.action in _RUNNING_TOTALS
    }
    told = steps if to_the_end else steps[: firsts[-1]]
    others = [line for line, step in told if step.action not in _RUNNING_TOTALS]
    lines = {*totals.values(), *firsts, *others[-_MOST_OTHER_EVENTS:]}
    return tuple(_told(trace, line) for line in sorted(lines))


def account(trace: Trace, breach: Breach) -> str:
    event, count = _told(trace, breach.lines[0]), len(breach.lines)
    return (
        f"{breach.rule}: {MEANINGS[breach.rule]}\n"
        f"  broken {'once,' if count == 1 else f'{count} times, first'} at step {event.step}: "
        f"{event.actor} {event.does}"
    )


def _told(trace: Trace, line: int) -> Event:
    [event] = story.timeline(replace(trace, steps=[trace.steps[0], trace.steps[line]]))
    return msgspec.structs.replace(event, step=line)
