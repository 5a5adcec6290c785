"""`walproof pg`: one result for each scenario, the distinct findings, and what was exercised."""

from pathlib import Path

import msgspec

from walproof import progress, results
from walproof.executor import shards, spread
from walproof.executor.session import Where
from walproof.pg import patch, session
from walproof.pg.outcome import coverage, saved
from walproof.pg.request import Request
from walproof.pg.scenario import Scenario
from walproof.pg.session import Answer, Session, Task
from walproof.results import Coverage, Output, Result
from walproof.tools import parallel

_amend = msgspec.structs.replace


def run(out: Path, request: Request, where: Where | None = None) -> Output:
    scenarios = session.chosen(request)
    if request.patch:
        patch.read(request.patch)
    where, request = where or Where(), request.located()
    own = shards.share(range(len(scenarios)), request.shard, lambda n: _cost(scenarios[n]))
    tasks = [
        Task(n, request.seed, f"pg [{number}/{len(own)}] {scenarios[n].name}")
        for number, n in enumerate(sorted(own, key=lambda n: -_cost(scenarios[n])), 1)
    ]
    version = f" {where.run.version}" if where.run and where.run.version else ""
    progress.say(f"pg: PostgreSQL{version} in {request.bin_dir}")
    # One more than there are cores, as a scenario often waits for its servers.
    jobs = where.jobs or parallel.cores() + (parallel.cores() > 1)
    answers = _Answers(out)
    lost = spread.run(Session(request), tasks, answers.add, where, jobs=min(jobs, len(tasks)) or 1)
    for task in tasks:
        cause = lost.get(task, spread.NO_WORKER)
        missing = Result(
            name=scenarios[task.scenario].name, outcome="not-run", seconds=0, cause=cause
        )
        answers.results.setdefault(task.scenario, missing)
    return answers.output()


def _cost(scenario: Scenario) -> float:
    """Roughly, in seconds. The user's own workload may take any time, so it starts first."""
    return 2 + scenario.images / 6 + 12 * scenario.standby + 100 * bool(scenario.options)


class _Answers:
    def __init__(self, out: Path) -> None:
        self.results: dict[int, Result] = {}
        self._out = out
        self._findings: dict[int, list[results.Finding]] = {}
        self._coverage: list[Coverage] = []
        self._of_patch: list[patch.PatchCoverage] = []

    def add(self, task: Task, answer: Answer) -> None:
        result, findings = answer.verdict
        here = {
            there: str(saved.receive(self._out, result.name, files))
            for there, files in answer.failures.items()
        }
        self.results[task.scenario] = _amend(result, saved=here.get(result.saved or ""))
        self._findings[task.scenario] = [_amend(each, saved=here[each.saved]) for each in findings]
        self._coverage += filter(None, [answer.coverage])
        self._of_patch += filter(None, [answer.of_patch])
        outcome = "a known fault" if result.known else result.outcome
        progress.say(f"{task.label}: {outcome}, {result.seconds:.1f} s")

    def output(self) -> Output:
        of_patch = [coverage.of_patch(patch.joined(self._of_patch))] if self._of_patch else []
        return Output(
            [*(self.results[n] for n in sorted(self.results)), *of_patch],
            results.distinct(each for n in sorted(self._findings) for each in self._findings[n]),
            results.joined(self._coverage),
        )
