"""`walproof pg`: one result for each scenario, the distinct findings, and what was exercised."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from walproof import durations, progress, results
from walproof.executor import shards, spread
from walproof.executor.session import Where
from walproof.pg import patch, session
from walproof.pg.outcome.answers import Answers
from walproof.pg.request import Request
from walproof.pg.scenario import Scenario
from walproof.pg.search.budget import Budget
from walproof.pg.session import Answer, Session, Task
from walproof.results import Output
from walproof.tools import parallel

_MOST_IN_VAIN = 3


def run(out: Path, request: Request, where: Where | None = None) -> Output:
    seconds = durations.seconds_of(request.budget) if request.budget is not None else None
    scenarios = session.chosen(request)
    if request.patch:
        patch.read(request.patch)
    where, request = where or Where(), request.located()
    own = shards.share(range(len(scenarios)), request.shard, lambda n: _cost(scenarios[n]))
    version = f" {where.run.version}" if where.run and where.run.version else ""
    progress.say(f"pg: PostgreSQL{version} in {request.bin_dir}")
    assert where.run or not seconds, "a search keeps its corpus under the name of its run"
    time_left = Budget(out, where.run, seconds) if seconds and where.run else None
    search = _Search(out, scenarios, own, request, time_left)
    # One more than there are cores, as a scenario often waits for its servers.
    jobs = where.jobs or parallel.cores() + (parallel.cores() > 1)
    jobs = jobs if time_left else min(jobs, len(own)) or 1
    unstarted = "the budget ended before it began" if time_left else spread.NO_WORKER
    lost = dict[Task, str]()
    try:
        spread.run(Session(request), search.tasks(), search.finished, where, jobs=jobs, lost=lost)
    except KeyboardInterrupt:
        if not time_left:
            raise
        unstarted = "the search was interrupted"
    search.add_earlier_doubts()
    for task, why in lost.items():
        search.answers.add_none(task.scenario, why)
    for number in set(own) - search.answers.results.keys():
        search.answers.add_none(number, unstarted)
    return search.answers.output()


def _cost(scenario: Scenario) -> float:
    """Roughly, in seconds. The user's own workload may take any time, so it starts first."""
    long = int(scenario.standby or scenario.sweeps or scenario.programs is not None)
    long += scenario.life_cycles + scenario.races
    return 2 + scenario.images / 6 + 12 * long + 100 * bool(scenario.options)


class _Search:
    """Each scenario once, and then other seeds for as long as the budget lasts."""

    def __init__(
        self,
        out: Path,
        scenarios: Sequence[Scenario],
        own: Sequence[int],
        request: Request,
        time_left: Budget | None,
    ) -> None:
        self.answers = Answers(out, [each.name for each in scenarios])
        self._scenarios, self._request, self._budget = scenarios, request, time_left
        self._own = sorted(own, key=lambda number: -_cost(scenarios[number]))
        # Each scenario and seed, and by scenario how many runs in a row have had no verdict.
        self._answered, self._in_vain = set[tuple[int, int]](), Counter[int]()
        for number in own:
            if time_left and (earlier := time_left.violation(scenarios[number].name)):
                self.answers.add_earlier(number, earlier)

    def add_earlier_doubts(self) -> None:
        """Those of earlier searches that this one has had no time to try again."""
        for number in self._own:
            name = self._scenarios[number].name
            for seed, why in self._budget.doubts(name).items() if self._budget else ():
                if (number, seed) not in self._answered:
                    self.answers.add_none(number, f"seed {seed} had no verdict earlier: {why}")

    def tasks(self) -> Iterator[Task]:
        for turn, number in enumerate(self._own, 1):
            if self._budget and self._budget.seconds_left() <= 0:
                return
            yield self._task(number, f"pg [{turn}/{len(self._own)}]", None)
        while self._budget and (left := self._budget.seconds_left()) > 0:
            # One that was refused would be refused again.
            so_far = self.answers.results
            runnable = [n for n in self._own if n not in so_far or so_far[n].outcome != "not-run"]
            runnable = [n for n in runnable if self._in_vain[n] < _MOST_IN_VAIN]
            if not runnable:
                return
            chosen = self._budget.choose([self._scenarios[number] for number in runnable])
            number = self._scenarios.index(chosen)
            yield self._task(number, f"pg [{left / 60:.0f} min left]", self._budget.deadline)

    def _task(self, number: int, prefix: str, deadline: float | None) -> Task:
        name = self._scenarios[number].name
        if not self._budget:
            return Task(number, self._request.seed, f"{prefix} {name}", self._request.tried)
        seed, found = self._budget.next_seed(name), self.answers.found(number)
        is_guided = self._scenarios[number].sweeps or self._scenarios[number].programs is not None
        tried = self._budget.tried(self._scenarios[number]) if is_guided else frozenset()
        elsewhere = frozenset(s for each in self._new_findings() for s in each.symptoms)
        label = f"{prefix} {name}, seed {seed}"
        return Task(number, seed, label, tried, found, deadline, elsewhere)

    def _new_findings(self) -> list[results.Finding]:
        return [each for each in self.answers.output().findings or () if not each.known]

    def finished(self, task: Task, answer: Answer) -> None:
        result, news = answer.verdict.result, ""
        self.answers.add(task.scenario, answer, was_guided=bool(task.tried))
        if self._budget:
            scenario, has_verdict = self._scenarios[task.scenario], results.has_verdict(result)
            self._answered.add((task.scenario, task.seed))
            self._in_vain[task.scenario] = 0 if has_verdict else self._in_vain[task.scenario] + 1
            self._budget.settle(result.name, task.seed, None if has_verdict else result.cause or "")
            # What was reached without a verdict is still to be tried.
            reached = answer.reached if has_verdict else ()
            violation = self.answers.violation(task.scenario)
            new = self._budget.note(scenario, reached, result.seconds, violation)
            found = len(self._new_findings())
            news = (
                f"; {new} new of {len(self._budget.reached):,} reached, {found} finding(s) so far"
            )
        outcome = "a known fault" if result.known else result.outcome
        progress.say(f"{task.label}: {outcome}, {result.seconds:.1f} s{news}")
        # The result that a search prints in the end is that of one run only.
        if self._budget and result.cause and result.outcome != "holds" and not result.known:
            first_sentence = result.cause.replace(":\n", ": ").splitlines()[0]
            progress.say(f"{task.label}: {first_sentence}")
