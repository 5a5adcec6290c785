"""`check --widen` finds what small bounds hide, and never says more than it searched."""

import pytest

from walproof import paths
from walproof.errors import BadInput
from walproof.models import job, manifest, widen
from walproof.report import formats
from walproof.results import Result, exit_code
from walproof.tools.tlc_config import Config

# A slot is reused before its page is synced, which takes two changes to show.
MANIFEST = """version = 1
module = "StorageVariants"

[[model]]
name = "mine"
purpose = "A slot is free once its page is written."
expected = "holds"
like = "storage-off"
invariants = ["NoTornPageServed", "AckedCommitsSurvive"]
properties = []
constants = { Modes = ["double_writes"], MaxChanges = 1, MaxCheckpoints = 0 }
overrides = { SlotReusable = "ReusableOnceWritten" }
"""


def test_an_unsafe_variant_that_holds_with_one_change_is_refuted(walproof, tmp_path):
    (tmp_path / "manifest.toml").write_text(MANIFEST)
    done = walproof("check", "--models", ".", "--widen", "10m", results=True)
    [result] = done.results
    assert (done.returncode, result["property"]) == (1, "NoTornPageServed")
    assert result["cause"] == "It holds at its own bounds, and fails with MaxChanges = 2."
    assert "MaxChanges = 2" in result["bounds"] and result["repeat"].endswith("--widen 10m")
    assert any("overwrites the copy" in event.get("note", "") for event in result["timeline"])


@pytest.mark.deep
@pytest.mark.parametrize(
    ("given", "status", "said"),
    [
        ("MaxN\n= 1 (* MaxN = 7 *)", 1, "fails with MaxN = 3"),
        ("MaxN = (* one *) 1", 3, "no verdict: its config must give MaxN as plain"),
    ],
)
def test_a_users_own_config_is_widened_or_the_cause_is_named(
    walproof, tmp_path, given, status, said
):
    (tmp_path / "Up.tla").write_text(
        "---- MODULE Up ----\nEXTENDS Naturals\nCONSTANT MaxN\nVARIABLE n\n"
        "Init == n = 0\nNext == n' = (n + 1) % (MaxN + 1)\nLow == n < 3\n====\n"
    )
    (tmp_path / "m.cfg").write_text(f"INIT Init NEXT Next INVARIANT Low CONSTANT {given}")
    entry = '[[model]]\nname = "m"\npurpose = "A test."\nexpected = "holds"\n'
    (tmp_path / "manifest.toml").write_text(f'version = 1\nmodule = "Up"\n{entry}')
    done = walproof("check", "--models", ".", "--widen", "5m")
    assert done.returncode == status and said in done.stdout


@pytest.mark.deep
def test_a_search_that_tlc_does_not_finish_is_no_verdict(walproof, tmp_path):
    (tmp_path / "Up.tla").write_text(
        "---- MODULE Up ----\nEXTENDS Naturals\nCONSTANT MaxN\nVARIABLE n\n"
        "Init == n = 0\nNext == n' = IF MaxN > 1 THEN n + 1 ELSE n\nNatural == n >= 0\n====\n"
    )
    (tmp_path / "manifest.toml").write_text(
        'version = 1\nmodule = "Up"\n[[model]]\nname = "m"\npurpose = ""\nexpected = "holds"\n'
        'init = "Init"\nnext = "Next"\ninvariants = ["Natural"]\nconstants.MaxN = 1\n'
    )
    done = walproof("check", "--models", ".", "--widen", "15s")
    assert done.returncode == 3 and "HOLDS" not in done.stdout
    assert "with MaxN = 2: no verdict: TLC ran out of time" in done.stdout


@pytest.mark.parametrize(
    ("limit", "status", "said"),
    [("", 3, "TLC meets an error with MaxN = 2"), ("ASSUME MaxN < 2", 0, "Assumption")],
)
def test_an_error_at_wider_bounds_is_no_verdict(walproof, tmp_path, limit, status, said):
    (tmp_path / "Up.tla").write_text(
        f"---- MODULE Up ----\nEXTENDS Naturals, TLC\nCONSTANTS MaxN, MaxOther\n{limit}\n"
        "VARIABLE n\nInit == n = 0\nNatural == n >= 0\n"
        'Next == Assert(n < 2, "high") /\\ n\' = (n + 1) % (MaxN + 1)\n====\n'
    )
    (tmp_path / "manifest.toml").write_text(
        'version = 1\nmodule = "Up"\n[[model]]\nname = "m"\npurpose = ""\nexpected = "holds"\n'
        'init = "Init"\nnext = "Next"\ninvariants = ["Natural"]\n'
        "constants = { MaxN = 1, MaxOther = 1 }\n"
    )
    done = walproof("check", "--models", ".", "--widen", "5m")
    assert done.returncode == status and said in done.stdout


def config_of(values, modules=()):
    return Config("", [], values, {}, [], [], [], list(modules), {}, {}, {}, [], None, True)


def searched(values, states_of):
    """`states_of` stands for TLC. None is a search that runs out of time."""

    def check(raised, _seconds):
        now = values | raised
        states = states_of(*map(int, now.values()))
        outcome, cause = ("holds", None) if states else ("inconclusive", "out of time")
        return Result(
            name="m",
            outcome=outcome,
            seconds=0,
            distinct_states=states,
            bounds=str(now),
            cause=cause,
        )

    return widen.widened(check({}, 1), config_of(values), check, 1000)


def test_the_bounds_that_hold_are_those_of_a_search_that_ended():
    def states_of(a, b):
        return None if a * b * b > 16 else a * b * b

    result = searched({"MaxA": "1", "MaxB": "1"}, states_of)
    assert (result.outcome, result.bounds) == ("holds", str({"MaxA": "4", "MaxB": "2"}))
    assert list(map(formats.widening, result.widened)) == [
        "with MaxA = 2: holds, 2 states",
        "with MaxB = 2: holds, 4 states",
        "with MaxA = 2, MaxB = 2: holds, 8 states",
        "with MaxA = 3, MaxB = 2: holds, 12 states",
        "with MaxA = 3, MaxB = 3: no verdict: out of time",
        "with MaxA = 4, MaxB = 2: holds, 16 states",
        "with MaxA = 5, MaxB = 2: no verdict: out of time",
    ]


@pytest.mark.parametrize(
    ("name", "cause"), [("MaxA", "no wider ones gave a verdict"), ("Maximal", "no number named")]
)
def test_with_no_wider_search_there_is_no_verdict(name, cause):
    result = searched({name: "1"}, lambda a: 5 if a == 1 else None)
    assert exit_code([result]) == 3 and cause in result.cause


def test_it_ends_once_wider_bounds_add_no_state():
    result = searched({"MaxA": "1"}, lambda a: min(a, 3))
    assert [each.raised for each in result.widened] == ["MaxA = 2", "MaxA = 3", "MaxA = 4"]


def test_pages_rise_with_their_relation_and_each_listed_bound_is_a_constant():
    values = {"PageCount": "1", "BlocksPerRelation": "1", "InitialPages": "{1}"}
    assert widen.bounds_of(config_of(values, ["StorageValues"])) == [tuple(values)]
    text = "PageCount = 1 InitialPages={ 1 } NoPageCount = 1"
    raised = widen.with_values(text, {"PageCount": "2", "InitialPages": "{1, 2}"})
    assert raised == "PageCount = 2 InitialPages = {1, 2} NoPageCount = 1"
    constants = {name for m in manifest.load(paths.MODELS) for name in m.settings.constants}
    listed = widen.listed().values()
    assert {name for bounds in listed for bound in bounds for name in bound} <= constants


def test_a_duration_without_its_unit_is_bad_input():
    with pytest.raises(BadInput, match="--widen takes a time such as"):
        job.run(paths.MODELS, ["disk-sectors"], widen_for="10")
