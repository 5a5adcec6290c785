"""How fast crash images are judged, against a script that copies, starts, checks and stops."""

import contextlib
import os
import shlex
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from random import Random

from walproof import measuring
from walproof.cluster import installation, sandbox
from walproof.cluster.node import Node, StartFailed, lock_line
from walproof.cluster.sandbox import Sandbox
from walproof.cluster.settings import Settings
from walproof.crash import sampling
from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.measuring import Benchmark, Context, Finding, Sample
from walproof.pg import catalogue
from walproof.pg.finding import Examination
from walproof.pg.harness import Harness
from walproof.pg.run import runner
from walproof.pg.run.recording import Recording
from walproof.pg.search import trial, workers
from walproof.results import Table

_RATE = "images/s"
_SCENARIO, _IMAGES = "storage-checkpoints", 16
_SCRIPT, _ALONE, _WALPROOF = "cp and pg_ctl", "walproof, one at a time", "walproof"


class _ScriptedNode(Node):
    """Started and stopped with pg_ctl."""

    def start(
        self,
        settings: Settings,
        environment: Mapping[str, str] | None = None,
        patience: float | None = None,
    ) -> None:
        self.starts += 1
        options = shlex.join(self.arguments(settings))
        if self._pg_ctl("start", "-l", self.folder / "server.log", "-o", options):
            raise StartFailed(self.last_words())

    def shut_down(self) -> None:
        if self._pg_ctl("stop", "-m", "fast"):
            raise NoVerdict(f"pg_ctl could not stop the server:\n{self.last_words()}")

    def _pg_ctl(self, *arguments: str | Path) -> int:
        return self.tool("pg_ctl", *map(str, arguments))[0]

    def halt(self) -> None:
        """By signal, since the sandbox runs nothing once it is cancelled."""
        deadline = time.monotonic() + sandbox.GRACE_SECONDS
        with contextlib.suppress(ProcessLookupError):
            while (pid := lock_line(self.data, 1)) and time.monotonic() < deadline:
                os.kill(int(pid[0]), signal.SIGQUIT)
                time.sleep(0.01)


def _by_script(harness: Harness, recorded: Recording, images: Iterator[Image]) -> float:
    """Seconds. The script gets each image as a folder, on the file system that walproof uses."""
    box, seconds = harness.box, 0.0
    for image in images:
        reference = recorded.reference(image)
        assert reference
        with contextlib.ExitStack() as stack:
            given = [stack.enter_context(Node(box, harness.installed, fast=True)) for _ in range(2)]
            for source, content in zip(given, (image, reference), strict=True):
                source.install(content)
            began = time.monotonic()
            with (
                _ScriptedNode(box, harness.installed, fast=True) as node,
                _ScriptedNode(box, harness.installed, fast=True) as other,
            ):
                for source, copy in zip(given, (node, other), strict=True):
                    status, said = box.run(["cp", "-a", source.data, copy.data])
                    if status:
                        raise NoVerdict(f"cp failed: {said}")
                case = recorded.case(image)
                _must_hold(trial.Trial(harness, case, image, reference, node, other).run())
            seconds += time.monotonic() - began
    return seconds


def _must_hold(judged: trial.Judgement | Examination) -> None:
    if judged.findings:
        raise NoVerdict(f"an image fails, which cuts its checks short:\n{judged.findings[0].cause}")


def _timed(work: Callable[[], None]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


def _measure(context: Context, box: Sandbox) -> Finding:
    installed = installation.identify(box, installation.locate(context.bin_dir))
    with contextlib.ExitStack() as stack:
        return _compare(context, Harness(stack, box, installed))


def _compare(context: Context, harness: Harness) -> Finding:
    box, count = harness.box, context.scaled(_IMAGES)
    [scenario] = catalogue.select([_SCENARIO])
    run = runner.record(harness, scenario, Random(0))
    if not run.recordings:
        raise NoVerdict(f"{_SCENARIO} did not reach its end")
    [recorded] = run.recordings

    def images() -> Iterator[Image]:
        points = sampling.crash_points(recorded.history, recorded.span, count, Random(0))
        return sampling.images(recorded.history, points, Random(0))

    def one_at_a_time() -> None:
        for image in images():
            _must_hold(trial.judge(harness, recorded.case(image), image, recorded.reference(image)))

    def side_by_side() -> None:
        workers.search(harness, recorded, images(), found := Examination(), "crash-images")
        _must_hold(found)
        if found.crash_images != count:
            raise NoVerdict(next(iter(found.doubts), "not every image was judged"))

    ways: dict[str, Callable[[], float]] = {
        _SCRIPT: lambda: _by_script(harness, recorded, images()),
        _ALONE: lambda: _timed(one_at_a_time),
        _WALPROOF: lambda: _timed(side_by_side),
    }

    def sample(way: str) -> Sample:
        return {_RATE: count / ways[way](), "images": count}

    samples = context.interleave("crash-images", list(ways), sample, 3)
    place = "in memory" if box.fast_root != box.root else "in TMPDIR"
    rows = tuple(measuring.row(way, place, each) for way, each in samples.items())
    title = f"Crash images of {_SCENARIO} on PostgreSQL {harness.installed.version}"
    ratio = measuring.ratio(samples[_WALPROOF], samples[_SCRIPT], _RATE)
    return Finding(ratio, [Table(title, "folders", rows, (_RATE,))])


BENCHMARK = Benchmark(
    "crash-images",
    "Images judged a second, walproof ÷ copy, start, the same checks and stop, one after another.",
    3,
    lambda context: sandbox.within(lambda box: _measure(context, box)),
)
