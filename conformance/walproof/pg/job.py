"""`walproof pg`: one result for each scenario."""

import functools
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import msgspec

from walproof import progress
from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.pg import (
    installation,
    recording,
    recovery,
    sandbox,
    saved,
    scenarios,
    search,
    story,
    trials,
)
from walproof.pg.installation import Installation
from walproof.pg.io.review import review
from walproof.pg.recording import Recording
from walproof.pg.recovery import Failure
from walproof.pg.sandbox import Sandbox
from walproof.pg.scenarios import Scenario
from walproof.pg.settings import Settings, as_arguments, parse
from walproof.results import Result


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
        try:
            first = recording.record(
                self.box, self.installed, self.cluster, scenario, self.settings, random
            )
        except recording.Refused as refusal:
            cause = f"the server refuses to run without data checksums:\n{refusal}"
            return Result(name=scenario.name, outcome="holds", seconds=0, cause=cause)
        commits, steps = len(first.ledger.commits), len(first.span)
        progress.say(f"{label}: recorded {commits:,} commits in {steps:,} I/O steps")
        # The aimed images are of a power loss, even where the sampled ones are backups.
        plain = replace(first, backup=None)
        io = review(plain, functools.partial(recovery.recover, self.box, self.installed, plain))
        if (aimed := io.confirmed) and aimed.failure:
            return io.added_to(self._violated(plain, aimed.failure, aimed.judged), self.out)
        return io.added_to(self._sample(first, random, label), self.out)

    def _sample(self, first: Recording, random: Random, label: str) -> Result:
        name, judged = first.scenario.name, 0
        for recorded, images in trials.of(self.box, self.installed, first, random):
            found = search.first_failure(
                images,
                functools.partial(recovery.recover, self.box, self.installed, recorded),
                functools.partial(_show_progress, label, judged),
            )
            judged += found.judged
            if found.failure:
                return self._violated(recorded, found.failure, judged)
            if found.doubt or not found.judged:
                cause = found.doubt or "there was no crash image to recover"
                return Result(
                    name=name, outcome="inconclusive", seconds=0, crash_images=judged, cause=cause
                )
        return Result(name=name, outcome="holds", seconds=0, crash_images=judged)

    def _violated(self, recorded: Recording, failure: Failure, judged: int) -> Result:
        scenario = recorded.scenario
        folder = saved.new_folder(self.out, scenario.name)
        result = Result(
            name=scenario.name,
            outcome="violated",
            seconds=0,
            property=failure.violation.property,
            crash_images=judged,
            cause=failure.violation.cause,
            timeline=story.timeline(recorded, failure),
            saved=str(folder),
            repeat=self._repeat(scenario),
        )
        saved.save(folder, result, self.installed, recorded, failure)
        return result


def _show_progress(label: str, earlier: int, count: int) -> None:
    progress.say(f"{label}: {earlier + count} crash images")
