"""The posted streaming patch: what a build of it does, tied to the models in models/preflush.

Saved traces of such runs are checked without the build.
"""

import os
from pathlib import Path
from typing import NamedTuple

import pytest

from walproof import paths
from walproof.models import manifest
from walproof.pg.checkers import replication_rules
from walproof.traces import file
from walproof.traces.checker import Checkers


class Finding(NamedTuple):
    scenario: str
    rule: str
    # The kind and node of the event that breaks it, and an event that must come before.
    at: tuple[str, str]
    after: tuple[str, str] | None = None
    damage: str | None = None


APPLIES, RESTS, PROMOTED = ("Apply", "standby"), ("Rest", "primary"), ("Promote", "standby")
FINDINGS = {
    "restart-applies-tail": Finding(
        "restart", "AppliedIsFlushedOnPrimary", APPLIES, ("Crash", "standby")
    ),
    "disconnect-applies-tail": Finding(
        "disconnect", "AppliedIsFlushedOnPrimary", APPLIES, ("Disconnect", "standby")
    ),
    "exit-unsynced": Finding(
        "disconnect", "AppliedIsFlushedOnStandby", APPLIES, ("Disconnect", "standby")
    ),
    "divergence": Finding(
        "primary-power-loss",
        "ReportedPositionsAreTrue",
        ("Reply", "standby"),
        ("PowerLoss", "primary"),
        "NoDivergence",
    ),
    "false-ack": Finding(
        "failover",
        "RemoteAppliesAreVisible",
        ("Acknowledge", "primary"),
        ("PowerLoss", "primary"),
        "AckedCommitsSurvive",
    ),
    "flush-not-announced": Finding("idle", "FlushedWalIsApplied", RESTS),
    "commit-hangs": Finding("commit-levels", "WaitingCommitsReturn", RESTS),
    "slot-ahead": Finding("slots", "SlotsKeepWhatIsNeeded", ("Slot", "standby")),
    "leak": Finding("receivewal", "HandedOnIsFlushedOnPrimary", ("Wal", "receivewal")),
    "leak-archive": Finding("archive", "HandedOnIsFlushedOnPrimary", ("Archive", "primary")),
    "busy-loop": Finding("large-transaction", "WalSenderRests", ("Spin", "standby")),
    "close-unsynced": Finding(
        "standby-power-loss",
        "AcknowledgedCommitsSurviveFailover",
        PROMOTED,
        ("PowerLoss", "standby"),
        "AckedCommitsSurvive",
    ),
    "shutdown-hangs": Finding("shutdown", "ShutdownFinishes", RESTS),
    "switch-point": Finding("promotion", "TimelinesAgreeUpToSwitchPoint", PROMOTED),
}


def build(variable, what):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to the bin folder of {what}")
    return Path(os.environ[variable]).absolute()


@pytest.fixture
def patched():
    return build("WALPROOF_PREFLUSH_BIN", "PostgreSQL b1187266e0 with the patch")


@pytest.fixture
def unpatched():
    return build("WALPROOF_PREFLUSH_BASE_BIN", "PostgreSQL b1187266e0 without the patch")


@pytest.fixture(scope="module")
def checkers():
    with Checkers() as running:
        yield running


def shows(path, finding, checkers):
    trace = file.read(path)
    events = [(step.action, step.state.node) for step in trace.steps]
    return any(
        events[line] == finding.at and finding.after in (None, *events[:line])
        for breach in replication_rules.breaches(trace, checkers)
        if breach.rule == finding.rule
        for line in breach.lines
    )


def test_the_saved_traces_show_the_models_faults(checkers):
    models = {model.entry.name: model.entry for model in manifest.load(paths.MODELS / "preflush")}
    saved = {path.name for path in paths.TRACES.glob("replication-preflush-*")}
    assert saved == {f"replication-preflush-{each.scenario}.ndjson" for each in FINDINGS.values()}
    for name, finding in FINDINGS.items():
        assert models[f"preflush-{name}"].expected == "violated"
        path = paths.TRACES / f"replication-preflush-{finding.scenario}.ndjson"
        assert shows(path, finding, checkers), name


def test_the_saved_trace_of_the_unpatched_build_holds(checkers):
    trace = file.read(paths.TRACES / "replication-unpatched-failover.ndjson")
    assert trace.steps[-1].action in ("Promote", "Wal")
    assert replication_rules.breaches(trace, checkers) == []


@pytest.mark.parametrize("name", FINDINGS)
def test_the_build_shows_the_models_fault(walproof, patched, checkers, name):
    finding = FINDINGS[name]
    scenario = f"streaming-{finding.scenario}"
    [result] = walproof("pg", "--bin", patched, "--scenario", scenario, results=True).results
    assert result["outcome"] == "violated"
    assert shows(Path(result["saved"]) / "streaming.ndjson", finding, checkers), result["cause"]
    assert finding.damage in (None, result["property"])


def test_the_wire_format_fails_other_clients(walproof, patched):
    done = walproof("pg", "--bin", patched, "--scenario", "streaming-plain-client", results=True)
    assert done.results[0]["property"] == "StreamFollowsProtocol"


def test_the_unpatched_build_holds(walproof, unpatched):
    done = walproof("pg", "--bin", unpatched, "--scenario", "streaming-*")
    assert done.returncode == 0, done.stdout
