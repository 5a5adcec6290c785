"""`walproof pg --tap`."""

import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import tally_extension

BEGINNING = """
use PostgreSQL::Test::Cluster;
use Test::More;
my $primary = PostgreSQL::Test::Cluster->new('primary');
$primary->init(allows_streaming => 1);
"""
FAILOVER = """
$primary->start;
is($primary->safe_psql('postgres', 'SHOW fsync'), 'on');
$primary->safe_psql('postgres', 'CREATE TABLE t AS SELECT generate_series(1, 500) a');
$primary->backup('copy');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'copy', has_streaming => 1);
$standby->start;
$primary->restart;
$primary->safe_psql('postgres', 'UPDATE t SET a = -a');
$primary->wait_for_catchup($standby);
$standby->promote;
is($standby->safe_psql('postgres', 'SELECT min(a) FROM t'), -500);
"""


@pytest.fixture
def perl_test(public):
    def write(body):
        file = public() / "001_mine.pl"
        file.write_text(f"{BEGINNING}{body}\ndone_testing();\n")
        file.chmod(0o644)
        return file

    return write


def test_every_life_of_every_server_is_crash_tested(walproof, perl_test):
    done = walproof("pg", "--tap", perl_test(FAILOVER), results=True)
    [result] = done.results
    assert (done.returncode, result["name"]) == (0, "tap-001_mine"), result
    assert "recorded 3 lives" in done.stderr
    assert result["crash_images"] >= 20 and result["io_events"]


@pytest.mark.deep
def test_a_run_that_the_budget_cuts_short_costs_no_verdict(walproof, perl_test, public):
    ran = public() / "ran"
    ran.touch()
    ran.chmod(0o666)
    # Its second run outlasts the budget before any of its crash images is judged.
    sleep = f"sleep 60 if -s '{ran}'; open my $file, '>', '{ran}'; print $file 1; close $file;"
    test = perl_test(f"{sleep} $primary->start; pass;")
    done = walproof("pg", "--tap", test, "--jobs", "1", "--budget", "60s", results=True)
    assert "seed 1: holds" in done.stderr
    assert done.returncode == 0, done.results


@pytest.mark.deep
def test_a_fault_is_found_though_the_test_passes(walproof, perl_test, public):
    library = tally_extension.build(public(), "redo_drops")
    sql = tally_extension.SETUP.format(library=library) + tally_extension.WORKLOAD
    test = perl_test(f"$primary->start; $primary->safe_psql('postgres', q({sql})); pass;")
    preload = ["-c", f"shared_preload_libraries={library}"]
    done = walproof("pg", *preload, "--tap", test, results=True)
    [result] = done.results
    assert (done.returncode, result["outcome"]) == (1, "violated"), result
    assert "the test fails" not in result["cause"]
    assert walproof("replay", result["saved"]).returncode == 1


@pytest.mark.parametrize(
    ("body", "cause"),
    [("fail('my check');", "not ok 1 - my check"), ("pass;", "started no server")],
)
def test_a_test_that_fails_or_starts_nothing_never_holds(walproof, perl_test, body, cause):
    done = walproof("pg", "--tap", perl_test(body), results=True)
    assert done.returncode == 3
    assert cause in done.results[0]["cause"]


@pytest.mark.deep
def test_its_servers_end_when_walproof_is_killed(perl_test, public, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(scratch := public()))
    test = perl_test('$primary->start; mkdir "$ENV{TESTDIR}/asleep"; sleep 600;')
    command = [Path(sys.executable).with_name("walproof"), "pg", "--out", tmp_path, "--tap", test]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        # By then it is no child of any process of ours.
        while not list(scratch.glob("*/*/asleep")):
            assert process.poll() is None
            time.sleep(0.1)
        [lock] = scratch.rglob("pgdata/postmaster.pid")
        postmaster = psutil.Process(int(lock.read_bytes().split()[0]))
        process.kill()
    postmaster.wait(60)
    assert not postmaster.is_running()
