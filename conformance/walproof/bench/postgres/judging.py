"""The recording and the crash images that the benchmarks of judging share."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random

from walproof.cluster import installation
from walproof.cluster.sandbox import Sandbox
from walproof.crash import sampling
from walproof.errors import NoVerdict
from walproof.pg import catalogue
from walproof.pg.finding import Examination
from walproof.pg.harness import Harness
from walproof.pg.run import runner
from walproof.pg.run.recording import Recording
from walproof.pg.search import images, trial, workers

RATE = "images/s"
SCENARIO, POINTS = "storage-checkpoints", 10


@contextlib.contextmanager
def recorded(
    box: Sandbox, bin_dir: Path | None, setup: Path | None = None
) -> Iterator[tuple[Harness, Recording]]:
    installed = installation.identify(box, installation.locate(bin_dir))
    with contextlib.ExitStack() as stack:
        harness = Harness(stack, box, installed, setup=[setup] if setup else [])
        [scenario] = catalogue.select([SCENARIO])
        run = runner.record(harness, scenario, Random(0))
        if not run.recordings:
            raise NoVerdict(f"{SCENARIO} did not reach its end")
        yield harness, run.recordings[0]


def groups(recording: Recording, points: int) -> Iterator[images.Group]:
    """The same each time, and chosen as the search chooses them."""
    chosen = sampling.crash_points(recording.history, recording.span, points, Random(0))
    return images.at_points(recording, chosen, Random(0))


def timed(harness: Harness, recording: Recording, points: int, cores: int) -> tuple[float, int]:
    """The seconds that it takes to make and judge the images, and how many there are."""
    harness.cores, began = cores, time.monotonic()
    workers.search(harness, recording, groups(recording, points), found := Examination(), "bench")
    must_hold(found)
    if found.doubts:
        raise NoVerdict(found.doubts[0])
    return time.monotonic() - began, found.crash_images


def must_hold(judged: trial.Judgement | Examination) -> None:
    if judged.findings:
        raise NoVerdict(f"an image fails, which cuts its checks short:\n{judged.findings[0].cause}")
