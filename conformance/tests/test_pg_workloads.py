"""`walproof pg` on a reviewer's own SQL, programs, suites and files."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import preloaded
import pytest
import tally_extension

from walproof.cluster import installation

SMALL = "CREATE TABLE t (a int PRIMARY KEY);\n" + "".join(
    f"INSERT INTO t VALUES ({n});\n" for n in range(6)
)


@pytest.fixture
def file(tmp_path):
    def write(name, text, encoding="utf-8"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return name

    return write


@pytest.fixture
def tally(walproof, public, file):
    """Runs a few images of the extension's workload, with one fault or none."""

    def run(fault, *more):
        library = tally_extension.build(public(), fault)
        setup = file("setup.sql", tally_extension.SETUP.format(library=library))
        script = file("work.sql", tally_extension.WORKLOAD)
        preload = ["-c", f"shared_preload_libraries={library}"]
        return walproof("pg", *preload, "--setup", setup, "--sql", script, *more, results=True)

    return run


def test_a_sound_resource_manager_holds_and_its_records_are_counted(tally, file):
    verify = file("verify.sql", "\ufeffSELECT 1 / (tally_read('tally') <= 10)::int;\r\n")
    done = tally(None, "--verify", verify)
    output = json.loads(done.stdout)
    [result] = done.results
    assert (done.returncode, result["name"], output["findings"]) == (0, "sql-work", [])
    assert result["crash_images"] >= 24
    assert any(kind.lower().startswith("tally/") for kind in output["coverage"]["replayed"])
    assert "Gin/SPLIT" in output["coverage"]["missing"]


@pytest.mark.parametrize("fault", tally_extension.FAULTS)
def test_each_fault_of_a_resource_manager_is_found(tally, walproof, public, fault):
    done = tally(fault)
    [finding, *_] = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["scenarios"]) == (1, ["sql-work"])
    assert ("PANIC" if fault == "redo_panics" else "tally") in done.results[0]["cause"]
    if fault == "redo_drops":
        assert walproof("replay", finding["saved"]).returncode == 1
        script = Path(finding["saved"], "reproduce.sh")
        assert "starts_from=initdb" in script.read_text()
        assert subprocess.run([script, installation.locate(None)]).returncode == 1
        # The same library without its fault.
        [library] = re.findall(r"shared_preload_libraries=([^\s)']+)", script.read_text())[:1]
        shutil.copyfile(tally_extension.build(public(), None), library)
        assert subprocess.run([script, installation.locate(None)]).returncode == 0


def test_a_commit_that_is_not_flushed_is_found_whatever_the_client(walproof, file):
    command = f"psql -X -f {file('small.sql', SMALL)}"
    done = walproof("pg", "-c", "synchronous_commit=off", "--run", command, results=True)
    [result] = done.results
    assert (done.returncode, result["property"]) == (1, "AckedCommitsSurvive")
    assert "a client was told that transaction" in result["cause"]


def test_verify_fails_after_a_crash_only(walproof, file):
    setup = file("setup.sql", "CREATE TABLE t (a int); CREATE UNLOGGED TABLE u AS SELECT 1;")
    script = file("bench.sql", "INSERT INTO t VALUES (:client_id);")
    verify = file("verify.sql", "SELECT 1 / count(*) FROM u;")
    done = walproof("pg", "--setup", setup, "--pgbench", script, "--verify", verify, results=True)
    assert (done.returncode, done.results[0]["name"]) == (1, "pgbench-bench")
    assert "--verify: line 1: ERROR:  22012: division by zero" in done.results[0]["cause"]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--sql", "missing.sql"], 2, "--sql missing.sql: No such file"),
        (["--verify", "missing.sql"], 2, "missing.sql: No such file"),
        (["--regress", "."], 2, "it has no folder sql/"),
        (["--setup", "wrong.sql", "--sql", "small.sql"], 2, 'relation "nowhere" does not exist'),
        (["--sql", "wrong.sql"], 3, 'wrong.sql:2: ERROR:  relation "nowhere" does not exist'),
        (["--sql", "reads.sql"], 3, "committed no change"),
        pytest.param(["--run", "exit 7"], 3, "failed with status 7", marks=pytest.mark.deep),
        pytest.param(
            ["--sql", "small.sql", "--verify", "wrong.sql"],
            3,
            "fails on the live server too",
            marks=pytest.mark.deep,
        ),
        (["--scenario", "typo.py"], 2, "SETTING means nothing in a scenario; SETTINGS does"),
        pytest.param(
            ["--scenario", "raises.py"], 2, "line 2: AttributeError", marks=pytest.mark.deep
        ),
        (["--scenario", "exits.py"], 2, "line 2: SystemExit"),
        (["--scenario", "streaming-idle", "--verify", "reads.sql"], 2, "--verify would be dropped"),
        (["--decoder", "typo.py"], 2, "it does not define PATH"),
    ],
)
def test_a_workload_that_cannot_run_never_holds(walproof, file, options, status, message):
    file("small.sql", SMALL)
    file("wrong.sql", "CREATE TABLE w ();\nSELECT FROM nowhere;\n")
    file("reads.sql", "SELECT count(*) FROM pg_class;\n")
    file("typo.py", "SETTING = {}\ndef drive(work): pass\n")
    file("exits.py", "def drive(work):\n    raise SystemExit\n")
    file("raises.py", "def drive(work):\n    work.transacts(1)\n")
    done = walproof("pg", *options)
    assert done.returncode == status
    assert message in done.stdout + done.stderr


def test_a_scenario_of_ones_own_may_do_anything_to_any_table(walproof, file, tmp_path):
    scenario = file(
        "my scenario.py",
        "\ufeffROWS = 5\r\nIMAGES = 3\r\ndef drive(work):\r\n"
        "    work.run('CREATE TABLE side_effects (a int)')\r\n"
        "    work.run(\"CREATE TABLESPACE near LOCATION ''\")\r\n"
        "    work.run('CREATE TABLE unlogged TABLESPACE near AS SELECT 1')\r\n"
        "    work.transact(ROWS)\r\n"
        "    work.run('DELETE FROM items WHERE key < 50')\r\n",
    )
    done = walproof("pg", "--scenario", scenario, results=True)
    assert done.returncode == 0 and done.results[0]["crash_images"] >= 3, done.stdout
    assert not (tmp_path / "__pycache__").exists()


@pytest.mark.deep
def test_verify_waits_for_no_prepared_transaction_and_may_come_too_early(walproof, file):
    scenario = file(
        "early.py",
        "SETTINGS = {'max_prepared_transactions': '1'}\nTEMPLATES = True\nIMAGES = 4\n"
        "def drive(work):\n"
        "    work.transact(20)\n"
        "    work.run(\"BEGIN; LOCK scratch; PREPARE TRANSACTION 'locking'\")\n"
        "    work.run('CREATE DATABASE app STRATEGY file_copy')\n",
    )
    verify = file("verify.sql", "SELECT FROM scratch;\n\\connect app\n")
    done = walproof("pg", "--scenario", scenario, "--verify", verify, results=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.deep
def test_an_index_is_searched_by_an_operator_of_another_type(walproof, file):
    ready = "UPDATE pg_index SET indisready = {} WHERE indexrelid = 'words'::regclass"
    statements = [
        "CREATE TABLE t (v tsvector); CREATE INDEX words ON t USING gin (v)",
        ready.format("false"),
        "INSERT INTO t VALUES ('cat dog')",
        ready.format("true"),
    ]
    scenario = (
        f"IMAGES = 1\ndef drive(work):\n    for each in {statements}:\n        work.run(each)\n"
    )
    [result] = walproof("pg", "--scenario", file("lacks.py", scenario), results=True).results
    assert "the gin index words disagrees with its table: a search by @@" in result["cause"]


@pytest.mark.deep
def test_a_suite_runs_as_its_makefile_says_and_other_output_is_no_pass(walproof, file):
    file("module/Makefile", "REGRESS = second \\\n\tfirst\n")
    file("module/sql/second.sql", "CREATE TABLE t (a int);\n")
    file("module/expected/second.out", "CREATE TABLE t (a int);\n")
    file("module/sql/first.sql", "INSERT INTO t VALUES (1);\n")
    file("module/expected/first.out", "INSERT INTO t VALUES (2);\n")
    done = walproof("pg", "--regress", "module", results=True)
    [result] = done.results
    assert (done.returncode, result["name"]) == (3, "regress-module")
    assert "other output than expected in first:" in result["cause"]
    assert result["crash_images"] >= 24


def test_findings_that_the_base_shares_are_set_apart(walproof, altered, public, file):
    scenario = [
        "--scenario",
        file("few.py", "IMAGES = 3\ndef drive(work):\n    work.transact(8)\n"),
    ]
    stock = installation.locate(None)
    unsafe = ["-c", "synchronous_commit=off", "-c", "wal_writer_delay=10s"]
    shared = walproof("pg", *scenario, *unsafe, "--base", stock, results=True)
    assert (shared.returncode, shared.results[0]["expected"]) == (0, "violated")
    assert "the base has it too" in shared.results[0]["known"]

    patched = altered(preloaded.line(public(), preloaded.skipping_syncs("pg_wal/0")))
    own = walproof("pg", *scenario, "--bin", patched, "--base", stock.parent, results=True)
    assert (own.returncode, "known" in own.results[0]) == (1, False)


def test_there_is_no_verdict_while_a_changed_function_has_not_run(walproof, file):
    def hunk(path, function):
        lines = [f"--- a/{path}", f"+++ b/{path}", f"@@ -10,2 +10,3 @@ {function}(void)"]
        return "\n".join([*lines, " \tint a;", "+\ta = 1;", " \tint b;", ""])

    ran = hunk("src/backend/access/heap/heapam.c", "heap_insert")
    idle = hunk("src/backend/access/gin/ginxlog.c", "gin_redo")
    scenario = file("few.py", "IMAGES = 1\ndef drive(work):\n    work.transact(2)\n")
    done = walproof(
        "pg", "--scenario", scenario, "--patch", file("p.diff", ran + idle), results=True
    )
    assert (done.returncode, [each["outcome"] for each in done.results]) == (
        3,
        ["holds", "inconclusive"],
    )
    assert done.results[1]["cause"].splitlines() == [
        "Changed functions that never ran (1): gin_redo",
        "Changed functions that ran (1): heap_insert",
    ]


def test_a_decoder_of_ones_own_is_held_to_the_rules(walproof, file):
    decoder = file(
        "decoder.py",
        "import re\n"
        "from walproof.pg.io.formats import Copy\n"
        "from walproof.pg.io.layout import Page\n"
        "PATH = re.compile('pg_xact/0000')\n"
        "def slots(block_size): return 0, block_size\n"
        "def read(slot): return Copy(Page(5, 1259, 0, 0), b'\\xff' * 4 + slot[4:], False)\n",
    )
    scenario = file("few.py", "IMAGES = 1\ndef drive(work):\n    work.transact(2)\n")
    [result] = walproof("pg", "--scenario", scenario, "--decoder", decoder, results=True).results
    assert "CopyIsValid" in {rule["rule"] for rule in result["broken_rules"]}
    assert str(Path(decoder).name) in result["repeat"]


@pytest.mark.deep
def test_an_index_is_checked_again_once_it_is_valid(walproof, tmp_path):
    function = "FUNCTION f(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS"
    padding = ["INSERT INTO pad VALUES (1)"] * 40
    script = [
        "BEGIN; CREATE TABLE t AS SELECT generate_series(1, 50) i; CREATE TABLE pad (i int)",
        f"CREATE {function} 'BEGIN RETURN $1; END'; CREATE INDEX ti ON t (f(i))",
        f"CREATE OR REPLACE {function} 'BEGIN RETURN $1 + 1000; END'",
        "UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'ti'::regclass; COMMIT",
        *padding,
        "UPDATE pg_index SET indisvalid = true WHERE indexrelid = 'ti'::regclass",
        *padding,
        "DROP INDEX ti;",
    ]
    (tmp_path / "late.sql").write_text(";\n".join(script))
    done = walproof("pg", "--sql", "late.sql", results=True)
    assert (done.returncode, "disagrees with its table" in done.results[0]["cause"]) == (1, True)


def test_a_connection_that_the_server_makes_by_default_leads_to_itself(walproof, file):
    setup = "CREATE EXTENSION dblink; SELECT dblink_exec('dbname=postgres', 'SELECT 1 / 0');"
    done = walproof("pg", "--setup", file("setup.sql", setup), "--scenario", "storage-reads")
    assert done.returncode == 2
    assert "division by zero" in done.stderr
