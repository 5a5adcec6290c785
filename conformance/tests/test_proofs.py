"""`walproof prove`. The tests that need Apalache run if it is on PATH."""

import json
import re
import shutil

import pytest

from walproof import digest, paths
from walproof.proofs import designs, obligations, sampling, story, types
from walproof.report import lemmas
from walproof.tools import apalache, tla_modules, tlc, tlc_config

DESIGNS = {design.name: design for design in designs.load()}
MANUAL = (paths.ROOT / "docs" / "proofs.md").read_text()
VERSION = 'case "$1" in version) echo 0.62.1; exit;; esac'

needs_apalache = pytest.mark.skipif(
    not shutil.which(apalache.PROGRAM), reason=f"{apalache.PROGRAM} is not on PATH"
)


@pytest.fixture
def without_apalache(monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    if shutil.which(apalache.PROGRAM):
        pytest.skip("Apalache is among the system's programs")


@pytest.fixture
def impostor(tmp_path):
    def make(script):
        program = tmp_path / "apalache-mc"
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
        return program

    return make


@pytest.mark.deep
def test_without_apalache_nothing_is_proved_and_the_weaker_checks_hold(walproof, without_apalache):
    done = walproof("prove", results=True)
    assert done.returncode == 3
    proofs = [result for result in done.results if result["name"].startswith("proof-")]
    assert [result["outcome"] for result in proofs] == ["not-run"] * 15
    assert all("--apalache" in result["cause"] for result in proofs)
    weaker = [result for result in done.results if result not in proofs]
    assert [result["outcome"] for result in weaker] == ["holds"] * 10
    assert all(result["purpose"].startswith("Weaker than a proof") for result in weaker)
    assert all(" = " in result["bounds"] for result in weaker)
    assert min(result.get("steps") or result["distinct_states"] for result in weaker) > 1000


@pytest.mark.parametrize(
    ("design", "name"), [("double-writes", "copy-durable-first"), ("overlapped", "keep-tail")]
)
@pytest.mark.deep
def test_the_sampled_step_can_fail(design, name):
    [control] = [each for each in DESIGNS[design].control if each.name == name]
    result = sampling.Sampler(tlc.jar(), 600, 0).sample(DESIGNS[design], control)
    assert (result.outcome, result.property) == ("violated", control.breaks)


@pytest.mark.parametrize(
    ("script", "outcome", "cause"),
    [
        ("echo no java; exit 1", "not-run", "names no version: no java"),
        (VERSION, "inconclusive", "gave status 0"),
        (f"{VERSION}; echo The outcome is: NoError", "inconclusive", "found no state"),
        (f"{VERSION}; exit 12", "inconclusive", "gave status 12"),
        (f"{VERSION}; exec sleep 60", "inconclusive", "ran out of time"),
    ],
)
def test_a_checker_that_shows_no_work_proves_nothing(walproof, impostor, script, outcome, cause):
    arguments = ["--apalache", impostor(script), "--timeout", "1", "proof-staged-step"]
    done = walproof("prove", *arguments, results=True)
    assert (done.returncode, done.results[0]["outcome"]) == (3, outcome)
    assert cause in done.results[0]["cause"]
    assert outcome == "not-run" or str(arguments[1]) in done.results[0]["repeat"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--apalache", "nowhere"], "no such program"), (["proof-x"], "nothing to prove matches")],
)
def test_bad_input_names_its_cause(walproof, arguments, message):
    done = walproof("prove", *arguments)
    assert done.returncode == 2 and message in done.stderr


@pytest.mark.parametrize(
    ("design", "control", "step"),
    [("double-writes", "slot-reuse", "copies pages"), ("overlapped", "keep-tail", "connects")],
)
def test_a_counterexample_to_induction_reads_as_a_timeline(design, control, step):
    states = apalache.states((paths.TRACES / f"guard-{design}-{control}.itf.json").read_text())
    events = story.timeline(DESIGNS[design], states, "TheLemma")
    [action] = [event for event in events if event.actor not in ("suppose", "now", "result")]
    assert step in action.does
    assert (events[0].actor, events[-1].does) == ("suppose", "TheLemma is false")
    assert any(event.actor == "now" for event in events)


def test_a_result_on_other_specs_is_stale(walproof, tmp_path):
    stored = tmp_path / "out" / "results" / "prove.json"
    stored.parent.mkdir(parents=True)
    held = {"name": "proof", "outcome": "holds", "seconds": 1, "checker": "Apalache 0.62.1"}
    for specs, status, stale in [
        (digest.of_proof("proof"), 0, None),
        (digest.of_specs(), 0, None),
        ("0123", 3, True),
    ]:
        stored.write_text(json.dumps({"version": 1, "results": [held | {"specs_digest": specs}]}))
        done = walproof("report", results=True)
        assert (done.returncode, done.results[0].get("stale")) == (status, stale)


def test_a_result_rests_on_the_modules_that_it_uses_and_on_no_others(tmp_path, monkeypatch):
    names = ["proof-staged-step", "bounded-staged", "bounded-full-pages", "types-StorageIo"]
    before = {name: digest.of_proof(name) for name in names}
    for name in ("SPECS", "MODELS"):
        copy = tmp_path / getattr(paths, name).name
        monkeypatch.setattr(paths, name, shutil.copytree(getattr(paths, name), copy))
    monkeypatch.setattr(paths, "PROOFS", paths.MODELS / "proofs")
    monkeypatch.setattr(paths, "ROOT", tmp_path)
    for changed, stale in {
        "specs/DwbPatch.tla": [],
        "specs/StorageIo.tla": ["types-StorageIo"],
        "specs/typed/Casts.tla": ["types-StorageIo"],
        "specs/StreamingCore.tla": ["proof-staged-step", "bounded-staged"],
        "specs/Disk.tla": ["bounded-staged", "bounded-full-pages"],
        "models/streaming/manifest.toml": [],
        "models/proofs/StreamingControls.tla": ["proof-staged-step"],
        "models/proofs/proofs.toml": ["proof-staged-step"],
    }.items():
        text = (tmp_path / changed).read_text()
        (tmp_path / changed).write_text(text + "\n")
        assert [name for name in names if digest.of_proof(name) != before[name]] == stale, changed
        (tmp_path / changed).write_text(text)
    bounds = tmp_path / "models/streaming/manifest.toml"
    bounds.write_text(bounds.read_text().replace("\nQuorum = 1", "\nQuorum = 0"))
    assert [name for name in names if digest.of_proof(name) != before[name]] == ["bounded-staged"]


def test_the_modules_that_a_result_rests_on_are_those_that_tlc_reads():
    ours = [*paths.SPECS.glob("*.tla"), *paths.MODELS.glob("*/*.tla")]
    roots = [file for file in ours if file.stem.endswith(("Samples", "Link"))]
    parsed = tlc_config.read(tlc.jar(), [tlc.Job(root, "") for root in roots])
    assert len(roots) == 4
    for root, each in zip(roots, parsed, strict=True):
        reached = {file.stem for file in tla_modules.closure([root.stem], ours)}
        assert reached == set(each.modules) & {file.stem for file in ours}


def test_a_run_without_apalache_leaves_the_run_with_it(walproof, impostor, without_apalache):
    program = impostor(f'{VERSION}; echo "Type checker [OK]"')
    assert walproof("prove", "types-StorageIo", "--apalache", program).returncode == 0
    assert walproof("prove", "types-StorageIo").returncode == 3
    assert [r["outcome"] for r in walproof("report", results=True).results] == ["holds", "not-run"]


def test_every_lemma_is_explained():
    proved = {(design.family, name) for design in DESIGNS.values() for name in design.lemmas}
    assert sorted(proved) == sorted((lemma.family, lemma.name) for lemma in lemmas.load())


def test_the_manual_names_the_recorded_run(walproof):
    recorded = {r["name"]: r for r in json.loads(paths.PROOF_RESULTS.read_text())["results"]}
    for design in DESIGNS.values():
        for question in obligations.obligations(design):
            result = recorded[question.name]
            assert result["checker"] in MANUAL and result["specs_digest"] in MANUAL
    state = "current" if result["specs_digest"] == digest.of_proof(question.name) else "STALE"
    assert f"specs {result['specs_digest']}: {state}" in walproof("report").stdout


def test_no_property_is_lost_behind_a_gap_in_the_definition(tmp_path, monkeypatch):
    text = "Safety ==\n    /\\ A /\\ B\n\n\\* a remark\n    /\\ C\n\nOther == D /\\ E\n====\n"
    (tmp_path / "StreamingProof.tla").write_text(text)
    monkeypatch.setattr(paths, "SPECS", tmp_path)
    assert DESIGNS["staged"].properties == ["A", "B", "C", "Safety"]


def test_the_type_check_reaches_every_spec():
    sources, reached = types.sources(), set(types.roots())
    for _ in sources:
        text = " ".join(sources[f"{name}.tla"] for name in reached)
        named = " ".join(re.findall(r"(?:EXTENDS|INSTANCE) (.*)", text))
        reached |= {name for name in re.findall(r"\w+", named) if f"{name}.tla" in sources}
    assert reached == {file.stem for file in paths.SPECS.glob("*.tla")}


@needs_apalache
def test_apalache_proves_a_design_and_refutes_it_without_a_rule(walproof):
    done = walproof("prove", "proof-staged-*", "guard-staged-*", results=True)
    assert done.returncode == 0
    assert [result["outcome"] for result in done.results] == ["holds"] * 3 + ["violated"] * 3


@needs_apalache
def test_a_start_with_no_state_proves_nothing():
    module = (
        "---- MODULE Empty ----\nEXTENDS Integers\nVARIABLE\n\\* @type: Int;\nx\n"
        "Init == x \\in Int /\\ x > 1 /\\ x < 1\nNext == x' = x + 1\nSmall == x < 0\n===="
    )
    program, files = apalache.locate(None), {"Empty.tla": module}
    run = apalache.check(program, files, "Empty", "INIT Init\nNEXT Next\n", ["Small"], 1, 300)
    assert run.outcome == "inconclusive"
    ill_typed = {"Empty.tla": module.replace("x + 1", '"one"')}
    assert apalache.typecheck(program, ill_typed, "Empty", 300).outcome == "violated"
