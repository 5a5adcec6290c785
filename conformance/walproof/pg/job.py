"""`walproof pg`: one result for each scenario."""

import functools
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import msgspec

from walproof import progress
from walproof.crash import sampling
from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.pg import installation, recording, recovery, sandbox, saved, scenarios, search, story
from walproof.pg.installation import Installation
from walproof.pg.sandbox import Sandbox
from walproof.pg.scenarios import Scenario
from walproof.pg.settings import Settings, as_arguments, parse
from walproof.results import Result

IMAGES_PER_SCENARIO = 100


def run(
    out: Path,
    bin_dir: Path | None,
    settings: Sequence[str],
    scenario_globs: Sequence[str],
    seed: int,
) -> list[Result]:
    parsed = parse(settings)
    chosen = scenarios.select(scenario_globs)
    folder = installation.locate(bin_dir)
    build = ["--bin", str(folder)] if bin_dir else []
    command = shlex.join(["walproof", "pg", *build, *as_arguments(parsed), "--seed", str(seed)])

    def test_all(box: Sandbox) -> list[Result]:
        installed = installation.identify(box, folder)
        progress.say(f"pg: PostgreSQL {installed.version} in {folder}")
        cluster = recording.prepare(box, installed, parsed)
        job = _Job(out, box, installed, cluster, parsed, seed, command)
        results = []
        for number, scenario in enumerate(chosen, 1):
            if box.cancelled.is_set():
                break
            results.append(job.test(scenario, f"pg [{number}/{len(chosen)}] {scenario.name}"))
        return results

    return sandbox.within(test_all)


@dataclass(frozen=True)
class _Job:
    out: Path
    box: Sandbox
    installed: Installation
    cluster: Image
    settings: Settings
    seed: int
    command: str

    def test(self, scenario: Scenario, label: str) -> Result:
        started = time.monotonic()
        try:
            result = self._test(scenario, label)
        except NoVerdict as error:
            result = Result(name=scenario.name, outcome="inconclusive", seconds=0, cause=str(error))
        seconds = round(time.monotonic() - started, 2)
        progress.say(f"{label}: {result.outcome}, {seconds:.1f} s")
        return msgspec.structs.replace(result, seconds=seconds, repeat=self._repeat(scenario))

    def _repeat(self, scenario: Scenario) -> str:
        return f"{self.command} --scenario {scenario.name}"

    def _test(self, scenario: Scenario, label: str) -> Result:
        random = Random(f"{scenario.name} {self.seed}")
        recorded = recording.record(
            self.box, self.installed, self.cluster, scenario, self.settings, random
        )
        commits, steps = len(recorded.ledger.commits), len(recorded.span)
        progress.say(f"{label}: recorded {commits:,} commits in {steps:,} I/O steps")
        found = search.first_failure(
            sampling.images(recorded.history, recorded.span, IMAGES_PER_SCENARIO, random),
            functools.partial(recovery.recover, self.box, self.installed, recorded),
            lambda count: progress.say(f"{label}: {count}/{IMAGES_PER_SCENARIO} crash images"),
        )
        if not found.failure:
            return Result(
                name=scenario.name,
                outcome="holds" if found.judged == IMAGES_PER_SCENARIO else "inconclusive",
                seconds=0,
                crash_images=found.judged,
                cause=found.doubt,
            )
        folder = saved.new_folder(self.out, scenario.name)
        result = Result(
            name=scenario.name,
            outcome="violated",
            seconds=0,
            property=found.failure.violation.property,
            crash_images=found.judged,
            cause=found.failure.violation.cause,
            timeline=story.timeline(recorded, found.failure),
            saved=str(folder),
            repeat=self._repeat(scenario),
        )
        saved.save(folder, result, self.installed, recorded, found.failure)
        return result
