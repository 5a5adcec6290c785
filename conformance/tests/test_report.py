"""The report: its verdicts follow the results."""

import shlex
import subprocess

import msgspec
import pytest

from walproof import paths, proposals
from walproof.models import job, manifest
from walproof.pg.checkers import replication_rules
from walproof.pg.io.breaches import Breach
from walproof.pg.outcome import causes, frames
from walproof.pg.search import aim
from walproof.proofs import designs, obligations
from walproof.report import current, findings, lemmas, mail, modules, store, verdicts
from walproof.report import proofs as report_proofs
from walproof.results import Finding, Output, Result
from walproof.runs import Run
from walproof.tools import tlc
from walproof.traces import file, story, values
from walproof.traces import job as trace_job
from walproof.traces.io import IO, IoConstants, IoEvent

PROPOSALS = {proposal.name: proposal for proposal in proposals.load()}
MODELS = manifest.load(paths.MODELS)


def given(name, outcome, job="check", **more):
    return Result(name=name, outcome=outcome, seconds=1, job=job, **more)


def as_listed(glob_start):
    """What the quick models would give, if all went as their manifests expect."""
    return [
        given(e.name, e.expected, expected=e.expected, property=e.property)
        for e in (model.entry for model in MODELS)
        if e.name.startswith(glob_start) and e.tier == "quick"
    ]


def proofs(outcome, **more):
    names = obligations.needed_by("double-writes", designs.load())
    return [given(name, outcome, "prove", **more) for name in names]


def keep(out, job, results):
    store.keep(out, job, lambda: Run(job=job), lambda: Output(results))
    return current.results_of(current.runs(out))


def strengths(verdict):
    return [evidence.strength for evidence in verdict.evidence]


def test_with_no_results_nothing_has_a_verdict():
    for proposal in PROPOSALS.values():
        row = verdicts.of(proposal, [], MODELS, [])
        for verdict in (row.posted, row.mended, row.design):
            assert verdict.tone == "none" and set(strengths(verdict)) <= {verdicts.NOT_RUN}


def test_a_design_holds_only_if_every_quick_model_did():
    def mended(results):
        return verdicts.of(PROPOSALS["dwb"], results, MODELS, []).mended.words

    first, *rest = as_listed("dwb-mended")
    assert mended([first, *rest]) == "Holds"
    assert mended(rest) == "No verdict"
    for change, words in [
        ({"outcome": "inconclusive"}, "No verdict"),
        ({"outcome": "violated"}, "Fails a check"),
        ({"surprise": "a dead action"}, "Fails a check"),
    ]:
        assert mended([msgspec.structs.replace(first, **change), *rest]) == words


def test_a_patch_with_no_known_fault_holds_as_posted_only_if_its_models_do():
    def posted(results):
        return verdicts.of(PROPOSALS["combining"], results, MODELS, []).posted.words

    quick = as_listed("combining-")
    assert posted(quick) == "Holds"
    assert posted(as_listed("storage-")) == "No verdict"
    deep = given("combining-liveness", "violated", expected="holds")
    assert posted([*quick, deep]) == "Fails a check"


def test_compression_has_no_verdict_from_the_models_alone():
    def design(results):
        return verdicts.of(PROPOSALS["compression"], results, MODELS, []).design.words

    engine = given("conform-storage", "holds", "conform")
    assert design(as_listed("")) == "No verdict"
    assert design([*as_listed(""), engine]) == "Holds"


@pytest.mark.parametrize(
    ("failed", "harmed"),
    [
        ("storage-backup", {"dwb"}),
        ("storage-hints", {"dwb", "compression"}),
        ("storage-liveness", {"dwb", "combining"}),
        ("pair-staged-buffer", {"dwb", "preflush"}),
        ("link-overlapped", {"preflush"}),
        ("bounded-staged", {"preflush"}),
        ("streaming-flush-first", set()),
    ],
)
def test_any_failure_of_a_design_reaches_its_verdict(failed, harmed):
    results = [result for result in as_listed("") if result.name != failed]
    results.append(given(failed, "violated"))
    tones = {n: verdicts.of(p, results, MODELS, []).design.tone for n, p in PROPOSALS.items()}
    assert {name for name, tone in tones.items() if tone == "bad"} == harmed


@pytest.mark.parametrize("other_job", ["pg", "replay", "trace", "own-models"])
def test_a_namesake_from_another_job_changes_no_verdict(tmp_path, other_job):
    def words(checked, *others):
        keep(tmp_path, "check", checked)
        row = verdicts.of(PROPOSALS["dwb"], keep(tmp_path, other_job, others), MODELS, [])
        return row.posted.words, row.design.words

    every = [msgspec.structs.replace(result, job=None) for result in as_listed("")]
    alone = words(every)
    assert alone == ("Unsafe: 20 faults", "Holds")
    assert words(every, *every) == alone
    assert words(every, given("storage-hints", "violated", None)) == alone
    assert words([], *every) == ("No verdict", "No verdict")


def test_a_wrapped_command_means_the_same_to_a_shell():
    words = ["walproof", "check", "mine", "--models", "my own models, " * 5, "--out", "it's here"]
    text = mail.text(Result(name="m", outcome="violated", seconds=1, repeat=shlex.join(words)))
    script = "walproof() { printf '%s\\n' \"$@\"; }\n" + text.partition("To repeat it:")[2]
    said = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True).stdout
    assert "\\\n" in text and said.splitlines() == words[1:]


def test_a_builds_mail_has_its_version_and_no_local_path():
    result = Result(
        name="sql-my",
        outcome="violated",
        seconds=1,
        purpose="A row is lost.",
        cause=f"A row is lost.\nI/O rule R\n  broken {'again and ' * 9}again",
        repeat="walproof pg --bin '/home/m e/bin' --base /home/base --sql /home/my.sql --seed 0",
        run=Run(job="pg", version="19beta1"),
    )
    text = mail.text(result)
    assert "/home" not in text and "--bin BIN_DIR --base BASE_DIR --sql my.sql" in text
    assert "on PostgreSQL 19beta1" in text and text.count("A row is lost.") == 1
    assert "\n  broken again" in text and "\n  again and" in text


def test_findings_with_one_symptom_are_told_apart_by_their_rules():
    def lines(summary):
        cause = "invalid page\nI/O rule A: first\n  broken once\nI/O rule B: second"
        found = Finding(
            id="f", property="P", summary=summary, scenarios=("s",), saved="f", cause=cause
        )
        return [line.strip() for line in findings.as_lines([found])]

    assert lines("invalid page")[0] == "1 finding in 1 scenario:"
    assert lines("invalid page")[2:5] == ["invalid page", "I/O rule A: first", "in s"]
    assert lines("I/O rule A: first")[2:4] == ["I/O rule A: first", "in s"]


def test_proved_takes_all_three_obligations_on_these_specs():
    def design(own, recorded):
        return verdicts.of(PROPOSALS["dwb"], as_listed("") + own, MODELS, recorded).design

    stale = proofs("inconclusive", stale=True)
    assert verdicts.PROVED in strengths(design(proofs("holds"), stale))
    assert verdicts.PROVED in strengths(design(proofs("not-run"), proofs("holds")))
    assert verdicts.PROVED not in strengths(design(proofs("holds")[1:], stale))
    assert design(proofs("violated"), proofs("holds")).tone == "bad"
    empty = given("guard-double-writes-x", "holds", "prove", expected="violated")
    assert design([*proofs("holds"), empty], stale).tone == "bad"


def test_a_users_model_cannot_pass_for_a_recording():
    named_like_ours = given("io-dwb-mine.ndjson", "violated", "own-models", expected="violated")
    assert not verdicts.is_on_build(PROPOSALS["dwb"], named_like_ours)


def test_each_recording_has_the_model_of_its_fault():
    of_models = {model.entry.recording for model in MODELS} - {None}
    assert of_models == {path.name for path in proposals.recordings()}


def test_each_rule_of_the_storage_design_links_to_its_line():
    known = modules.Modules()
    models = [each for each in MODELS if each.entry.name.startswith("rule-dw")]
    configs = job.configs_of(models, tlc.jar())
    for model in models:
        rules = job.rules_of(model, configs)
        assert rules and all(known.find(rule, model.module.stem) for rule in rules), model.entry
    assert all(
        known.find(rule, None)
        for rule in (*aim.AIMS, *replication_rules.MEANINGS, "NoTornPageServed")
    )


def test_each_fault_of_a_patch_has_its_function_its_fix_and_its_lines():
    known = modules.Modules()
    faults = [m for m in MODELS if m.mended and m.entry.expected == "violated"]
    assert len(faults) == 46
    configs = job.configs_of(faults, tlc.jar())
    for model in faults:
        rules = job.rules_of(model, configs)
        assert model.entry.function and model.entry.fix and rules, model.entry.name
        assert all(known.find(name, model.module.stem) for name in (*rules, model.entry.property))
    for lemma in lemmas.load():
        assert all(known.find(n, f"{lemma.family}Proof") for n in (lemma.name, *lemma.threats))


def test_each_model_that_a_finding_can_point_to_has_a_fix():
    fixes = {model.entry.name: model.entry.fix for model in MODELS}
    assert [name for name in causes._MODELS.values() if not fixes[name]] == []


def test_each_proof_has_its_lemmas_and_each_rule_that_they_cite_is_linked():
    known, cited = modules.Modules(), {}
    for proof, design in zip(report_proofs.load(), designs.load(), strict=True):
        assert [lemma.name for lemma in proof.lemmas] == design.lemmas
        for lemma in proof.lemmas:
            pieces = list(report_proofs.linked(lemma.because, lemma.family, known, MODELS))
            assert "".join(words for words, _ in pieces) == lemma.because
            cited |= {words: place for words, place in pieces if words.isdigit()}
    assert all(cited.values()) and cited["4"] == known.find("SlotReusable", "Storage")


def last_state(states):
    return {subject: layers for frame in states for subject, layers in frame.changes.items()}


def test_a_traces_finding_has_its_memory_cache_and_disk():
    names = [
        "io-dwb-wraparound",
        "replication-preflush-primary-power-loss",
        "storage-off-torn-page",
    ]
    found = trace_job.check([paths.TRACES / f"{name}.ndjson" for name in names])
    assert [len(result.frames) for result in found] == [result.steps + 1 for result in found]
    io, replication, storage = (last_state(result.frames) for result in found)
    assert io["block 16 of base/5/1249"] == ("", "LSN 0/931040 (not synced)", "LSN 0/7FEE90")
    assert io["slot 0 of pg_dwbuf-dwbuf_000"][2] == "block 16 of base/5/1249, LSN 0/931040"
    assert replication["primary's WAL"] == ("", "", "to 0/A000B8")
    assert replication["standby has applied"][0] == "to 0/A35550"
    assert storage["page A"] == ("", "TORN", "TORN")


def test_a_broken_rule_has_the_state_before_and_after_its_step():
    trace = file.read(paths.TRACES / "io-dwb-wraparound.ndjson")
    last = trace.steps[-1].state
    breach = Breach("CopyOutlivesWrite", last.old_page, len(trace.steps) - 1)
    before, after = frames.of_breach(trace, breach)
    [(slot, (_, cached, on_disk))] = after.changes.items()
    assert (before.step, after.step) == (0, last.at + 1)
    assert before.changes[slot][2] == on_disk == "block 16 of base/5/1249, LSN 0/931040"
    assert cached.endswith("(not synced)") and "block 16 of" not in cached


def test_wal_is_shown_on_disk_only_up_to_its_first_unsynced_write():
    def wal_after(*synced_files):
        events = [("Init", IoEvent(lsn=1))]
        events += [("WriteWal", IoEvent(at=n, file=n, lsn=n)) for n in (2, 3)]
        events += [("Sync", IoEvent(file=file, last=3)) for file in synced_files]
        steps = [values.Step(action=action, state=state) for action, state in events]
        return last_state(story.frames(values.Trace(IO, IoConstants(True), steps)))["WAL"][1:]

    assert wal_after(3) == ("to 0/3 (not synced)", "to 0/1")
    assert wal_after(2) == ("to 0/3 (not synced)", "to 0/2")
    assert wal_after(3, 2) == ("to 0/3", "to 0/3")


def test_the_command_ends_with_the_reports_path(walproof, tmp_path):
    done = walproof("report")
    assert done.returncode == 3
    assert done.stdout.splitlines()[-1] == f"Report: {tmp_path / 'out' / 'report.html'}"
    assert "Nothing was checked." in (tmp_path / "out" / "report.html").read_text()
