"""Recovers crash images side by side, until one shows something that is not known."""

import functools
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from walproof import progress
from walproof.crash.image import Image
from walproof.crash.sampling import kind_of
from walproof.errors import NoVerdict
from walproof.pg.finding import Examination, Finding
from walproof.pg.harness import Harness
from walproof.pg.outcome import explanation, story
from walproof.pg.run.recording import Recording
from walproof.pg.search import trial
from walproof.pg.search.images import Group
from walproof.tools import parallel

_SECONDS_BETWEEN_REPORTS = 5


def search(
    harness: Harness, recording: Recording, groups: Iterator[Group], found: Examination, label: str
) -> Finding | None:
    """Adds to `found`. Gives the first new finding, which ends the search."""
    lock, over = threading.Lock(), threading.Event()
    reported, new = time.monotonic(), list[Finding]()

    def next_group() -> Group | None:
        with lock:
            return None if over.is_set() or harness.is_out_of_time() else next(groups, None)

    def note(image: Image, judgement: trial.Judgement) -> None:
        nonlocal reported
        with lock:
            found.crash_images += 1
            found.reached.add(_kind_of_crash(recording, image))
            found.refusal = found.refusal or judgement.refusal
            found.replayed |= recording.log.kinds_between(judgement.replayed)
            new.extend(finding for finding in judgement.findings if not found.excuse(finding))
            for finding in filter(found.excuse, judgement.findings):
                found.add(finding)
            if new:
                over.set()
            if time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                reported = time.monotonic()
                progress.say(f"{label}: {found.crash_images} crash images")

    def work(_worker: int) -> None:
        try:
            while group := next_group():
                with trial.Trials(harness, found.sound_indexes) as trials:
                    for image in itertools.takewhile(lambda _: not over.is_set(), group):
                        note(image, confirmed(trials, recording, image, found))
        except NoVerdict as error:
            found.doubt(str(error))
            over.set()
        except BaseException:
            over.set()
            raise

    parallel.side_by_side(work, range(harness.cores), harness.cores)
    # Of the earliest image, the gravest.
    first = min(new, key=lambda each: each.crash.image.point if each.crash else 0, default=None)
    return first and found.add(first)


def _kind_of_crash(recording: Recording, image: Image) -> str:
    """Who was about to do what, to which kind of file."""
    coming = recording.history.steps[image.point : image.point + 1]
    doing = [
        (recording.glossary.processes.get(step.pid), type(step).__name__, kind_of(step.path))
        for step in coming
    ]
    return f"{recording.scenario.name} {recording.node} {doing}"


def confirmed(
    trials: trial.Trials, recording: Recording, crashed: Image, found: Examination
) -> trial.Judgement:
    """A new finding counts only if the same image fails twice, which no passing mishap explains."""
    given = recording.case(crashed), recording.as_recovered(crashed), recording.reference(crashed)

    def told(judgement: trial.Judgement) -> trial.Judgement:
        explain = functools.partial(explanation.of_damage, trials.harness, recording, found.excuse)
        findings = [replace(story.told(recording, f), explain=explain) for f in judgement.findings]
        return replace(judgement, findings=findings)

    return twice(
        told(trials.judge(*given)), lambda: told(trial.judge(trials.harness, *given)), found
    )


def twice(
    first: trial.Judgement, again: Callable[[], trial.Judgement], found: Examination
) -> trial.Judgement:
    new = [finding for finding in first.findings if not found.excuse(finding)]
    if new and all(map(found.excuse, again().findings)):
        raise NoVerdict(f"an image failed once, but not again:\n{new[0].cause}")
    return first
