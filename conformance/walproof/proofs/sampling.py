"""What TLC can check of a proof, at bounds and on samples. It is weaker than the proof."""

import functools
from dataclasses import dataclass
from pathlib import Path

from walproof import paths
from walproof.errors import NoVerdict
from walproof.models import config, manifest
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
        if not self._samples(design).is_file():
            return []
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

    def _samples(self, design: Design) -> Path:
        return paths.PROOFS / f"{design.entry.family}Samples.tla"

    def sample(self, design: Design, control: Control | None = None) -> Result:
        entry = design.entry
        overrides = entry.overrides | (control.overrides if control else {})
        settings = config.Settings(
            init="Init",
            next="SampledNext",
            constants=entry.constants | entry.sampled_with,
            overrides=overrides | {"Numbers": "FewNumbers", "Lemmas": str(entry.invariant)},
            # TLC stops at the first that fails, and a control may break several.
            invariants=(control.breaks,) if control else (*design.lemmas, *design.properties),
            check_deadlock=False,
        )
        options = ["-simulate", f"num={_WALKS}", "-depth", str(_STEPS), "-seed", str(self.seed)]
        job = tlc.Job(self._samples(design), config.text(settings), brief=True, options=options)
        run = tlc.check(tlc.jar(self.jar), job, self.seconds)
        last_step = [step.state for step in run.behaviour[-2:]]
        return Result(
            name="",
            outcome=run.outcome,
            seconds=0,
            property=run.violated,
            steps=run.simulated_states,
            bounds=designs.as_bounds(settings.constants, overrides),
            cause=run.cause,
            timeline=story.timeline(design, last_step, run.violated) if run.violated else (),
        )

    def _link(self, design: Design) -> Result:
        link = manifest.shipped(str(design.entry.family).lower(), f"link-{design.name}")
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
