"""The report's page, in a browser, offline and from a file."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from walproof import paths
from walproof.models import job
from walproof.report import current, html, mail, store
from walproof.results import Coverage, Event, Figure, Finding, Frame, Output, Result, Row, Table
from walproof.runs import Run, Source
from walproof.traces import job as trace_job

HOSTILE = '</textarea></script><img src=x onerror="document.title=1"> & $x$ {{ 7 * 7 }} 100%'
WIDE = "check-preflush-restore-applies-leak"


def keep(out, run, *parts):
    store.keep(out, run.job, lambda: run, lambda: Output(*parts))


def scenario(name, outcome="holds", **more):
    return Result(name=name, outcome=outcome, seconds=1, crash_images=10, **more)


def keep_builds(out):
    """From the oldest: a stale run, one without a verdict, one that holds, and two shards."""
    lost = Finding(
        id="a 1",
        property="P",
        summary="A row is lost.",
        scenarios=("s",),
        saved="f/1",
        harm="silent loss",
        model="rule-dw4-slot-reuse",
        functions=("mdwrite (md.c:1)", "FlushBuffer (bufmgr.c:2)"),
        cause="Row 7 is gone.\nI/O rule R: it is broken",
        timeline=(Event(812, "checkpointer", "writes block 3"), Event(900, "power", "fails")),
        frames=(
            Frame("", {"block 3": ("", "old", "old"), "transaction": ("acknowledged", "", "")}, 0),
            Frame("", {"block 3": ("", "new", "old")}, step=812),
            Frame("", {"block 3": ("", "", "TORN")}, step=900),
        ),
    )
    told = scenario("s", "violated", property="P", saved="f/1")
    (program := out / "postgres").write_text("patched")
    keep(out, Run(job="pg", build="/stale", sources=(Source.of(program),)), [told], [lost])
    program.write_text("mended")
    undecided = scenario("u", "inconclusive", cause="no page was evicted")
    keep(out, Run(job="pg", build="/undecided"), [scenario("s"), undecided], [])
    keep(out, Run(job="pg", build="/control"), [scenario("s")], [])
    known = Finding(id="k", property="Q", summary="Old.", scenarios=("t",), saved="f/2", known="b")
    shared = scenario("t", "violated", property="Q", saved="f/2", expected="violated", known="b")
    for shard, *parts in [
        ("1/2", [shared], [known], Coverage(("Heap/INSERT",), ("Gin/SPLIT", "Heap/LOCK"))),
        ("2/2", [told], [lost], Coverage(("Heap/LOCK",), ("Gin/SPLIT", "Heap/INSERT"))),
    ]:
        given = {"settings": {"x": HOSTILE}, "options": {"base": "/base", "shard": shard}}
        keep(out, Run(job="pg", build="/patched", version="19beta1", seed=42, **given), *parts)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    names = ["dwb-wraparound", "rule-dw4-slot-reuse", WIDE[6:]]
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
    surprising = scenario("dwb-mended-hints", surprise="never taken: SetHint")
    jobs = {
        "check": [*job.run(paths.MODELS, names), surprising],
        "recordings": recorded,
        "trace": [hostile],
        "bench": [bench],
    }
    out = tmp_path_factory.mktemp("out")
    for name, results in jobs.items():
        keep(out, Run(job=name), results)
    keep_builds(out)
    return current.runs(out)


@pytest.fixture(scope="module")
def address(runs, tmp_path_factory):
    return html.write(tmp_path_factory.mktemp("page"), runs).as_uri()


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser, address):
    """Offline. It must ask for nothing but itself, and raise no error."""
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
    assert copied == mail.text(runs[0].results[0]) and max(map(len, copied.splitlines())) <= 72
    assert all(words in copied for words in ("power: fails", "walproof check dwb-wraparound"))

    finding.get_by_role("link", name="BeforeReuse").click()
    expect(page.locator("li:target")).to_contain_text("BeforeReuse(s) ==")
    expect(page.locator("li:target")).to_be_in_viewport()


def test_a_recording_names_its_fault_and_a_command_that_works_anywhere(page, walproof):
    finding = page.locator('[id="recordings-io-dwb-wraparound.ndjson"]')
    finding.locator("summary").click()
    expect(finding.locator("[data-actor=result]")).to_contain_text("the last good copy goes")
    expect(finding.locator(".state")).to_be_visible()
    expect(finding.get_by_role("link", name="CopyOutlivesWrite")).to_have_count(1)
    text = finding.locator("textarea").input_value()
    assert max(map(len, text.splitlines())) <= 72
    for words in (
        "shows dwb-wraparound: The ring",
        "Function: DWBufWritePage",
        "fix: Before a slot",
    ):
        assert words in " ".join(text.split())
    done = walproof(*text.partition("To repeat it:")[2].split()[1:], results=True)
    assert done.results[0]["property"] == "CopyOutlivesWrite"


def test_text_stays_text_and_a_narrow_page_does_not_scroll_sideways(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.evaluate("document.querySelectorAll('details:not(.module)').forEach(d => d.open = true)")
    hostile = page.locator("#group-unexpected .finding").last
    expect(hostile.locator(".state td").first).to_have_text(HOSTILE)
    expect(hostile.locator("dd.verbatim")).to_have_text(HOSTILE)
    assert "</textarea></script>" in hostile.locator("textarea").input_value()
    assert page.title() == "walproof report"
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    too_wide = "[...document.querySelectorAll('.stack')].filter(t => t.scrollWidth > 390).length"
    assert page.evaluate(too_wide) == 0
    lines = """cell => {
        const words = new Range();
        words.selectNodeContents(cell);
        return words.getClientRects().length;
    }"""
    assert page.get_by_role("cell", name="acknowledged", exact=True).first.evaluate(lines) == 1
    dead = "[...document.links].filter(a => !document.getElementById(a.hash.slice(1))).length"
    assert page.evaluate(dead) == 0


def test_the_page_opens_with_the_users_latest_build(page):
    own = page.locator(".own").first
    expect(own.locator("h3")).to_be_in_viewport()
    expect(own.locator("h3")).to_have_text("1 finding in 1 of 2 scenarios /patched")
    for words in (
        "PostgreSQL 19beta1",
        HOSTILE,
        "Seed42",
        " UTC",
        "1/2, 2/2",
        "1 of 2 findings set",
    ):
        expect(own).to_contain_text(words)
    expect(own.locator(".exercised summary")).to_contain_text("20 crash images, 2 of 3 kinds")
    expect(own.locator(".not-exercised")).to_contain_text("Never replayedGin: SPLIT")
    expect(own.locator("> .finding summary")).to_have_text(
        "P (silent loss) A row is lost. I/O rule R: it is broken; in s"
    )
    expect(page.locator(".own .verdict").nth(1)).to_have_class("verdict good")
    expect(page.locator(".own .verdict.none")).to_have_text(
        ["No verdict on u", "No verdict: the run is stale"]
    )
    expect(page.locator(".own").nth(2).get_by_text("no page was evicted")).to_be_visible()
    expect(page.locator(".own").last.locator(".finding summary")).to_contain_text(", stale)")


def test_a_builds_finding_has_its_state_and_its_conclusion(page):
    finding = page.locator(".own").first.locator("> .finding")
    finding.locator("summary").click()
    finding.get_by_role("link", name="812").click()
    expect(finding.locator(".state mark")).to_have_text(["new"])
    page.keyboard.press("ArrowRight")
    expect(finding.locator(".state mark")).to_have_text(["—", "TORN"])
    expect(finding.locator("[data-actor=result]")).to_have_text("P is violated: Row 7 is gone.")
    text = " ".join(finding.locator("textarea").input_value().split())
    for words in ("A row is lost", "mdwrite (md.c:1), from FlushBuffer", "fix: Reuse a slot only"):
        assert words in text
    finding.get_by_role("link", name="rule-dw4-slot-reuse").click()
    expect(page.locator("#check-rule-dw4-slot-reuse .controls")).to_be_in_viewport()


@pytest.mark.deep
def test_a_steps_address_opens_it_in_a_new_page(page):
    finding = page.locator("#check-rule-dw4-slot-reuse")
    page.locator("#group-rules > summary").click()
    finding.locator("summary").click()
    for _ in range(9):
        page.keyboard.press("ArrowRight")
    address, state = page.url, finding.locator(".state").inner_text()
    step = finding.locator(".now").get_attribute("data-step")
    assert address.endswith(f"#check-rule-dw4-slot-reuse/{step}")
    page.goto("about:blank")
    page.goto(address)
    expect(finding.locator(".now")).to_be_in_viewport(ratio=0.9)
    expect(finding.locator("output")).to_have_text(f"After step {step}")
    assert finding.locator(".state").inner_text() == state
    finding.get_by_role("link", name="Link to this finding").click()
    expect(finding.locator("output")).to_have_text("At the start")


def test_back_returns_to_the_same_place_and_the_keys_go_on_working(page):
    page.get_by_role("link", name="Mutants").click()
    finding = page.locator("#check-dwb-wraparound")
    finding.locator("summary").click()
    link = finding.get_by_role("link", name="BeforeReuse")
    link.scroll_into_view_if_needed()
    top = link.bounding_box()["y"]
    link.click()
    expect(page.locator("li:target")).to_be_in_viewport()
    page.go_back()
    expect(link).to_be_focused()
    assert link.bounding_box()["y"] == pytest.approx(top, abs=1)

    rows = finding.locator(".lanes tbody tr")
    page.keyboard.press("ArrowRight")
    expect(rows.first).to_have_class("now")
    finding.get_by_role("button", name="Back").click()
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowRight")
    expect(rows.first).to_have_class("now")
    rows.nth(rows.count() - 2).locator(".event").click(position={"x": 5, "y": 5})
    finding.get_by_role("button", name="Next").click()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowLeft")
    expect(rows.nth(rows.count() - 2)).to_have_class("now")


@pytest.mark.deep
@pytest.mark.parametrize("width", [1280, 390])
def test_the_current_step_is_always_in_view(page, width):
    page.set_viewport_size({"width": width, "height": 720})
    page.locator(f"#{WIDE} summary").click()
    for _ in range(page.locator(f"#{WIDE} .event").count()):
        page.keyboard.press("ArrowRight")
        expect(page.locator(f"#{WIDE} .now .event")).to_be_in_viewport(ratio=0.95)
    expect(page.locator(f"#{WIDE} .now .event")).to_have_attribute("data-actor", "result")


@pytest.mark.deep
def test_a_verdict_leads_to_its_bounds_and_to_what_was_not_run(page):
    posted = page.locator("#verdict-dwb td").first
    posted.get_by_role("link", name="checked at these bounds").click()
    expect(page.locator("#bounds-dwb-1").get_by_text("SlotCount = 1")).to_be_in_viewport()
    page.go_back()
    posted.get_by_role("link", name="more not shown").click()
    expect(page.locator("#bounds-dwb-1").get_by_text("dwb-hint-tear")).to_be_in_viewport()
    expect(page.locator("#verdict-dwb td").nth(1)).to_contain_text("Fails a check")
    expect(page.locator("#check-dwb-mended-hints")).to_contain_text("never taken: SetHint")


@pytest.mark.deep
def test_a_lemma_leads_to_the_rule_that_it_cites(page):
    proof = page.locator("#proof-double-writes")
    proof.locator("summary").click()
    expect(proof).not_to_contain_text("FirstRecordHasImage")
    proof.get_by_role("link", name="4", exact=True).click()
    expect(page.locator("li:target")).to_contain_text("SlotReusable(s) ==")
