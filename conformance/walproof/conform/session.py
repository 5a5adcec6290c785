"""Runs a Hypothesis state machine on the engine, with TLC judging every step."""

import time
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hypothesis
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.stateful import RuleBasedStateMachine, run_state_machine_as_test

from walproof import paths
from walproof.conform.probe import Command, EngineCrashed, Probe
from walproof.results import Result
from walproof.traces import file, story
from walproof.traces.checker import Checker
from walproof.traces.values import Argument, Constants, Kind, Step, Trace


@dataclass(frozen=True)
class Suite:
    """A state machine, and the constants under which it runs."""

    name: str
    kind: Kind
    constants: Constants
    machine: Callable[["Session"], RuleBasedStateMachine]
    # Whether the design keeps its properties under these constants.
    sound: bool = True
    # Its share of --examples.
    weight: float = 1.0
    rules_in_a_run: int = 30


class Failure(Exception):
    def __init__(self, trace: Trace, violated: str, cause: str | None = None) -> None:
        super().__init__(violated)
        self.trace, self.violated, self.cause = trace, violated, cause


class Session:
    """What a machine drives. A step that the spec rejects raises Failure."""

    def __init__(self, suite: Suite, probe: Probe, checker: Checker) -> None:
        self.suite = suite
        self.taken: Counter[str] = Counter()
        self.steps = 0
        # The properties that the current run may violate, and those that it has violated.
        self.excused: Collection[str] = ()
        self.violated: frozenset[str] = frozenset()
        self._trace_steps: list[Step[Any]] = []
        self.trace = Trace(suite.kind, suite.constants, self._trace_steps)
        self._probe, self._checker = probe, checker

    @property
    def state(self) -> Any:
        return self.trace.steps[-1].state

    def begin(self, command: Command) -> None:
        self._trace_steps = []
        self.trace = Trace(self.suite.kind, self.suite.constants, self._trace_steps)
        self.excused, self.violated = (), frozenset()
        self.take("Init", **command)

    def take(self, action: str, **command: Argument) -> bool:
        """Whether the engine took the step. If it declines, the spec must forbid the step too."""
        try:
            step = self._probe.take(action, command)
        except EngineCrashed as crash:
            raise Failure(self.trace, "EngineKeepsRunning", f"the engine failed: {crash}") from None
        self._trace_steps.append(step)
        self.steps += 1
        verdict = self._checker.judge(step)
        if verdict.mismatch:
            cause = story.mismatch_cause(self.trace, verdict.mismatch)
            raise Failure(self.trace, story.CONFORMS, cause)
        self.violated |= verdict.violated
        if self.suite.sound and (inexcusable := verdict.violated.difference(self.excused)):
            raise Failure(self.trace, ", ".join(sorted(inexcusable)))
        self.taken[action] += not step.blocked
        return not step.blocked


def explore(session: Session, seed: int, examples: int, shrink: bool) -> Failure | None:
    set_hypothesis_home_dir(paths.cache("hypothesis"))
    phases = [hypothesis.Phase.generate, *([hypothesis.Phase.shrink] if shrink else [])]
    settings = hypothesis.settings(
        max_examples=max(1, round(examples * session.suite.weight)),
        stateful_step_count=session.suite.rules_in_a_run,
        phases=phases,
        database=None,
        deadline=None,
        derandomize=False,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )

    @hypothesis.seed(f"{session.suite.name} {seed}")
    def make_machine() -> RuleBasedStateMachine:
        return session.suite.machine(session)

    try:
        run_state_machine_as_test(make_machine, settings=settings)  # type: ignore[arg-type]
    except Failure as failure:
        return failure
    return None


def failed(name: str, failure: Failure, out: Path, started: float, repeat: str) -> Result:
    """Saves the failure's trace, and tells it."""
    trace, saved = failure.trace, out / "failures" / f"{name}.ndjson"
    file.write(saved, trace)
    return Result(
        name=name,
        outcome="violated",
        property=failure.violated,
        seconds=round(time.monotonic() - started, 2),
        steps=max(0, len(trace.steps) - 1),
        cause=failure.cause,
        timeline=story.timeline(trace, mismatch=failure.violated == story.CONFORMS),
        frames=story.frames(trace, mismatch=failure.violated == story.CONFORMS),
        saved=str(saved),
        repeat=repeat,
    )
