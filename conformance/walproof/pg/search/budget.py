"""`--budget`: which scenario gets another seed, guided by what each has lately reached."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from random import Random

import msgspec

from walproof import digest, progress, text
from walproof.errors import BadInput
from walproof.pg.outcome.verdict import Verdict
from walproof.pg.scenario import Scenario
from walproof.runs import Run, identity
from walproof.whole_file import write_whole

_VERSION = 1
# New things a second that a scenario is credited with, so that none is left out for ever.
_LEAST_YIELD = 0.02
# What is new to one family says little of what another would find, so each has its time.
_SHARES = {"life cycles": 0.48, "sweeps": 0.22, "programs": 0.18, "narrow": 0.07, "others": 0.05}


def _family(scenario: Scenario) -> str:
    if scenario.narrow:
        return "narrow"
    if scenario.life_cycles or scenario.sweeps:
        return "life cycles" if scenario.life_cycles else "sweeps"
    return "others" if scenario.programs is None else "programs"


def _scope(scenario: Scenario) -> str:
    """A place in the user's workload is worth a hold, whatever other workloads have been there."""
    return f"in {scenario.name}|" if scenario.sweeps and scenario.options else ""


class _Record(msgspec.Struct):
    # The last that was given out.
    seed: int
    # New things a second, with the latest run weighing as much as all before it.
    recent_yield: float = 1.0
    seconds: float = 10.0
    # The next search leaves out the holds that showed it, and must not forget it for that.
    violation: Verdict | None = None
    # The seeds that were interrupted or gave no verdict. The next search tries them first.
    unsettled: list[int] = []
    # Why, for those of them that were not interrupted.
    doubts: dict[int, str] = {}


class Corpus(msgspec.Struct):
    version: int = _VERSION
    # What the run rests on. Places in another build are other places.
    rests_on: dict[str, str] = {}
    # Record kinds, holds, crash points, steps of life cycles, and functions of --patch.
    reached: set[str] = set()
    scenarios: dict[str, _Record] = {}


class Budget:
    def __init__(self, out: Path, run: Run, seconds: float) -> None:
        self._out, self._first_seed = out, run.seed or 0
        options = {name: value for name, value in run.options.items() if name != "budget"}
        name = identity(msgspec.structs.replace(run, options=options))
        self._file = out / "corpus" / f"{name}.json"
        self._corpus = _load(self._file)
        if self._corpus.rests_on != (now := digest.of_run(run)):
            if self._corpus.rests_on:
                progress.say("pg: the build, a file or walproof has changed, so the search is new")
            self._corpus = Corpus(rests_on=now)
        self._random = Random(f"{self._first_seed} {len(self._corpus.reached)}")
        self._has_run: set[str] = set()
        # By scenario, in this search. Its first run does not count.
        self._seconds, self._running = defaultdict[str, float](float), Counter[str]()
        self._owed = {name: each.unsettled[:] for name, each in self._corpus.scenarios.items()}
        self.deadline = time.time() + seconds

    @property
    def reached(self) -> Collection[str]:
        return self._corpus.reached

    def tried(self, scenario: Scenario) -> frozenset[str]:
        own = _scope(scenario)
        return frozenset(each.removeprefix(own) for each in self.reached if each.startswith(own))

    def seconds_left(self) -> float:
        return self.deadline - time.time()

    def next_seed(self, scenario: str) -> int:
        record = self._corpus.scenarios.setdefault(scenario, _Record(self._first_seed - 1))
        self._running[scenario] += 1
        if owed := self._owed.get(scenario):
            return owed.pop(0)
        record.seed += 1
        record.unsettled.append(record.seed)
        return record.seed

    def settle(self, scenario: str, seed: int, doubt: str | None = None) -> None:
        record = self._corpus.scenarios[scenario]
        if doubt is None:
            record.unsettled.remove(seed)
            record.doubts.pop(seed, None)
        else:
            record.doubts[seed] = doubt.partition("\n")[0]

    def doubts(self, scenario: str) -> Mapping[int, str]:
        record = self._corpus.scenarios.get(scenario)
        return record.doubts if record else {}

    def choose(self, scenarios: Sequence[Scenario]) -> Scenario:
        """Of the family that is furthest behind its share, each gets time by its yield."""
        families = defaultdict[str, list[Scenario]](list)
        for each in scenarios:
            families[_family(each)].append(each)

        def spent(family: str) -> float:
            return sum(self._spent(each.name) for each in families[family]) / _SHARES[family]

        members = families[min(families, key=spent)]
        # A sweep's second run goes deeper, so its first says nothing of its yield.
        once = {name for name, r in self._corpus.scenarios.items() if r.seed == self._first_seed}
        members = [each for each in members if each.sweeps and each.name in once] or members
        records = [self._corpus.scenarios[each.name] for each in members]
        weights = [max(each.recent_yield, _LEAST_YIELD) / each.seconds for each in records]
        return self._random.choices(members, weights)[0]

    def _spent(self, scenario: str) -> float:
        """A run under way counts as long as the last."""
        return (
            self._seconds[scenario]
            + self._running[scenario] * self._corpus.scenarios[scenario].seconds
        )

    def violation(self, scenario: str) -> Verdict | None:
        record = self._corpus.scenarios.get(scenario)
        return record.violation if record else None

    def note(
        self, of: Scenario, reached: Collection[str], seconds: float, violation: Verdict | None
    ) -> int:
        """Gives how many of the things reached are new."""
        scenario, own = of.name, _scope(of)
        new = {own + each for each in reached} - self._corpus.reached
        record = self._corpus.scenarios[scenario]
        self._corpus.reached |= new
        self._running[scenario] -= 1
        self._seconds[scenario] += seconds if scenario in self._has_run else 0
        self._has_run.add(scenario)
        record.seconds, record.violation = max(seconds, 1), violation
        record.recent_yield = (record.recent_yield + len(new) / record.seconds) / 2
        write_whole(self._out, self._file, text.json(self._corpus))
        return len(new)


def _load(file: Path) -> Corpus:
    try:
        corpus = msgspec.json.decode(file.read_bytes(), type=Corpus)
    except FileNotFoundError:
        return Corpus()
    except (OSError, msgspec.DecodeError) as error:
        raise BadInput(f"{file}: {error}; delete it to search from the start") from error
    if corpus.version != _VERSION:
        raise BadInput(f"{file}: a corpus of version {corpus.version} needs a newer walproof")
    return corpus
