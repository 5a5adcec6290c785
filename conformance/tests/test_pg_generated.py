"""Generating and shrinking programs, with a made-up fault in place of a server."""

import itertools

import pytest

from walproof.errors import NoVerdict
from walproof.pg.finding import Examination, Finding
from walproof.pg.scenarios.storage_generated import EXAMPLES, PROGRAMS
from walproof.pg.search.shrinking import Programs
from walproof.pg.workloads import generation
from walproof.pg.workloads.generation import Generator
from walproof.pg.workloads.programs import runnable, verb


def examined(violated=None, cause="made up", doubts=()):
    findings = [Finding(violated, cause)] if violated else []
    return Examination(findings=findings, doubts=list(doubts), crash_images=1)


def generator(scratch, seed="0"):
    return Generator(PROGRAMS, EXAMPLES, seed, scratch)


@pytest.fixture
def explore(tmp_path):
    def examine(run):
        Programs(generator(tmp_path), run, None, "").examine(found := Examination())
        return found

    return examine


def in_turn(*outcomes):
    """Runs end so, whatever their program. The last outcome repeats."""
    turns = itertools.chain(outcomes, itertools.repeat(outcomes[-1]))

    def run(_program):
        if isinstance(outcome := next(turns), Exception):
            raise outcome
        return outcome

    return run


def test_the_seed_fixes_the_programs(tmp_path):
    first, again, other = (generator(tmp_path, seed).programs() for seed in "001")
    assert first == again != other
    assert len(set(first)) == EXAMPLES


def test_a_table_is_loaded_before_it_is_needed():
    verbs = [verb("load", "a", 1), verb("shrink", "a", 100), verb("drop", "a"), verb("drop", "a")]
    assert " ".join(map(str, runnable("1MB", verbs).verbs)) == (
        "load('a', 1) load('a', 600) shrink('a', 100) drop('a') load('a', 600) drop('a')"
    )


def test_shrinking_keeps_to_the_property_and_reports_only_the_smallest_run(explore):
    def run(program):
        transacts = any(each.name == "transact" for each in program.verbs)
        return examined("First" if transacts else "Other", " ".join(map(str, program.verbs)))

    found, smallest = explore(run), "transact(2, clients=1, rows=1)"
    assert found.findings == [Finding("First", smallest)]
    [listing] = found.notes
    assert listing.splitlines()[2:] == [f"  {smallest}"]


@pytest.mark.deep
def test_a_violation_stands_though_no_later_run_repeats_it(explore):
    later = [NoVerdict("a hang"), OSError("a full disk"), examined()]
    found = explore(in_turn(examined(), examined("Once"), *later))
    assert ([each.property for each in found.new()], found.doubts) == (["Once"], [])
    assert "did not shrink" in found.notes[0]


@pytest.mark.parametrize(("limit", "value"), [("MOST_RUNS", 3), ("MOST_SECONDS", 0)])
@pytest.mark.deep
def test_shrinking_is_bounded(explore, monkeypatch, limit, value):
    monkeypatch.setattr(generation, limit, value)
    found = explore(in_turn(examined("Once"), examined()))
    assert f"in {value} run(s), when a limit was reached" in found.notes[0]


def test_programs_hold_only_if_each_does(explore):
    found = explore(in_turn(examined()))
    assert (found.crash_images, found.findings, found.doubts) == (EXAMPLES, [], [])
    for second in (examined(doubts=["a hang"]), NoVerdict("a hang")):
        found = explore(in_turn(examined(), second, examined()))
        assert found.doubts == ["a hang"]
        assert found.notes[0].startswith("The program:")
