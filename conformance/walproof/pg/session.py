"""One worker's part of `walproof pg`: it sets the build up once, and tests what it is given."""

import contextlib
import functools
import gc
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from walproof import results
from walproof.cluster import installation, sandbox
from walproof.cluster.sandbox import Sandbox
from walproof.cluster.settings import as_arguments, parse
from walproof.errors import BadInput, NoVerdict
from walproof.pg import catalogue, patch, user_files
from walproof.pg.finding import Examination, Finding, Known
from walproof.pg.harness import Harness
from walproof.pg.io import formats
from walproof.pg.outcome import coverage, known, saved, verdict
from walproof.pg.outcome.baseline import Baseline
from walproof.pg.outcome.verdict import NotRun, Verdict
from walproof.pg.request import Request
from walproof.pg.scenario import Scenario
from walproof.pg.workloads import own
from walproof.results import Coverage, Result
from walproof.tools import parallel


class Task(NamedTuple):
    # Its place among the chosen scenarios.
    scenario: int
    seed: int
    label: str
    # For a search: the holds that it has tried, and the findings that it is to go on past.
    tried: frozenset[str] = frozenset()
    found: frozenset[str] = frozenset()
    # When a further run of a scenario stops, in seconds since the epoch.
    deadline: float | None = None
    # Other scenarios' findings. It goes on past these too, but they are still its to report.
    found_elsewhere: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Answer:
    verdict: Verdict
    # By the folder that the verdict names: the files of each saved failure.
    failures: Mapping[str, saved.Files]
    coverage: Coverage | None
    # What has run on this worker so far.
    of_patch: patch.PatchCoverage | None
    reached: frozenset[str]


def chosen(request: Request) -> list[Scenario]:
    given = own.scenarios(request)
    searching = request.budget is not None or request.only_sweeps
    given += [catalogue.with_holds(each) for each in given if searching and each.sweep]
    scenarios = [
        *(catalogue.select(request.scenarios, searching) if request.scenarios or not given else ()),
        *given,
    ]
    scenarios = [each for each in scenarios if each.sweeps or not request.only_sweeps]
    names = Counter(each.name for each in scenarios)
    if twice := [name for name, count in names.items() if count > 1]:
        raise BadInput(f"two of the chosen scenarios are named {twice[0]}; rename one's file")
    if request.standby_settings and not any(each.streaming or each.standby for each in scenarios):
        raise BadInput(
            "--standby-c would be dropped, as none of the chosen scenarios has a standby"
        )
    if request.setup and all(each.tap for each in scenarios):
        raise BadInput("--setup would be dropped, as a --tap test makes its own clusters")
    if request.verify and not any(each.images for each in scenarios):
        raise BadInput(
            "--verify would be dropped, as none of the chosen scenarios has crash images"
        )
    return scenarios


@dataclass(frozen=True)
class Session:
    request: Request

    @contextlib.contextmanager
    def open(self, cancelled: threading.Event, cores: int) -> Iterator[Callable[[Task], Answer]]:
        # With the default, collecting takes an eighth of Python's time here.
        gc.set_threshold(20_000)
        with sandbox.opened(cancelled) as box, contextlib.ExitStack() as stack:
            harness = _harness(stack, box, self.request)
            # A recovery often waits, and the last scenario has the machine to itself.
            harness.cores = max(cores, min(2, parallel.cores()))
            yield _Tester(harness, self.request).test


def _harness(stack: contextlib.ExitStack, box: Sandbox, request: Request) -> Harness:
    settings, for_standby = parse(request.settings), parse(request.standby_settings, "--standby-c")
    setup = [user_files.must_exist(file, "--setup") for file in request.setup]
    verify = tuple(user_files.text(file, "--verify") for file in request.verify)
    decoders = formats.known(request.decoder)
    installed = installation.identify(box, installation.locate(request.bin_dir))
    harness = Harness(
        stack, box, installed, settings, for_standby, request.seed, setup, verify, decoders
    )
    harness.file_options = request.file_options()
    harness.command = [
        *("walproof", "pg", "--bin", str(installed.source), *as_arguments(settings)),
        *(*as_arguments(for_standby, "--standby-c"), *harness.file_options),
        *(["--base", str(request.base.absolute())] if request.base else []),
    ]
    harness.try_settings()
    return harness


def _again(finding: Finding) -> Known:
    return Known(finding.id(), "found before")


class _Tester:
    def __init__(self, harness: Harness, request: Request) -> None:
        self._harness, self._scenarios = harness, chosen(request)
        self._baseline = Baseline(harness, request.base) if request.base else None
        self._tracer = None
        if request.patch:
            box, installed = harness.box, harness.installed
            changes = patch.read(request.patch)
            self._tracer = patch.Tracer(changes, installed.bin, installed.libraries(box), box.root)
            harness.environment = sandbox.joined(harness.environment, self._tracer.environment)

    def test(self, task: Task) -> Answer:
        harness, scenario, started = self._harness, self._scenarios[task.scenario], time.monotonic()
        if task.seed != harness.seed:
            harness.synced_paths.clear()
            harness.wal_ends.clear()
        harness.seed, harness.tried, harness.deadline = task.seed, task.tried, task.deadline
        found = Examination()
        with tempfile.TemporaryDirectory(dir=harness.box.root) as out:
            try:
                found = verdict.examined(harness, scenario, self._excuse(task), task.label)
                if base := self._baseline:
                    found.on_the_base = base.words
                    found.notes += [base.words] * (not base.has_verdict and not found.new())
                found.findings = [
                    replace(each, known=None) if each.known == _again(each) else each
                    for each in found.findings
                    if each.id() not in task.found
                ]
                result, findings = verdict.merged(harness, scenario, found, Path(out))
            except (NotRun, NoVerdict) as error:
                outcome: results.Outcome = "inconclusive"
                outcome = "not-run" if isinstance(error, NotRun) else outcome
                result = Result(name=scenario.name, outcome=outcome, seconds=0, cause=str(error))
                findings = []
            failures = {each.saved: saved.files_of(Path(each.saved)) for each in findings}
        is_cut_short = harness.box.cancelled.is_set()
        if is_cut_short and (result.outcome != "violated" or result.known):
            raise NoVerdict("interrupted")
        seconds = round(time.monotonic() - started, 2)
        result = msgspec.structs.replace(result, seconds=seconds, repeat=harness.repeat(scenario))
        # The WAL of several timelines is not read.
        is_counted = not (is_cut_short or scenario.life_cycles)
        of_wal = coverage.of_wal(harness, found.replayed) if is_counted else None
        of_patch = self._tracer.coverage() if self._tracer else None
        reached = *found.reached, *(of_wal.replayed if of_wal else ())
        reached += (*of_patch.ran, *of_patch.lines_run) if of_patch else ()
        return Answer(Verdict(result, findings), failures, of_wal, of_patch, frozenset(reached))

    def _excuse(self, task: Task) -> Callable[[Finding], Known | None]:
        listed: Callable[[Finding], Known | None]
        if self._baseline:
            scenario = self._scenarios[task.scenario]
            listed = self._baseline.excuse(scenario, self._harness, f"{task.label}, on the base")
        else:
            listed = functools.partial(known.match, version=self._harness.installed.version)

        def excuse(finding: Finding) -> Known | None:
            is_old = finding.id() in task.found | task.found_elsewhere
            return listed(finding) or (_again(finding) if is_old else None)

        return excuse
