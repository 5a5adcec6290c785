"""No run's results are lost to another's, and none outlives what it rests on."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from typer.testing import CliRunner

from walproof import cli, digest, paths
from walproof.errors import BadInput
from walproof.models import manifest
from walproof.proofs import designs, obligations
from walproof.report import printing, store
from walproof.results import Coverage, Finding, Output, Result
from walproof.runs import Run, Source

HELD = Result(name="s", outcome="holds", seconds=1)
BROKEN = Result(name="s", outcome="violated", property="RecoverySucceeds", seconds=1)
PATCH = {"double_write_buffer": "on"}


def keep(out, *results, job="pg", **inputs):
    store.keep(out, job, lambda: Run(job=job, **inputs), lambda: Output(results))


def report(out, style="json"):
    done = CliRunner().invoke(cli.app, ["report", "--out", str(out), "--format", style])
    return done.exit_code, json.loads(done.stdout) if style == "json" else done.stdout


def outcomes(out):
    return [(result["name"], result["outcome"]) for result in report(out)[1]["results"]]


def verdict_row(out, proposal):
    report(out)
    page = (out / "report.html").read_text()
    return page.partition(f'id="verdict-{proposal}"')[2].partition("</tr>")[0]


@pytest.mark.deep
def test_a_control_run_leaves_the_failure_in_the_report(walproof, tmp_path):
    scenario = "pg", "--scenario", "storage-reads"
    assert walproof(*scenario, "-c", "fsync=off").returncode == 1
    control = walproof(*scenario, results=True)
    latest = json.loads((tmp_path / "out" / "results" / "pg.json").read_text())
    assert control.returncode == 0 and latest["results"] == control.results
    status, said = report(tmp_path / "out")
    assert (status, [r["outcome"] for r in said["results"]]) == (1, ["violated", "holds"])
    failed, held = said["runs"]
    assert (failed["settings"], failed["results"], held["results"]) == ({"fsync": "off"}, [0], [1])
    assert failed["seed"] == 0 and failed["date"] < held["date"]
    assert failed["version"] in control.stderr and failed["build"] in control.stderr
    assert "-c fsync=off --seed 0 (PostgreSQL " in walproof("report").stdout


@pytest.mark.deep
def test_shards_that_run_at_once_are_both_kept_and_a_model_counts_once(walproof, tmp_path):
    with ThreadPoolExecutor() as pool:
        pool.map(lambda shard: walproof("check", "disk-*", "--shard", shard), ["1/2", "2/2"])
    both = [("disk-sectors", "holds"), ("disk-sectors-atomic", "holds")]
    assert sorted(outcomes(tmp_path / "out")) == both
    walproof("check", "disk-sectors")
    assert sorted(outcomes(tmp_path / "out")) == both


@pytest.mark.parametrize(
    "other",
    [
        {"build": "/b"},
        {"version": "18.1"},
        {"settings": {"a": "1"}},
        {"standby_settings": {"a": "1"}},
        {"names": ("s*",)},
        {"seed": 1},
        {"options": {"shard": "1/1"}},
        {"options": {"sql": ("a.sql", "b.sql")}},
    ],
)
def test_only_the_same_run_replaces_one(tmp_path, other):
    keep(tmp_path, BROKEN, **other)
    keep(tmp_path, HELD)
    assert outcomes(tmp_path) == [("s", "violated"), ("s", "holds")]
    keep(tmp_path, HELD, **other)
    assert report(tmp_path)[0] == 0


def test_an_interrupted_run_has_no_verdict_and_bad_input_costs_none(tmp_path):
    def fail_with(error):
        def work():
            raise error

        with pytest.raises(error):
            store.keep(tmp_path, "pg", lambda: Run(job="pg"), work)

    keep(tmp_path, HELD)
    fail_with(BadInput)
    assert outcomes(tmp_path) == [("s", "holds")]
    fail_with(KeyboardInterrupt)
    keep(tmp_path, HELD, seed=1)
    assert outcomes(tmp_path) == [("pg", "not-run"), ("s", "holds")]


def test_a_result_is_stale_while_a_users_file_differs(walproof, tmp_path):
    folder = tmp_path / "mine"
    folder.mkdir()
    (folder / "m.cfg").write_text(manifest.shipped("disk", "disk-sectors").config)
    ours = (paths.MODELS / "disk" / "manifest.toml").read_text().partition("[[model]]")[0]
    entry = '[[model]]\nname = "m"\npurpose = "A test."\nexpected = "holds"\n'
    (folder / "manifest.toml").write_text(ours + entry)
    assert walproof("check", "--models", "mine").returncode == 0
    (folder / "notes.txt").write_text("TLC does not read this")
    assert report(tmp_path / "out")[0] == 0
    with (folder / "m.cfg").open("a") as config:
        config.write("\n")
    status, said = report(tmp_path / "out")
    [result] = said["results"]
    assert (status, result["stale"]) == (3, True) and str(folder) in result["cause"]


def test_a_stale_violation_keeps_its_cause(tmp_path):
    program = tmp_path / os.fsdecode(b"postgr\xe9s")
    program.write_text("patched")
    broken = Result(name="s", outcome="violated", seconds=1, cause="A row is lost.")
    keep(tmp_path, broken, sources=(Source.of(program),))
    assert outcomes(tmp_path) == [("s", "violated")]
    program.write_text("mended")
    [result] = report(tmp_path)[1]["results"]
    assert result["outcome"] == "inconclusive" and result["cause"].endswith("A row is lost.")


@pytest.mark.deep
def test_a_change_to_walproof_makes_stale_the_jobs_that_rest_on_it(tmp_path):
    for name in ("specs", "models", "traces", "impl", "docs", "conformance"):
        ignored = shutil.ignore_patterns("build", "tests")
        shutil.copytree(paths.ROOT / name, tmp_path / name, ignore=ignored)
    search = os.pathsep.join([str(tmp_path / "conformance"), str(Path(pytest.__file__).parents[1])])

    def python(*arguments):
        # Without `site`, the checkout is not on the path.
        command = [sys.executable, "-S", "-c", *arguments]
        environment = os.environ | {"PYTHONPATH": search}
        return subprocess.run(command, capture_output=True, env=environment, cwd=tmp_path).stdout

    for job in ("check", "conform", "pg"):
        keep(tmp_path / "walproof-out", HELD, job=job)
    for changed, jobs in [
        ("impl/src/*/*.c", ["conform"]),
        ("conformance/recorder/*.c", ["pg"]),
        ("conformance/agent/*.c", ["pg"]),
        ("conformance/walproof/pg/__init__.py", ["pg"]),
        ("models/disk/manifest.toml", ["check"]),
        ("conformance/walproof/tools/tlc.py", ["check", "conform", "pg"]),
        ("specs/Disk.tla", ["check", "conform", "pg"]),
    ]:
        file = next(tmp_path.glob(changed))
        before = file.read_bytes()
        file.write_bytes(before + b"\n")
        said = python("from walproof.cli import main; main()", "report", "--format", "json")
        assert [r["job"] for r in json.loads(said)["results"] if r.get("stale")] == jobs, changed
        file.write_bytes(before)


def test_results_that_name_no_run_open_whole_and_outlive_the_next_run(tmp_path):
    repeat = "walproof pg --bin /b -c double_write_buffer=on --seed 0 --scenario s"
    earlier = {"name": "s", "outcome": "violated", "seconds": 1.0, "repeat": repeat}
    (tmp_path / "results").mkdir()
    stored = {"version": 1, "results": [earlier], "digest": digest.of_specs_and_models()}
    (tmp_path / "results" / "pg.json").write_text(json.dumps(stored))
    assert report(tmp_path)[1]["results"] == [earlier | {"job": "pg"}]
    keep(tmp_path, HELD)
    assert outcomes(tmp_path) == [("s", "violated"), ("s", "holds")]
    assert "1 run of walproof pg" in verdict_row(tmp_path, "dwb")


@pytest.mark.parametrize(
    ("settings", "standby", "counts"),
    [
        (PATCH, {}, True),
        ({"double_write_buffer": "TRUE", "full_page_writes": "off"}, {}, True),
        ({"shared_buffers": "1MB"}, {}, False),
        (PATCH | {"fsync": "off"}, {}, False),
        (PATCH | {"fsync": "F"}, {}, False),
        (PATCH | {"data_sync_retry": "1"}, {}, False),
        (PATCH, {"fsync": "no"}, False),
        (PATCH | {"full_page_writes": "off"}, {"double_write_buffer": "off"}, False),
    ],
)
def test_only_a_safely_set_up_run_of_the_patch_counts_as_reproduced(
    tmp_path, settings, standby, counts
):
    keep(tmp_path, BROKEN, settings=settings, standby_settings=standby)
    row = verdict_row(tmp_path, "dwb")
    assert ("reproduced on a real build" in row, "Unsafe" in row) == (counts, counts)


def test_a_recording_is_called_one_and_a_patch_that_holds_is_not_called_proved(tmp_path):
    recorded = Result(name="io-dwb-x.ndjson", outcome="violated", expected="violated", seconds=1)
    asked = [question for each in designs.load() for question in obligations.obligations(each)]
    proofs = [Result(name=question.name, outcome="holds", seconds=1) for question in asked]
    keep(tmp_path, recorded, job="recordings")
    keep(tmp_path, *proofs, job="prove")
    row = verdict_row(tmp_path, "dwb")
    assert "real build</a>:</b> 1 stored recording" in row and "proved" in row
    assert "proved" not in verdict_row(tmp_path, "combining")


def test_every_format_names_a_known_fault_and_a_refusal(tmp_path):
    known = Result(name="k", outcome="violated", expected="violated", seconds=1, known="lost-2pc")
    refused = Result(name="r", outcome="holds", seconds=1, refusal="FATAL: no\nok 9")
    keep(tmp_path, known, refused, settings=PATCH)
    assert "reproduced" not in verdict_row(tmp_path, "dwb")
    said = {style: report(tmp_path, style) for style in ("text", "tap", "json")}
    for status, words in [*said.values(), (0, (tmp_path / "report.html").read_text())]:
        assert status == 0 and "lost-2pc" in str(words) and "FATAL: no" in str(words)
    assert "\nok 9" not in said["tap"][1]


def test_findings_and_coverage_are_printed_and_kept(tmp_path, capsys):
    found = Finding(id="1", property="P", summary="A row is lost.", scenarios=("s",), saved="f")
    given = Output([BROKEN], [found], Coverage(("Heap/INSERT",), ("Gin/SPLIT",)))
    output = store.keep(tmp_path, "pg", lambda: Run(job="pg"), lambda: given)
    with pytest.raises(cli.typer.Exit):
        printing.finish(output, printing.Format.json)
    printed = json.loads(capsys.readouterr().out)
    kept = json.loads((tmp_path / "results" / "pg.json").read_text())
    for each in (printed, kept, report(tmp_path)[1]["runs"][0]):
        assert each["findings"] == [
            {"id": "1", "property": "P", "summary": found.summary, "scenarios": ["s"], "saved": "f"}
        ]
        assert each["coverage"] == {"replayed": ["Heap/INSERT"], "missing": ["Gin/SPLIT"]}
    page = (tmp_path / "report.html").read_text()
    assert found.summary in page and "Gin: SPLIT" in page


@pytest.mark.parametrize(
    "command",
    ["report", "check disk-sectors --shard 2/2", "trace show storage-repair.ndjson"],
)
def test_tap_without_a_verdict_does_not_pass(walproof, tmp_path, command):
    (tmp_path / "out.tap").write_text(walproof(*command.split(), "--format", "tap").stdout)
    done = subprocess.run(["prove", "--exec", "cat", tmp_path / "out.tap"], capture_output=True)
    assert done.returncode == 1 and b"Tests: 1 Failed: 1" in done.stdout
