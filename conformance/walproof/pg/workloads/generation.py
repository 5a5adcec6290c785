"""Has Hypothesis draw programs from a seed, and shrink one of them."""

import contextlib
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from random import Random

import hypothesis
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import NoSuchExample, Unsatisfiable
from hypothesis.strategies import SearchStrategy

from walproof.pg.workloads.programs import Program

# Shrinking starts no run after this many, or after this time.
MOST_RUNS = 40
MOST_SECONDS = 60.0

_FEWEST_VERBS = 5
# To draw a program takes a thousandth of the time that it runs.
_DRAWN_FOR_EACH = 12


@dataclass(frozen=True)
class Generator:
    strategy: SearchStrategy[Program]
    count: int
    seed: str
    # For Hypothesis's caches.
    scratch: Path

    def programs(self, tried: Iterable[str] = ()) -> list[Program]:
        """Of many, those with the most features for their length that are not yet `tried`."""
        drawn, chosen, seen = list[Program](), list[Program](), set(tried)

        def note(program: Program) -> bool:
            _assume_worth_a_run(program)
            drawn.append(program)
            return False

        self._find(note)
        while drawn and len(chosen) < self.count:
            best = max(drawn, key=lambda program: _worth(program, seen))
            drawn.remove(best)
            chosen.append(best)
            seen |= best.features()
        return chosen

    def shrink(self, failing: Program, also_fails: Callable[[Program], bool]) -> bool:
        """Offers ever smaller programs, starting from one of `programs`. False if it was cut short.

        The last that `also_fails` is the smallest. No program is offered twice, so Hypothesis never
        learns that a real run may end otherwise the next time.
        """
        answers, earlier = dict[Program, bool](), set[Program]()
        smallest, runs, finished = failing, 0, True
        deadline = time.monotonic() + MOST_SECONDS

        def fails(program: Program) -> bool:
            nonlocal smallest, runs, finished
            if program == failing:
                answers[program] = True
            if not answers or program in earlier:
                # Hypothesis shrinks only what it has drawn, so it draws the same programs again.
                earlier.add(program)
                _assume_worth_a_run(program)
                return False
            if program not in answers:
                answers[program] = False
                if program.verbs and program.size() < smallest.size():
                    finished = runs < MOST_RUNS and time.monotonic() < deadline
                    runs += 1
                    if finished and also_fails(program):
                        answers[program], smallest = True, program
            return answers[program]

        self._find(fails)
        return finished and bool(answers)

    def _find(self, condition: Callable[[Program], bool]) -> None:
        settings = hypothesis.settings(
            max_examples=self.count * _DRAWN_FOR_EACH,
            phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
            database=None,
            deadline=None,
            derandomize=False,
            verbosity=hypothesis.Verbosity.quiet,
        )
        set_hypothesis_home_dir(self.scratch)
        try:
            with contextlib.suppress(NoSuchExample, Unsatisfiable):
                hypothesis.find(
                    self.strategy, condition, settings=settings, random=Random(self.seed)
                )
        finally:
            set_hypothesis_home_dir(None)


def _worth(program: Program, seen: set[str]) -> float:
    """For its time. A verb that is not new still meets other data."""
    verbs = len(program.verbs)
    return (len(program.features() - seen) + verbs / 4) / (verbs + _FEWEST_VERBS)


def _assume_worth_a_run(program: Program) -> None:
    """There is time for few programs, and Hypothesis is fond of trivial ones."""
    names = [each.name for each in program.verbs]
    hypothesis.assume(
        len(names) >= _FEWEST_VERBS and bool({"transact", "begin", "random_sql"} & {*names})
    )
