"""Generating and shrinking programs, with a made-up fault in place of a server."""

import itertools
import threading
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

from walproof.errors import NoVerdict
from walproof.pg import generated, generation, saved
from walproof.pg.generation import Generator
from walproof.pg.programs import runnable, verb
from walproof.pg.scenarios.storage_generated import EXAMPLES, PROGRAMS
from walproof.results import Result


@dataclass
class Examined:
    violated: str | None = None
    otherwise: str = "holds"

    def result(self, setup):
        if not self.violated:
            return Result(name="made-up", outcome=self.otherwise, seconds=0, crash_images=1)
        folder = str(saved.new_folder(setup.out, "made-up"))
        return Result(
            name="made-up", outcome="violated", seconds=0, property=self.violated, saved=folder
        )


def generator(scratch, seed="0"):
    return Generator(PROGRAMS, EXAMPLES, seed, scratch)


@pytest.fixture
def explore(tmp_path):
    box = SimpleNamespace(cancelled=threading.Event())
    setup = SimpleNamespace(out=tmp_path, box=box, settings={})
    return lambda run: generated.test_programs(setup, generator(tmp_path / "scratch"), run, "")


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


def test_shrinking_keeps_to_the_property_and_saves_once(explore, tmp_path):
    def run(program):
        transacts = any(each.name == "transact" for each in program.verbs)
        return Examined("First" if transacts else "Other")

    result = explore(run)
    assert result.property == "First"
    assert result.cause.splitlines()[2:] == ["  transact(2, clients=1, rows=1)"]
    assert list((tmp_path / "failures").iterdir()) == [Path(result.saved)]
    assert result.cause in Path(result.saved, "account.txt").read_text()


def test_a_violation_stands_though_no_later_run_repeats_it(explore):
    later = [NoVerdict("a hang"), OSError("a full disk"), Examined()]
    result = explore(in_turn(Examined(), Examined("Once"), *later))
    assert (result.outcome, result.property) == ("violated", "Once")
    assert "did not shrink" in result.cause


@pytest.mark.parametrize(("limit", "value"), [("MOST_RUNS", 3), ("MOST_SECONDS", 0)])
def test_shrinking_is_bounded(explore, monkeypatch, limit, value):
    monkeypatch.setattr(generation, limit, value)
    result = explore(in_turn(Examined("Once"), Examined()))
    assert f"in {value} run(s), when a limit was reached" in result.cause


def test_programs_hold_only_if_each_does(explore):
    assert explore(in_turn(Examined())).crash_images == EXAMPLES
    doubtful = explore(in_turn(Examined(), Examined(otherwise="inconclusive"), Examined()))
    assert doubtful.outcome == "inconclusive"
    with pytest.raises(NoVerdict, match="a hang\nThe program:"):
        explore(in_turn(Examined(), NoVerdict("a hang"), Examined()))
