"""The streaming scenarios on a stock server, with settings that make it unsafe."""

import json
import shutil
from pathlib import Path

import pytest

from walproof.tools import cc

OTHER_SETTINGS = ["--scenario", "streaming-other-settings"]


def rules(result):
    return {broken["rule"] for broken in result.get("broken_rules", ())}


@pytest.mark.deep
def test_a_standby_that_does_not_sync_loses_commits_and_the_failure_repeats(walproof):
    arguments = ["--standby-c", "fsync=off", "--scenario", "streaming-standby-power-loss"]
    # A small pool makes it write pages, while its control file is not synced.
    done = walproof("pg", *arguments, "--standby-c", "shared_buffers=512kB", results=True)
    [result] = done.results
    assert (done.returncode, result["property"]) == (1, "AckedCommitsSurvive")
    assert rules(result) == {
        "ReportedPositionsAreTrue",
        "AppliedIsFlushedOnStandby",
        "AcknowledgedCommitsAreOnStandbyDisks",
        "AcknowledgedCommitsSurviveFailover",
        "RecoveryPointCoversPages",
    }
    assert "--standby-c fsync=off" in result["repeat"]
    saved = Path(result["saved"])
    account = (saved / "account.txt").read_text()
    assert account.startswith("walproof failure, format 1\n") and "standby loses power" in account
    assert "selected new timeline" in (saved / "standby.log").read_text()
    assert walproof("trace", "check", saved / "streaming.ndjson").returncode == 1

    [again] = walproof("replay", saved, results=True).results
    assert (again["property"], again["repeat"]) == (result["property"], result["repeat"])

    run = json.loads((saved / "run.json").read_text())
    for edit, message in [
        ({"version": 2}, "the format version is 2"),
        ({"standby_settings": {"restore_command": "true"}}, "is refused"),
    ]:
        (saved / "run.json").write_text(json.dumps(run | edit))
        refused = walproof("replay", saved)
        assert refused.returncode == 2 and message in refused.stderr


@pytest.mark.deep
def test_a_primary_that_does_not_sync_is_caught_though_nothing_can_be_held_up(walproof):
    arguments = ["-c", "fsync=off", "--standby-c", "fsync=on", "--scenario", "streaming-cascade"]
    [result] = walproof("pg", *arguments, results=True).results
    assert rules(result) == {
        "AcknowledgedCommitsAreOnPrimaryDisk",
        "AppliedIsFlushedOnPrimary",
        "HandedOnIsFlushedOnPrimary",
    }
    assert "never came to the syncs" in result["cause"]


@pytest.mark.deep
def test_a_hold_that_was_never_reached_is_told_though_the_server_has_gone_down(walproof):
    arguments = ["-c", "fsync=off", "--scenario", "streaming-receivewal"]
    [result] = walproof("pg", *arguments, results=True).results
    assert "never came to the syncs" in result["cause"]


@pytest.mark.deep
def test_a_postmaster_that_sleeps_through_a_request_for_a_receiver_is_no_finding(
    walproof, public, altered
):
    library = shutil.copy(cc.preload_library(Path(__file__).with_name("lost_wakeup")), public())
    build = altered(f'export LD_PRELOAD="$LD_PRELOAD:{library}"')
    done = walproof("pg", "--bin", build, "--scenario", "streaming-disconnect")
    assert done.returncode == 0, done.stdout


@pytest.mark.deep
def test_refusing_one_setting_does_not_excuse_another(walproof):
    unsafe = ["-c", "max_connections=200", "-c", "full_page_writes=off"]
    [result] = walproof("pg", *unsafe, *OTHER_SETTINGS, results=True).results
    assert result["property"] == "NoTornPageServed"
    assert "max_connections = 100 is a lower setting" in result["cause"]
    [again] = walproof("replay", result["saved"], results=True).results
    assert (again["property"], again["crash_images"]) == ("NoTornPageServed", 1)


def test_a_standby_that_refuses_its_own_settings_passes(walproof):
    done = walproof("pg", "--standby-c", "max_connections=20", *OTHER_SETTINGS, results=True)
    assert done.returncode == 0
    assert "the standby refuses" in done.results[0]["cause"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--standby-c", "fsinc=off"], 2, 'unrecognized configuration parameter "fsinc"'),
        (["--standby-c", "fsync"], 2, "--standby-c takes NAME=VALUE"),
        (["--standby-c", "primary_conninfo=x"], 2, "--standby-c primary_conninfo=x is refused"),
        (["-c", "max_wal_senders=0"], 3, "max_wal_senders is too low"),
    ],
)
def test_settings_that_cannot_stream_are_no_pass(walproof, arguments, status, message):
    done = walproof("pg", *arguments, *OTHER_SETTINGS)
    assert done.returncode == status
    assert message in done.stdout + done.stderr
