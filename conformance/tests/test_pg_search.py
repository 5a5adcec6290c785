"""Sweeps, life cycles and `--budget`, on the machine's own server."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings

from walproof.pg.holds.hold import Hold
from walproof.pg.lifecycle import narration
from walproof.pg.outcome import known, story
from walproof.pg.scenario import Scenario
from walproof.pg.scenarios import life_cycles, life_cycles_gone, life_cycles_logical
from walproof.pg.search.budget import Budget
from walproof.pg.workloads.programs import verb
from walproof.results import Event
from walproof.runs import Run

# As .ci/debian-releases unpacks them.
RELEASES = sorted(Path(sys.prefix).glob("releases/*"))
[RACE] = [each for each in known.faults() if each.id == "prepared-abort-lost"]
SERVERS = ["the primary b", "the standby c", "the standby a", "the subscriber c"]
ABORT = """
SETTINGS = {"max_prepared_transactions": "2"}
SWEEP = True

def drive(work):
    work.run("BEGIN; SELECT txid_current(); PREPARE TRANSACTION 'a'")
    work.run("ROLLBACK PREPARED 'a'")
"""
# The second seed loses rows, in a program that depends on what the first has tried.
SECOND_SEED = """
from pathlib import Path
from hypothesis import strategies as st
from walproof.pg.lifecycle.work import STATEMENTS
from walproof.pg.workloads.programs import Program, verb

STATEMENTS["lose"] = ["DELETE FROM items WHERE (pg_stat_file('FLAG', true)).size IS NOT NULL"]
LIFE_CYCLES, IMAGES = True, 1
BEGIN, LOSE = verb("begin", "wal_keep_size", "young"), verb("run", "lose")
PROGRAMS = st.lists(st.integers(1, 40), max_size=6).map(
    lambda counts: Program("16MB", (BEGIN, *(verb("transact", n) for n in counts), LOSE))
)
"""
ONE_LIFE_CYCLE = """
from hypothesis import strategies as st
from walproof.pg.lifecycle.work import STATEMENTS
from walproof.pg.workloads.programs import Program, verb

STATEMENTS["lose"] = ["DELETE FROM items"]
STATEMENTS["divide"] = ["SELECT 1 / 0"]
STATEMENTS["spoil"] = ["CHECKPOINT", "COPY (SELECT 1) TO PROGRAM 'rmdir pg_twophase'"]
LIFE_CYCLES, IMAGES = True, 1
FIRST = verb("begin", "wal_keep_size", "young"), verb("transact", 3), verb("catch_up")
PROGRAMS = st.just(Program("16MB", (*FIRST, verb("read", 1), *VERBS)))
"""
# Only a crash image can show it, as the rows are right again in the end.
WRONG_FOR_A_WHILE = """
from hypothesis import strategies as st
from walproof.pg.lifecycle.work import STATEMENTS
from walproof.pg.workloads import generation
from walproof.pg.workloads.programs import Program, verb

generation.MOST_RUNS = 0
HIDE = "CREATE TABLE hidden AS SELECT * FROM items; DELETE FROM items WHERE stamp <> 0"
SHOW = "INSERT INTO items SELECT * FROM hidden WHERE stamp <> 0"
STATEMENTS["flip"] = [HIDE, *["SELECT txid_current()", "CHECKPOINT"] * 30, SHOW]
LIFE_CYCLES, IMAGES = True, 12
VERBS = verb("begin", "wal_keep_size", "young"), *[verb("transact", 1)] * 3, verb("run", "flip")
PROGRAMS = st.just(Program("16MB", VERBS))
"""
FAULTY = """
from walproof.pg.run import runner

runner.record = lambda *_: 1 / 0

def drive(work):
    pass
"""


# Its second seed finds a full disk.
LOSES_A_TASK = """
from walproof.pg.run import runner

IMAGES, record = 1, runner.record

def record_once(harness, *rest):
    if harness.seed:
        raise OSError("the disk is full")
    return record(harness, *rest)

runner.record = record_once

def drive(work):
    work.transact(4)
"""


def outcomes(done):
    return {result["name"]: result["outcome"] for result in done.results}


def test_a_search_finds_a_race_and_remembers_it(walproof, harness, tmp_path):
    (tmp_path / "abort.py").write_text(ABORT)
    search = "pg", "--scenario", "abort.py", "--jobs", "2", "--budget", "3s"
    expected = [RACE.id] * RACE.is_in(harness.installed.version)
    for is_first in (True, False):
        done = walproof(*search, results=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert ("sweep-abort, seed 0:" in done.stderr) == is_first
        found = [each["id"] for each in json.loads(done.stdout).get("findings", [])]
        assert [each for each in found if each == RACE.id] == expected
        assert outcomes(done)["abort"] == "holds"


@pytest.mark.deep
def test_a_sweep_still_races_after_the_workload_has_ended_its_session(walproof, harness, tmp_path):
    others = "backend_type = 'client backend' AND pid <> pg_backend_pid()"
    end = f"SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE {others}"
    scenario = ABORT.replace("def drive(work):", f"def drive(work):\n    work.run({end!r})")
    (tmp_path / "abort.py").write_text(scenario.replace("SWEEP", "RACES"))
    done = walproof("pg", "--scenario", "abort.py", results=True)
    found = [each["id"] for each in json.loads(done.stdout).get("findings", [])]
    assert (RACE.id in found) == RACE.is_in(harness.installed.version)


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_another_release_has_the_race_only_if_it_lacks_the_fix(walproof, public, tmp_path, release):
    (tmp_path / "abort.py").write_text(ABORT)
    [build] = Path(shutil.copytree(release, public() / "15", symlinks=True)).glob(
        "usr/lib/postgresql/*"
    )
    search = "pg", "--bin", build, "--scenario", "abort.py", "--jobs", "2", "--budget", "3s"
    done = walproof(*search, results=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert next(each for each in done.results if each["name"] == "sweep-abort")["holds"]
    found = [each["id"] for each in json.loads(done.stdout).get("findings", [])]
    assert (RACE.id in found) == RACE.is_in(release.name)


@pytest.mark.parametrize("duration", ["30", "0m", "soon", "-1h"])
def test_a_budget_needs_a_length_and_a_unit(walproof, duration):
    done = walproof("pg", f"--budget={duration}")
    assert done.returncode == 2
    assert "such as 90s" in done.stderr


def test_what_the_budget_leaves_out_does_not_hold(walproof):
    chosen = "--scenario", "storage-freeze", "--scenario", "storage-reads"
    done = walproof("pg", *chosen, "--jobs", "1", "--budget", "0.001s", results=True)
    assert done.returncode == 3
    assert "not-run" in outcomes(done).values()


def test_a_search_goes_on_past_an_error_of_its_own_but_not_for_ever(walproof, tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY)
    done = walproof("pg", "--scenario", "faulty.py", "--jobs", "1", "--budget", "10m", results=True)
    assert done.returncode == 3
    assert done.results[0]["cause"].startswith("internal error: ZeroDivisionError")
    assert done.stderr.count(": inconclusive, ") == 3


def test_a_search_that_loses_a_later_run_does_not_hold(walproof, tmp_path):
    (tmp_path / "loses.py").write_text(LOSES_A_TASK)
    done = walproof("pg", "--scenario", "loses.py", "--jobs", "1", "--budget", "10m", results=True)
    assert "loses, seed 0: holds" in done.stderr
    assert (done.returncode, done.results[0]["cause"]) == (3, "the disk is full")


def test_a_life_cycle_without_a_verdict_says_where_it_stopped(walproof, tmp_path):
    (tmp_path / "one.py").write_text(ONE_LIFE_CYCLE.replace("VERBS", '[verb("run", "divide")]'))
    done = walproof("pg", "--scenario", "one.py", results=True)
    cause = done.results[0]["cause"]
    assert (done.returncode, "The last step: client runs SELECT 1 / 0\n" in cause) == (3, True)
    assert "ERROR:  division by zero" in cause.partition("The log of the primary a:")[2]
    assert "coverage" not in json.loads(done.stdout)


def test_a_wrong_row_in_a_crash_image_of_a_life_cycle_is_reported(walproof, tmp_path):
    (tmp_path / "one.py").write_text(WRONG_FOR_A_WHILE)
    [result] = walproof("pg", "--scenario", "one.py", results=True).results
    assert result["outcome"] == "violated"
    assert result["cause"].startswith("the row of items")


@pytest.mark.deep
def test_life_cycles_raise_no_alarm(walproof):
    done = walproof("pg", "--scenario", "life-cycles", results=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.results[0]["crash_images"]


@pytest.mark.deep
def test_life_cycles_show_lost_commits(walproof):
    done = walproof("pg", "--scenario", "life-cycles", "-c", "fsync=off", results=True)
    assert outcomes(done) == {"life-cycles": "violated"}


@pytest.mark.deep
@pytest.mark.parametrize(
    "verbs",
    [
        '[verb("run", "lose")]',
        '[verb("run", "spoil"), verb("stop", 0, "immediate")]',
    ],
)
def test_a_broken_life_cycle_leaves_a_script_that_shows_it(walproof, harness, tmp_path, verbs):
    (tmp_path / "one.py").write_text(ONE_LIFE_CYCLE.replace("VERBS", verbs))
    [result] = walproof("pg", "--scenario", "one.py", results=True).results
    script = ["bash", tmp_path / result["saved"] / "reproduce.sh", harness.installed.bin]
    shown = subprocess.run(script, capture_output=True, text=True, check=False)
    assert (shown.returncode, "DAMAGE" in shown.stdout) == (1, True), shown.stderr
    assert walproof("replay", result["saved"]).returncode == 1
    account = (tmp_path / result["saved"] / "account.txt").read_text()
    assert "client reads the tables on the standby b" in account


@pytest.mark.deep
@pytest.mark.parametrize("jobs", ["1", "2"])
def test_ctrl_c_keeps_a_finding_that_is_being_shrunk(walproof, public, tmp_path, jobs):
    flag = public() / "flag"
    (tmp_path / "late.py").write_text(SECOND_SEED.replace("FLAG", str(flag)))
    search = ["pg", "--scenario", "late.py", "--budget", "9m", "--jobs", jobs, "--format", "json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [Path(sys.executable).with_name("walproof"), *search]
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as child:
        for line in child.stderr:
            if ": holds" in line:
                flag.touch()
            if "shrinking" in line:
                break
        child.send_signal(signal.SIGINT)
        printed, _ = child.communicate()
    [result] = json.loads(printed)["results"]
    assert (child.returncode, result["outcome"]) == (1, "violated")
    [again] = walproof(*result["repeat"].split()[1:], results=True).results
    assert again["outcome"] == "violated"


@pytest.mark.parametrize("scenario", [life_cycles, life_cycles_gone, life_cycles_logical])
def test_every_step_of_a_life_cycle_is_told_in_words(scenario):
    @settings(derandomize=True, max_examples=60, deadline=None, database=None)
    @given(scenario.PROGRAMS)
    def check(program):
        for each in program.verbs[1:]:
            assert narration.event(1, each, SERVERS.__getitem__).does != str(each)

    check()


def test_a_step_names_its_servers_and_its_crash():
    step = verb("fail_over", 2, "immediate", crash_at=4)
    assert narration.event(7, step, SERVERS.__getitem__) == Event(
        7,
        "standby",
        "a is promoted, once the primary b is stopped in immediate mode",
        "it crashes at file change 4, if there are so many",
    )


def test_a_hold_excuses_a_finding_only_if_a_recent_checkpoint_raced_with_it():
    racers = ["a checkpoint", "a checkpoint", "a restartpoint", "an eviction", "another session"]
    holds = [
        Hold([], "backend", str(n), racer, 10 * n, 10 * n + 5, 10 * n + 4)
        for n, racer in enumerate(racers)
    ]
    assert story.raced_by_checkpoints(holds, 50) == holds[1:3]
    assert story.raced_by_checkpoints(holds, 8) == holds[:1]


def test_a_narrow_scenario_gets_little_time_however_much_it_reaches(tmp_path):
    broad = Scenario("broad", life_cycles=True)
    scenarios = [broad, Scenario("narrow", life_cycles=True, narrow=True)]
    budget, names = Budget(tmp_path, Run(job="pg"), 1), []
    for turn in range(60):
        scenario = scenarios[turn] if turn < 2 else budget.choose(scenarios)
        budget.next_seed(name := scenario.name)
        budget.note(scenario, [f"{turn} {n}" for n in range(50 * (name == "narrow"))], 10, None)
        names.append(name)
    assert 5 <= names.count("narrow") <= 10


def test_each_workload_of_the_users_is_held_at_every_place(tmp_path):
    budget, shipped = Budget(tmp_path, Run(job="pg"), 1), Scenario("shipped", sweeps=True)
    one, other = (Scenario(name, sweeps=True, options=("--sql", name)) for name in "ab")
    for scenario, place in ((shipped, "here"), (one, "there")):
        budget.next_seed(scenario.name)
        budget.note(scenario, [place], 1, None)
    assert (budget.tried(one), budget.tried(other)) == ({"there"}, set())


def test_a_seed_without_a_verdict_is_tried_again(tmp_path):
    def search():
        return Budget(tmp_path, Run(job="pg"), 1)

    first = search()
    assert [first.next_seed("a") for _ in range(3)] == [0, 1, 2]
    first.settle("a", 1)
    first.settle("a", 2, "it fell short")
    first.note(Scenario("a"), (), 1, None)
    second = search()
    assert second.doubts("a") == {2: "it fell short"}
    assert [second.next_seed("a") for _ in range(3)] == [0, 2, 3]


@pytest.mark.deep
def test_a_standby_is_not_expected_to_have_the_primarys_slots_and_settings(walproof, tmp_path):
    (tmp_path / "own.py").write_text(
        "from walproof.pg.scenarios.storage_other_files import SETTINGS, drive\n"
        "STANDBY, IMAGES = True, 1\n"
    )
    done = walproof("pg", "--scenario", "own.py", results=True)
    assert done.returncode == 0, done.stdout + done.stderr
