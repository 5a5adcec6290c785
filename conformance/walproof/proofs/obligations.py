"""What Apalache is asked of a design: three obligations, and the guards against an empty proof."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from walproof import digest, paths
from walproof.errors import NoVerdict
from walproof.proofs import designs, story
from walproof.proofs.designs import Control, Design
from walproof.proofs.task import Task
from walproof.results import Result
from walproof.tools import apalache

_MODULE = "Induction"


@dataclass(frozen=True)
class Question:
    name: str
    purpose: str
    invariants: Sequence[str]
    init: str = "IndInit"
    length: int = 0
    control: Control | None = None
    must_fail: bool = False


def obligations(design: Design) -> list[Question]:
    name = f"proof-{design.name}"
    return [
        Question(f"{name}-init", "The lemmas hold at the start.", design.lemmas, init="Init"),
        Question(f"{name}-step", "Every step keeps the lemmas.", design.lemmas, length=1),
        Question(f"{name}-safety", "The lemmas imply the properties.", design.properties),
    ]


def guards(design: Design) -> list[Question]:
    name = f"guard-{design.name}"
    purpose = "The lemmas allow this hard state, so the step does not start from nothing."
    return [
        Question(f"{name}-not-empty", purpose, [design.hard_state], must_fail=True),
        *(
            Question(
                f"{name}-{control.name}",
                f"With {control.wrong} in the place of {control.rule}, a step breaks a lemma.",
                [control.breaks],
                length=1,
                control=control,
                must_fail=True,
            )
            for control in design.control
        ),
    ]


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
        # It gets no module that the result's digest leaves out.
        sources = digest.proof_modules()
        files = {file.name: file.read_text("utf-8") for file in sources} | {
            f"{_MODULE}.tla": _module(design, question.control)
        }
        constants = (question.control and design.control_constants) or design.constants
        config = f"CONSTANTS {constants}\nINIT {question.init}\nNEXT Next\n"
        run = apalache.check(
            self.program, files, _MODULE, config, question.invariants, question.length, self.seconds
        )
        if not run.itf:
            bounds = designs.as_bounds(constants)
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


def _module(design: Design, control: Control | None) -> str:
    # What the step assumes is made from the very list that it has to keep.
    assumed = " /\\ ".join(["AnyState", *design.lemmas])
    controls = f"{design.family}Controls"
    lines = [f"---- MODULE {_MODULE} ----", f"EXTENDS {controls}", f"IndInit == {assumed}"]
    if control:
        # Apalache's config can replace only a rule that has no parameter.
        text = (paths.PROOFS / f"{controls}.tla").read_text("utf-8")
        parameter = "(x)" if re.search(rf"^{control.wrong}\(", text, re.M) else ""
        lines.append(f"OVERRIDE_{control.rule}{parameter} == {control.wrong}{parameter}")
    return "\n".join([*lines, "====\n"])
