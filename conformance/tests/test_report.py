"""The report: its verdicts follow the results, and its page works in a browser."""

import shlex
import shutil
import subprocess

import msgspec
import pytest
from playwright.sync_api import expect, sync_playwright

from walproof import paths, proposals
from walproof.models import job, manifest
from walproof.pg.checkers import replication_rules
from walproof.pg.search import aim
from walproof.report import current, html, lemmas, mail, modules, store, verdicts
from walproof.results import Event, Figure, Frame, Output, Result, Row, Table
from walproof.runs import Run
from walproof.tools import tlc
from walproof.traces import job as trace_job
from walproof.traces import story, values
from walproof.traces.io import IO, IoConstants, IoEvent

PROPOSALS = {proposal.name: proposal for proposal in proposals.load()}
MODELS = manifest.load(paths.MODELS)
HOSTILE = '</textarea></script><img src=x onerror="document.title=1"> & $x$ {{ 7 * 7 }}'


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
    names = [f"proof-double-writes-{part}" for part in ("init", "step", "safety")]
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
    faults = [m for m in MODELS if m.mended_config and m.entry.expected == "violated"]
    assert len(faults) == 41
    configs = job.configs_of(faults, tlc.jar())
    for model in faults:
        rules = job.rules_of(model, configs)
        assert model.entry.function and model.entry.fix and rules, model.entry.name
        assert all(known.find(name, model.module.stem) for name in (*rules, model.entry.property))
    for lemma in lemmas.load():
        assert all(known.find(n, f"{lemma.family}Proof") for n in (lemma.name, *lemma.threats))


def last_state(frames):
    return {subject: layers for frame in frames for subject, layers in frame.changes.items()}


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


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    names = ["dwb-wraparound", "preflush-busy-loop", "rule-dw4-slot-reuse", "disk-sectors"]
    recorded = trace_job.check_recordings([paths.TRACES / "io-dwb-wraparound.ndjson"])
    texts = ("property", "purpose", "cause", "function", "fix", "saved", "repeat", "bounds")
    hostile = Result(
        name=HOSTILE,
        outcome="violated",
        seconds=1,
        timeline=(Event(1, HOSTILE, HOSTILE, HOSTILE),),
        frames=(Frame(HOSTILE, {HOSTILE: (HOSTILE, "", "")}),) * 2,
        module="Disk",
        actions={"AnActionWithANameTooLongForANarrowPage" * 2: 1},
        **dict.fromkeys(texts, HOSTILE),
    )
    table = Table(HOSTILE, HOSTILE, (Row(HOSTILE, 1, {HOSTILE: Figure(2, 1, 3)}),), (HOSTILE,))
    bench = Result(name="b", outcome="holds", seconds=1, ratio=2, target=1, tables=(table,))
    jobs = {
        "check": job.run(paths.MODELS, names),
        "recordings": recorded,
        "trace": [hostile],
        "bench": [bench],
    }
    out = tmp_path_factory.mktemp("out")
    for name, results in jobs.items():
        keep(out, name, results)
    return current.runs(out)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser, runs, tmp_path):
    """Offline. It must ask for nothing but itself, and raise no error."""
    address = html.write(tmp_path, runs).as_uri()
    context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
    opened, trouble = context.new_page(), []
    opened.on("pageerror", lambda error: trouble.append(error))
    opened.on("console", lambda message: trouble.append(message.text))
    opened.on("request", lambda r: r.url.startswith((address, "data:")) or trouble.append(r.url))
    opened.goto(address)
    yield opened
    context.close()
    assert not trouble


def test_a_finding_steps_through_its_states_and_leads_to_the_spec(page, runs):
    expect(page.locator("#verdict-dwb")).to_contain_text("reproduced on a real build: 1 stored")
    finding = page.locator("#check-dwb-wraparound")
    finding.locator("summary").click()
    expect(finding).to_contain_text("DWBufWritePage")
    expect(finding.locator("output")).to_have_text("At the start")
    expect(finding.locator("mark")).to_have_count(0)
    finding.get_by_role("button", name="Next").click()
    expect(finding.locator(".state td:nth-child(2) mark", has_text="dirty")).to_have_count(1)
    finding.locator(".event[data-actor=power]").click(position={"x": 5, "y": 5})
    expect(finding.locator(".state td:nth-child(4) mark", has_text="TORN")).to_have_count(1)
    page.keyboard.press("ArrowLeft")
    expect(finding.locator(".state")).not_to_contain_text("TORN")

    finding.get_by_role("button", name="Copy").click()
    expect(finding.locator(".copy")).to_have_text("Copied")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == mail.text(runs[0].results[1]) and max(map(len, copied.splitlines())) <= 72
    assert all(words in copied for words in ("power: fails", "walproof check dwb-wraparound"))

    finding.get_by_role("link", name="BeforeReuse").click()
    expect(page.locator("li:target")).to_contain_text("BeforeReuse(s) ==")
    expect(page.locator("li:target")).to_be_in_viewport()


def test_a_recording_names_its_fault_and_a_command_that_works_anywhere(page, walproof):
    finding = page.locator('[id="recordings-io-dwb-wraparound.ndjson"]')
    finding.locator("summary").click()
    expect(finding).to_contain_text("dwb-wraparound, in DWBufWritePage")
    expect(finding.get_by_role("link", name="CopyOutlivesWrite")).to_have_count(1)
    text = finding.locator("textarea").input_value()
    assert max(map(len, text.splitlines())) <= 72
    done = walproof(*text.partition("To repeat it:")[2].split()[1:], results=True)
    assert done.results[0]["property"] == "CopyOutlivesWrite"


def test_text_stays_text_and_a_narrow_page_does_not_scroll_sideways(page):
    page.set_viewport_size({"width": 380, "height": 800})
    page.evaluate("document.querySelectorAll('details:not(.module)').forEach(d => d.open = true)")
    hostile = page.locator("#group-unexpected .finding")
    expect(hostile.locator(".state td").first).to_have_text(HOSTILE)
    expect(hostile.locator("dd.verbatim")).to_have_text(HOSTILE)
    assert "</textarea></script>" in hostile.locator("textarea").input_value()
    assert page.title() == "walproof report"
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    dead = "[...document.links].filter(a => !document.getElementById(a.hash.slice(1))).length"
    assert page.evaluate(dead) == 0


def test_the_command_ends_with_the_reports_path(walproof, tmp_path):
    done = walproof("report")
    assert done.returncode == 3
    assert done.stdout.splitlines()[-1] == f"Report: {tmp_path / 'out' / 'report.html'}"
    assert "Nothing was checked." in (tmp_path / "out" / "report.html").read_text()
