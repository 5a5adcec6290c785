"""Recovers crash images side by side, until one shows something that is not known."""

import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from walproof import progress
from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.pg.finding import Examination, Finding
from walproof.pg.harness import Harness
from walproof.pg.outcome import story
from walproof.pg.run.recording import Recording
from walproof.pg.search import trial
from walproof.tools import parallel

_SECONDS_BETWEEN_REPORTS = 5


def search(
    harness: Harness, recording: Recording, images: Iterator[Image], found: Examination, label: str
) -> Finding | None:
    """Adds to `found`. Gives the first new finding, which ends the search."""
    lock, over = threading.Lock(), threading.Event()
    reported, new = time.monotonic(), list[Finding]()

    def next_image() -> Image | None:
        with lock:
            return None if over.is_set() else next(images, None)

    def note(judgement: trial.Judgement) -> None:
        nonlocal reported
        with lock:
            found.crash_images += 1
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
            while image := next_image():
                note(confirmed(harness, recording, image, found))
        except NoVerdict as error:
            found.doubt(str(error))
            over.set()
        except BaseException:
            over.set()
            raise

    parallel.side_by_side(work, range(parallel.cores()))
    # Of the earliest image, the gravest.
    first = min(new, key=lambda each: each.crash.image.point if each.crash else 0, default=None)
    return first and found.add(first)


def confirmed(
    harness: Harness, recording: Recording, crashed: Image, found: Examination
) -> trial.Judgement:
    """A new finding counts only if the same image fails twice, which no passing mishap explains."""

    def judged() -> trial.Judgement:
        image, case = recording.as_recovered(crashed), recording.case(crashed)
        judgement = trial.judge(harness, case, image, recording.reference(crashed))
        return replace(judgement, findings=[story.told(recording, f) for f in judgement.findings])

    return twice(judged, found)


def twice(judged: Callable[[], trial.Judgement], found: Examination) -> trial.Judgement:
    first = judged()
    new = [finding for finding in first.findings if not found.excuse(finding)]
    if new and all(map(found.excuse, judged().findings)):
        raise NoVerdict(f"an image failed once, but not again:\n{new[0].cause}")
    return first
