import json
import subprocess

import pytest
from typer.testing import CliRunner

from walproof import cli
from walproof.results import Output, Result


def test_json_has_the_fields_of_the_contract(walproof):
    done = walproof("check", "disk-sectors", "storage-off", results=True)
    holds, violated = done.results
    assert done.returncode == 0
    assert (
        holds.items() >= {"name": "disk-sectors", "outcome": "holds", "expected": "holds"}.items()
    )
    assert holds["distinct_states"] > 0 and holds["seconds"] > 0 and "property" not in holds
    assert (violated["outcome"], violated["property"]) == ("violated", "NoTornPageServed")
    assert violated["steps"] > 0
    assert "storage-off" in done.stderr
    reported = walproof("report", results=True).results
    assert reported == [result | {"job": "check"} for result in done.results]


def test_all_tells_results_of_one_name_apart(monkeypatch, tmp_path):
    same = [Result(name="same", outcome="holds", seconds=1)]
    for job in ("models.job.run", "traces.job.check_recordings", "conform.job.run"):
        monkeypatch.setattr(f"walproof.{job}", lambda *_: same)
    monkeypatch.setattr("walproof.pg.job.run", lambda *_: Output(same))
    done = CliRunner().invoke(cli.app, ["all", "--out", str(tmp_path), "--format", "json"])
    assert done.exit_code == 0
    jobs = [result.get("job") for result in json.loads(done.stdout)["results"]]
    assert jobs == ["check", "recordings", "conform", "pg"]


def test_tap_passes_prove(walproof, tmp_path):
    (tmp_path / "out.tap").write_text(walproof("check", "storage-off", "--format", "tap").stdout)
    command = ["prove", "--exec", "cat", tmp_path / "out.tap"]
    assert "Tests=1," in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_shards_split_the_models(walproof):
    shards = [walproof("check", "disk-*", "--shard", f"{i}/2", results=True) for i in (1, 2)]
    names = [[result["name"] for result in shard.results] for shard in shards]
    assert sorted(names) == [["disk-sectors"], ["disk-sectors-atomic"]]


def test_checking_nothing_exits_3(walproof):
    assert walproof("check", "disk-sectors", "--shard", "2/2").returncode == 3
    assert walproof("report").returncode == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "no-such-model"], "no model matches 'no-such-model'"),
        (["check", "disk-*", "--tier", "deep"], "no model in the deep tier"),
        (["check", "--shard", "3/2"], "--shard takes I/N"),
        (["check", "--tlc-jar", "missing.jar"], "missing.jar: No such file"),
        (["check", "--format", "xml"], "xml"),
        (["conform", "--impl", "."], "not an engine"),
        (["conform", "--examples", "0"], "--examples"),
        (["trace", "check", "missing.ndjson"], "missing.ndjson: No such file"),
    ],
)
def test_bad_usage_exits_2_and_loses_no_results(walproof, tmp_path, arguments, message):
    earlier = {"name": "earlier", "outcome": "holds", "seconds": 1.0}
    stored = tmp_path / "out" / "results" / f"{arguments[0]}.json"
    stored.parent.mkdir(parents=True)
    stored.write_text(json.dumps({"version": 1, "results": [earlier]}))
    done = walproof(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert json.loads(stored.read_text())["results"] == [earlier]


def test_results_of_a_newer_version_are_refused(walproof, tmp_path):
    stored = tmp_path / "out" / "results" / "check.json"
    stored.parent.mkdir(parents=True)
    stored.write_text('{"version": 2, "results": []}')
    done = walproof("report")
    assert done.returncode == 2 and "version 2" in done.stderr
