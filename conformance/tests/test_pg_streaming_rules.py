"""specs/StreamingObserved.tla: each property can fail, and what sound designs do breaks none."""

import re

import pytest

from walproof import paths
from walproof.pg.checkers import replication_rules
from walproof.traces.checker import Checkers
from walproof.traces.replication import REPLICATION, ReplicationConstants, ReplicationEvent
from walproof.traces.values import Step, Trace

NONE, ONE, TWO = (), ((1, 1),), ((1, 2),)
# Another piece in the place of the second.
FORK = ((1, 1), (3, 3))
STANDBY = frozenset(["standby"])


def wal(node, written, synced):
    return "Wal", {"node": node, "wal": written, "synced": synced}


def apply(runs):
    return "Apply", {"node": "standby", "wal": runs}


def reply(write, flush, applied):
    return "Reply", {"node": "standby", "write": write, "flush": flush, "apply": applied}


def acknowledge(level):
    return "Acknowledge", {"level": level, "position": 2, "content": 2}


def slot(position, removed=0):
    return "Slot", {"node": "standby", "position": position, "removed": removed}


def page(lsn, recovery_point):
    return "WritePage", {"node": "standby", "position": lsn, "consistent": recovery_point}


def promote(switch_point):
    return [
        ("BeginPromotion", {"node": "standby"}),
        ("Promote", {"node": "standby", "position": switch_point}),
    ]


def rest(awaited):
    return "Rest", {"awaited": awaited, "nodes": STANDBY, "position": 2}


FLUSHED, UNFLUSHED = wal("primary", TWO, TWO), wal("primary", TWO, ONE)
BEHIND, WRITTEN, SYNCED = (
    wal("standby", ONE, ONE),
    wal("standby", TWO, ONE),
    wal("standby", TWO, TWO),
)
CRASH, POWER_LOSS = ("Crash", {"node": "standby"}), ("PowerLoss", {"node": "standby"})
STOPPED = "FinishShutdown", {"nodes": STANDBY}

BROKEN = [
    ("AppliedIsFlushedOnPrimary", [UNFLUSHED, SYNCED, apply(TWO)]),
    ("AppliedIsFlushedOnPrimary", [wal("primary", FORK, FORK), SYNCED, apply(TWO)]),
    ("AppliedIsFlushedOnStandby", [FLUSHED, WRITTEN, apply(TWO)]),
    ("HandedOnIsFlushedOnPrimary", [UNFLUSHED, wal("receivewal", TWO, NONE)]),
    ("HandedOnIsFlushedOnPrimary", [UNFLUSHED, wal("cascade", TWO, NONE)]),
    ("HandedOnIsFlushedOnPrimary", [UNFLUSHED, ("Archive", {"wal": TWO})]),
    ("TimelinesAgreeUpToSwitchPoint", [UNFLUSHED, SYNCED, *promote(2)]),
    ("ReportedPositionsAreTrue", [FLUSHED, BEHIND, reply(2, 1, 0)]),
    ("ReportedPositionsAreTrue", [FLUSHED, WRITTEN, reply(2, 2, 0)]),
    ("ReportedPositionsAreTrue", [FLUSHED, SYNCED, reply(2, 2, 2)]),
    ("ReportedPositionsAreTrue", [wal("primary", FORK, FORK), SYNCED, reply(2, 2, 0)]),
    ("SlotsKeepWhatIsNeeded", [UNFLUSHED, SYNCED, slot(2)]),
    ("SlotsKeepWhatIsNeeded", [FLUSHED, WRITTEN, slot(2)]),
    ("SlotsKeepWhatIsNeeded", [FLUSHED, SYNCED, slot(1, removed=2)]),
    ("AcknowledgedCommitsAreOnPrimaryDisk", [UNFLUSHED, SYNCED, acknowledge("on")]),
    ("AcknowledgedCommitsAreOnStandbyDisks", [FLUSHED, WRITTEN, acknowledge("on")]),
    ("RemoteWritesSurviveCrashes", [FLUSHED, BEHIND, acknowledge("remote_write")]),
    ("RemoteWritesSurviveCrashes", [FLUSHED, WRITTEN, acknowledge("remote_write"), CRASH, BEHIND]),
    ("RemoteAppliesAreVisible", [FLUSHED, SYNCED, acknowledge("remote_apply")]),
    ("RecoveryPointCoversPages", [FLUSHED, SYNCED, page(2, 1)]),
    ("FlushedWalIsApplied", [FLUSHED, SYNCED, apply(ONE), rest("replay")]),
    ("WaitingCommitsReturn", [rest("commit")]),
    ("ShutdownFinishes", [rest("shutdown")]),
    ("PromotionFinishes", [rest("promotion")]),
    ("WalSenderRests", [("Spin", {"node": "standby"})]),
    ("CleanShutdownLeavesNothingBehind", [FLUSHED, WRITTEN, STOPPED]),
]
LOST_AT_FAILOVER = [FLUSHED, SYNCED, acknowledge("on"), BEHIND, *promote(1)]

SOUND = {
    "a tail that is synced and reported, but not applied": [
        UNFLUSHED,
        SYNCED,
        reply(2, 2, 0),
        slot(1),
    ],
    "a promotion that gives the tail to the new timeline": [UNFLUSHED, SYNCED, *promote(1)],
    "power loss undoes a write": [
        FLUSHED,
        WRITTEN,
        reply(2, 1, 0),
        acknowledge("remote_write"),
        POWER_LOSS,
        BEHIND,
    ],
    "a restart undoes replay": [
        FLUSHED,
        SYNCED,
        apply(TWO),
        reply(2, 2, 2),
        acknowledge("remote_apply"),
        CRASH,
    ],
    "a page at the recovery point": [FLUSHED, SYNCED, page(2, 2)],
    "a promoted standby has no recovery point": [FLUSHED, SYNCED, *promote(2), page(2, 0)],
    "rest with all applied": [FLUSHED, SYNCED, apply(TWO), rest("replay"), STOPPED],
}


@pytest.fixture(scope="module")
def broken():
    with Checkers() as checkers:

        def rules(events):
            steps = [
                Step(action=a, state=ReplicationEvent(**{"node": "primary", **e}))
                for a, e in [("Init", {}), *events]
            ]
            trace = Trace(REPLICATION, ReplicationConstants(STANDBY), steps)
            return {breach.rule for breach in replication_rules.breaches(trace, checkers)}

        yield rules


def test_each_property_can_fail(broken):
    assert [broken(events) for _, events in BROKEN] == [{rule} for rule, _ in BROKEN]
    assert "AcknowledgedCommitsSurviveFailover" in broken(LOST_AT_FAILOVER)


def test_sound_behaviour_breaks_none(broken):
    assert {name: rules for name, events in SOUND.items() if (rules := broken(events))} == {}


def test_every_property_has_a_case_and_a_meaning():
    spec = (paths.SPECS / "StreamingObserved.tla").read_text()
    names = set(re.findall(r"^    ([A-Z]\w+) +\|->", spec, re.M))
    assert names == replication_rules.MEANINGS.keys()
    assert names == {rule for rule, _ in BROKEN} | {"AcknowledgedCommitsSurviveFailover"}
