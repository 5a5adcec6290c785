"""Puts a question to Apalache, and makes a result of its answer."""

import functools
from dataclasses import dataclass
from pathlib import Path

from walproof.errors import NoVerdict
from walproof.models import config
from walproof.proofs import designs, obligations, story
from walproof.proofs.designs import Design
from walproof.proofs.obligations import Question
from walproof.proofs.task import Task
from walproof.results import Result
from walproof.tools import apalache


@dataclass(frozen=True)
class Prover:
    program: Path
    seconds: float
    out: Path

    def task(self, design: Design, question: Question) -> Task:
        breaks = question.invariants[0] if question.must_fail else None
        check = functools.partial(self._answer, design, question)
        return Task(question.name, question.purpose, check, breaks)

    def _answer(self, design: Design, question: Question) -> Result:
        name = question.name
        settings = config.Settings(
            init=question.init, next=question.next, constants=question.constants
        )
        job = apalache.Job(
            obligations.modules(design, question),
            designs.ROOT_MODULE,
            config.text(settings),
            question.invariants,
            question.length,
            obligations.replaced(question),
        )
        run = apalache.check(self.program, job, self.seconds)
        if not run.itf:
            bounds = designs.as_bounds(question.constants, question.overrides) or None
            return Result(name=name, outcome=run.outcome, seconds=0, cause=run.cause, bounds=bounds)
        saved = self.out / "proofs" / f"{name}.itf.json"
        saved.parent.mkdir(parents=True, exist_ok=True)
        saved.write_text(run.itf, "utf-8")
        try:
            timeline = story.timeline(design, apalache.states(run.itf), str(run.violated))
        except (LookupError, ValueError) as error:
            raise NoVerdict(f"Apalache's counterexample in {saved} cannot be read") from error
        return Result(
            name=name,
            outcome="violated",
            seconds=0,
            property=run.violated,
            timeline=timeline,
            saved=str(saved),
        )
