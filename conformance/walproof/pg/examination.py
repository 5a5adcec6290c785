"""Checks the I/O of one recording, and recovers its crash images. Only `result` saves anything."""

import functools
from dataclasses import dataclass, replace
from random import Random

from walproof import progress
from walproof.pg import recovery, saved, search, story, trials
from walproof.pg.io.review import Review, review
from walproof.pg.recording import Recording
from walproof.pg.search import Search
from walproof.pg.setup import Setup
from walproof.results import Result


@dataclass(frozen=True)
class Examination:
    io: Review
    found: Search
    # The recording that the last images were made from.
    recorded: Recording

    @property
    def violated(self) -> str | None:
        """The property that `result` names."""
        if self.found.failure:
            return self.found.failure.violation.property
        return self.io.findings[0].summary().rule if self.io.findings else None

    def result(self, setup: Setup) -> Result:
        """Saves the failure, if there is one."""
        return self.io.added_to(self._of_images(setup), setup.out)

    def _of_images(self, setup: Setup) -> Result:
        name, failure = self.recorded.scenario.name, self.found.failure
        if not failure:
            return Result(
                name=name,
                outcome="inconclusive" if self.found.doubt else "holds",
                seconds=0,
                crash_images=self.found.judged,
                cause=self.found.doubt,
            )
        folder = saved.new_folder(setup.out, name)
        result = Result(
            name=name,
            outcome="violated",
            seconds=0,
            property=failure.violation.property,
            crash_images=self.found.judged,
            cause=failure.violation.cause,
            timeline=story.timeline(self.recorded, failure),
            saved=str(folder),
            repeat=setup.repeat(name),
        )
        saved.save(folder, result, setup.installed, self.recorded, failure)
        return result


def examine(setup: Setup, first: Recording, random: Random, label: str) -> Examination:
    recover = functools.partial(recovery.recover, setup.box, setup.installed)
    # The aimed images are of a power loss, even where the sampled ones are backups.
    plain = replace(first, backup=None)
    io = review(plain, functools.partial(recover, plain), setup.checkers)
    if aimed := io.confirmed:
        return Examination(io, aimed, plain)
    judged = 0
    for recorded, images in trials.of(setup.box, setup.installed, first, random):
        report = functools.partial(_show_progress, label, judged)
        found = search.first_failure(images, functools.partial(recover, recorded), report)
        if not found.judged:
            found.doubt = found.doubt or "there was no crash image to recover"
        judged += found.judged
        if found.failure or found.doubt:
            return Examination(io, replace(found, judged=judged), recorded)
    return Examination(io, Search(judged), first)


def _show_progress(label: str, earlier: int, count: int) -> None:
    progress.say(f"{label}: {earlier + count} crash images")
