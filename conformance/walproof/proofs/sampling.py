"""What TLC can check of a proof, at bounds and on samples. It is weaker than the proof."""

import functools
from dataclasses import dataclass
from pathlib import Path

from walproof import paths
from walproof.errors import NoVerdict
from walproof.models import manifest
from walproof.proofs import designs, story
from walproof.proofs.designs import Control, Design
from walproof.proofs.task import Task
from walproof.results import Result
from walproof.tools import tlc, tlc_config

_WALKS, _STEPS = 20, 1000
_WEAKER = "Weaker than a proof: "


@dataclass(frozen=True)
class Sampler:
    # None stands for the pinned one, which is fetched only if a check needs it.
    jar: Path | None
    seconds: float
    seed: int

    def tasks(self, design: Design) -> list[Task]:
        return [
            Task(
                f"bounded-{design.name}",
                f"{_WEAKER}at small bounds, the design refines its core and keeps each lemma.",
                functools.partial(self._link, design),
            ),
            Task(
                f"sampled-{design.name}",
                f"{_WEAKER}steps from sampled states that keep the lemmas keep them too.",
                functools.partial(self.sample, design),
            ),
        ]

    def sample(self, design: Design, control: Control | None = None) -> Result:
        swap = f"{control.rule} <- {control.wrong}" if control else ""
        constants = design.sampled_constants or design.constants
        text = (
            f"CONSTANTS {constants} {swap}\n"
            f"    Numbers <- FewNumbers  Lemmas <- {design.invariant}\n"
            "INIT Init\nNEXT SampledNext\nCHECK_DEADLOCK FALSE\n"
            f"INVARIANTS {' '.join([*design.lemmas, *design.properties])}\n"
        )
        options = ["-simulate", f"num={_WALKS}", "-depth", str(_STEPS), "-seed", str(self.seed)]
        module = paths.PROOFS / f"{design.family}Samples.tla"
        job = tlc.Job(module, text, brief=True, options=options)
        run = tlc.check(tlc.jar(self.jar), job, self.seconds)
        last_step = [step.state for step in run.behaviour[-2:]]
        return Result(
            name="",
            outcome=run.outcome,
            seconds=0,
            property=run.violated,
            steps=run.simulated_states,
            bounds=designs.as_bounds(constants),
            cause=run.cause,
            timeline=story.timeline(design, last_step, run.violated) if run.violated else (),
        )

    def _link(self, design: Design) -> Result:
        link = manifest.shipped(design.family.lower(), f"link-{design.name}")
        jar, job = tlc.jar(self.jar), tlc.Job(link.module, link.config, brief=True)
        [asked] = tlc_config.read(jar, [job])
        run = tlc.check(jar, job, self.seconds)
        if run.outcome == "holds" and (gap := asked.gap()):
            raise NoVerdict(f"{link.entry.name} {gap}")
        violated = run.outcome == "violated"
        return Result(
            name="",
            outcome=run.outcome,
            seconds=0,
            property=(run.violated or "RefinesCore") if violated else None,
            distinct_states=run.distinct_states,
            bounds=asked.bounds,
            cause=f"`walproof check link-{design.name}` shows how" if violated else run.cause,
        )
