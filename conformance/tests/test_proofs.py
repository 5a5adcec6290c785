"""`walproof prove`. The tests that need Apalache run if it is on PATH."""

import json
import re
import shutil

import pytest

from walproof import digest, paths
from walproof.errors import BadInput
from walproof.proofs import designs, obligations, sampling, scope, story, types
from walproof.report import lemmas
from walproof.results import Result
from walproof.tools import apalache, tla_modules, tlc, tlc_config

DESIGNS = {design.name: design for design in designs.load()}
MANUAL = (paths.ROOT / "docs" / "proofs.md").read_text()
CONFIG = "INIT Init\nNEXT Next\n"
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
    assert [result["outcome"] for result in proofs] == ["not-run"] * 20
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
    [control] = [each for each in DESIGNS[design].entry.control if each.name == name]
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
    names += ["proof-disk-step", "guard-staged-write-confirmed"]
    before = {name: digest.of_proof(name) for name in names}
    for name in ("SPECS", "MODELS"):
        copy = tmp_path / getattr(paths, name).name
        monkeypatch.setattr(paths, name, shutil.copytree(getattr(paths, name), copy))
    monkeypatch.setattr(paths, "PROOFS", paths.MODELS / "proofs")
    monkeypatch.setattr(paths, "ROOT", tmp_path)
    for changed, stale in {
        "specs/DwbPatch.tla": [],
        "specs/StorageIo.tla": ["types-StorageIo"],
        "specs/typed/Casts.tla": ["types-StorageIo", "proof-disk-step"],
        "specs/StreamingCore.tla": ["proof-staged-step", "bounded-staged", names[-1]],
        "specs/StorageCore.tla": ["bounded-full-pages"],
        "specs/Disk.tla": ["bounded-staged", "bounded-full-pages", "proof-disk-step"],
        "models/streaming/manifest.toml": [],
        "models/proofs/StreamingControls.tla": ["proof-staged-step", names[-1]],
    }.items():
        text = (tmp_path / changed).read_text()
        (tmp_path / changed).write_text(text + "\n")
        assert [name for name in names if digest.of_proof(name) != before[name]] == stale, changed
        (tmp_path / changed).write_text(text)
    manifest = paths.PROOFS / "proofs.toml"
    text = manifest.read_text()
    for old, stale in {
        '"WriteAllReceived"': names[-1:],
        '"staged" }': [names[0], names[-1]],
    }.items():
        manifest.write_text(text.replace(old, old.lower().replace("staged", "other")))
        assert [name for name in names if digest.of_proof(name) != before[name]] == stale, old
    manifest.write_text(text)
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
    proved = {(design.entry.family, name) for design in DESIGNS.values() for name in design.lemmas}
    assert sorted(proved) == sorted((lemma.family, lemma.name) for lemma in lemmas.load())


def test_the_manual_has_the_scope_and_names_the_recorded_run(walproof):
    for each in scope.load().values():
        assert [item for item in each.assumes + each.leaves_out if item not in MANUAL] == []
    recorded = {r["name"]: r for r in json.loads(paths.PROOF_RESULTS.read_text())["results"]}
    names = [asked.name for design in DESIGNS.values() for asked in obligations.obligations(design)]
    assert all(recorded[name]["checker"] in MANUAL for name in names)
    current = all(recorded[name]["specs_digest"] == digest.of_proof(name) for name in names)
    state = "current" if current else "STALE"
    assert f"{recorded[names[0]]['checker']}: {state}" in walproof("report").stdout


def test_each_obligation_has_a_guard_that_makes_it_fail():
    for design in DESIGNS.values():
        assert {control.fails for control in design.entry.control} == set(design.obligations)


@pytest.fixture
def variant(tmp_path):
    """The manual's, in a folder. `edit` changes its manifest, and the rest are more modules."""

    def make(edit=("", ""), **modules):
        page = (paths.DOCS / "extending.md").read_text()
        files = dict(re.findall(r"^`my-models/(\S+?)`.*:\n\n```\n((?:.*\n)+?)```", page, re.M))
        files["proofs.toml"] = files["proofs.toml"].replace(*edit)
        folder = tmp_path / "mine"
        folder.mkdir()
        for name, text in (files | {f"{name}.tla": text for name, text in modules.items()}).items():
            (folder / name).write_text(text)
        return folder

    return make


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (('"double-writes"', '"double"'), "there is no design double"),
        (('"copy-per-cycle"', '"staged"'), "a design of that name already"),
        (('"CopyPerCycle"', '"Gone"'), "Gone.tla is missing"),
        (("MayFree =", "MayFre ="), "define no operator MayFre"),
        (('"LeftUnsynced"', '"No"'), "No must take as many parameters as DataAtFreeing: 1"),
        (("like =", "lik ="), "unknown field `lik`"),
        (("overrides =", "constants.Mod = 1\noverrides ="), "have no constant Mod"),
        (("overrides =", "reduced_from.Pages = 3\noverrides ="), "have no constant Pages"),
        (('like = "double-writes"', ""), "give `like`"),
    ],
)
def test_a_mistake_in_a_variant_is_named(variant, edit, message):
    with pytest.raises(BadInput, match=message):
        designs.load_own(variant(edit))


def test_a_variant_replaces_its_rules_in_both_cores(variant):
    [design] = designs.load_own(variant())
    assert design.lemmas == DESIGNS["double-writes"].lemmas and not design.entry.control
    reduction = obligations.obligations(design)[-1]
    assert {"MayFree", "Small!MayFree"} < set(obligations.replaced(reduction))
    root = obligations.modules(design, reduction)["Induction.tla"]
    assert root.count("StepMaps(") == len(design.steps) > 1


def test_a_variant_with_a_disk_of_its_own_has_that_proved_too(variant):
    folder = variant(CoreDisk=(paths.SPECS / "CoreDisk.tla").read_text())
    assert "proof-disk-step" in obligations.needed_by("copy-per-cycle", designs.load_own(folder))


def test_no_property_or_step_is_lost_behind_a_gap_in_its_definition(variant):
    text = (
        "A == 1\nB == 2\nC == 3\nSafety ==\n    /\\ A /\\ B\n\n\\* a remark\n    /\\ C\n\n"
        "Next ==\n    \\/ A\n\n    \\/ B\n       \\/ C\n"
    )
    [design] = designs.load_own(variant())
    folder = design.files["CopyPerCycle"].parent
    (folder / "StorageControls.tla").write_text(text)
    design = designs.Design(design.entry, {"StorageControls": folder / "StorageControls.tla"})
    assert (design.properties, design.steps) == (["A", "B", "C", "Safety"], ["Next"])


def test_a_rule_that_the_checker_did_not_replace_proves_nothing(walproof, impostor, variant):
    said = "VCGen produced 1\\nState 1: state invariant 0 holds.\\nThe outcome is: NoError"
    arguments = ["--apalache", impostor(f"{VERSION}; printf '{said}'"), "--models", variant()]
    done = walproof("prove", *arguments, "*-step", results=True)
    assert (done.returncode, done.results[0]["cause"]) == (3, "Apalache did not replace NeedsCopy")
    assert walproof("report").returncode == 3
    page = (arguments[-1].parent / "out" / "report.html").read_text()
    assert re.search(r"<code>walproof prove [^<]*--models", page)


def test_only_a_design_with_all_its_obligations_is_called_proved():
    names = obligations.needed_by("double-writes", DESIGNS.values())
    held = [Result(name=name, outcome="holds", seconds=1) for name in names]
    said = scope.of_what_is_proved(held, None)
    assert "the core of double-writes, for any" in said and "HintImageDuringWrite" in said
    empty = Result(name="guard-disk-not-empty", outcome="holds", expected="violated", seconds=1)
    for results in (held[1:], held[:-1], [*held, empty]):
        assert scope.of_what_is_proved(results, None) == ""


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
    assert [result["outcome"] for result in done.results] == ["holds"] * 3 + ["violated"] * 5


@needs_apalache
def test_a_start_with_no_state_proves_nothing():
    module = (
        "---- MODULE Empty ----\nEXTENDS Integers\nVARIABLE\n\\* @type: Int;\nx\n"
        "Init == x \\in Int /\\ x > 1 /\\ x < 1\nNext == x' = x + 1\nSmall == x < 0\n===="
    )
    program, files = apalache.locate(None), {"Empty.tla": module}
    run = apalache.check(program, apalache.Job(files, "Empty", CONFIG, ["Small"], 1), 300)
    assert run.outcome == "inconclusive"
    ill_typed = {"Empty.tla": module.replace("x + 1", '"one"')}
    assert apalache.typecheck(program, ill_typed, "Empty", 300).outcome == "violated"


@needs_apalache
def test_a_violation_names_its_own_invariant():
    parts = " /\\ ".join(f"x # {n}" for n in range(1, 13))
    module = (
        "---- MODULE Two ----\nEXTENDS Integers\nVARIABLE\n\\* @type: Int;\nx\n"
        f"Init == x = 0\nNext == x' = x\nMany == {parts}\nLast == x # 0\n===="
    )
    job = apalache.Job({"Two.tla": module}, "Two", CONFIG, ["Many", "Last"], 0)
    assert apalache.check(apalache.locate(None), job, 300).violated == "Last"


@needs_apalache
@pytest.mark.deep
def test_the_manuals_variant_is_not_proved_if_it_frees_a_current_copy(walproof, variant):
    folder = variant(('MayFree = "BehindRedoPoint", ', ""))
    done = walproof("prove", "--models", folder, "*-step", results=True)
    assert (done.returncode, done.results[0]["property"]) == (1, "TearHasCopy")
