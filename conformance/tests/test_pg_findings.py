"""Narrowing an image, grouping findings by cause, and telling them."""

import re
from dataclasses import replace

import pytest

from walproof import paths, results
from walproof.crash.content import Content
from walproof.crash.disk import Disk, nothing_survives
from walproof.crash.history import ROOT, History, Snapshot, Write
from walproof.models import manifest
from walproof.pg.finding import Finding
from walproof.pg.outcome import account, callers, causes
from walproof.pg.search import narrowing
from walproof.results import BrokenRule, Event

FILES = "abcdefgh"
START = Snapshot(
    [".", *FILES],
    {},
    {(ROOT, name): number for number, name in enumerate(FILES, 1)},
    {number: Content(bytes(4096)) for number in range(1, 9)},
)
WRITES = [Write(1, 1 + n % 8, FILES[n % 8], n // 8 * 512, b"x" * 512) for n in range(64)]


@pytest.mark.parametrize("needed", [[], [37], [3, 59], [10, 11]])
def test_an_image_is_narrowed_to_the_losses_that_its_damage_takes(needed):
    def judge(image):
        steps = (WRITES[number] for number in needed)
        if all(image.files[step.path].read(step.offset, 1) != b"x" for step in steps):
            return Finding("RecoveredIsPrefix", str([loss.step for loss in image.losses]))
        return None

    disk = Disk(history := History(START, WRITES, []))
    disk.advance(len(WRITES))
    shown, is_fewest = narrowing.fewest(history, disk.crash(nothing_survives), judge)
    assert (shown.cause, is_fewest) == (str(needed), True)


def test_narrowing_that_runs_out_of_trials_says_so():
    disk = Disk(history := History(START, WRITES, []))
    disk.advance(len(WRITES))
    assert narrowing.fewest(history, disk.crash(nothing_survives), lambda _: None) == (None, False)


def rule(name, **more):
    return Finding(name, f"I/O rule {name}", rule=BrokenRule(name, 1), **more)


def test_a_rule_goes_with_its_damage_and_silent_loss_comes_first():
    copy, slot = rule("CopyIsValid"), rule("CopyOutlivesWrite")
    tear = rule("TearIsRepairable", due_to=copy.id())
    torn = Finding("NoTornPageServed", "invalid page", due_to=copy.id())
    lost = Finding("AckedCommitsSurvive", "a row is back", due_to=slot.id())
    other, only_broken = replace(torn, due_to=None), rule("WalBeforeControl")
    groups = causes.grouped([only_broken, copy, tear, torn, other, slot, lost])
    assert list(groups.values()) == [[lost, slot], [torn, copy, tear], [other], [only_broken]]
    assert causes.model([lost, slot]) == "rule-dw6-refuse-old-copy"


def test_the_same_wrong_redo_is_one_cause_in_any_relation():
    said = "the {} differs from a replay of {}: in the {} (base/5/1), block 1 differs"
    found = [
        Finding("RecoveredIsPrefix", said.format(*each))
        for each in [
            ("live server", "all its WAL", "brin index a"),
            ("promoted standby", "the primary's WAL", "brin index other.b"),
            ("live server", "all its WAL", "gin index a"),
        ]
    ]
    assert list(causes.grouped(found).values()) == [found[:2], found[2:]]


def test_a_rule_that_does_damage_in_one_scenario_is_no_second_finding_in_another():
    def listed(id, harm, scenario):
        given = {"property": id.partition("-")[0], "summary": "", "saved": scenario}
        return results.Finding(id=id, harm=harm, scenarios=(scenario,), **given)

    found = [listed(id, "broken rule", "a") for id in ("R-1", "Q-2", "R-3")]
    merged = results.distinct([*found, listed("R-1-error", "error", "b")])
    assert [(f.id, f.scenarios) for f in merged] == [("R-1-error", ("b", "a")), ("Q-2", ("a",))]


def test_every_model_that_a_finding_can_name_is_a_counterexample():
    violated = {m.entry.name for m in manifest.load(paths.MODELS) if m.entry.expected == "violated"}
    assert set(causes._MODELS.values()) <= violated


@pytest.mark.parametrize(
    ("title", "role"),
    [
        ("postgres: checkpointer ", "checkpointer"),
        ("postgres: main: startup recovering 000000010000000000000008", "startup"),
        ("postgres: walproof postgres [local] INSERT", "backend"),
        ("postgres: walsender walproof [local] streaming 0/1", "walsender"),
        ("/usr/lib/postgresql/15/bin/postgres", "postmaster"),
        ("/opt/pg/bin/pg_rewind", "pg_rewind"),
        ("", None),
    ],
)
def test_a_process_goes_by_its_title(title, role):
    assert callers.role(f"{title}\n1234") == role


def test_an_account_fits_a_mail_and_names_no_folder():
    finding = Finding(
        "RecoverySucceeds",
        f'could not load "/home/me/pg/lib/x.so" at 0/1A2B3C in base/5/1259 {"y" * 200}',
        timeline=(Event(7, "checkpointer", "writes " * 30, "not synced"),),
        workload=f"-- {'comment ' * 20}\n\\copy t from '/home/me/rows.csv'\nSELECT 4 /2;\n",
    )
    command = "walproof pg --bin '/home/me/my pg' --sql /home/me/w.sql " + "-c a=b " * 20
    settings = {"Settings:": {"shared_preload_libraries": "/home/me/pg/lib/x.so"}}
    text = account.text(["heading"], "18.6", settings, [finding], {}, {"Run:": command})
    assert max(map(len, text.splitlines())) <= 72 and "/home" not in text and "me/" not in text
    for kept in ('"x.so" at 0/1A2B3C in base/5/1259', "--bin BIN_DIR --sql w.sql", "SELECT 4 /2;"):
        assert kept in text
    assert all(line.startswith("--") for line in re.findall(".*comment.*", text))
