"""How fast crash images are judged, against a script that copies, starts, checks and stops."""

import contextlib
import functools
import os
import shlex
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from random import Random

from walproof import measuring
from walproof.crash import sampling
from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.measuring import Benchmark, Context, Finding, Sample
from walproof.pg import catalogue, installation, recording, recovery, sandbox, search
from walproof.pg.installation import Installation
from walproof.pg.recording import Recording
from walproof.pg.recovery import Failure
from walproof.pg.sandbox import Sandbox
from walproof.pg.server import Server, StartFailed
from walproof.pg.settings import Settings
from walproof.results import Table

_RATE = "images/s"
_SCENARIO, _IMAGES = "storage-checkpoints", 16
_SCRIPT, _ALONE, _WALPROOF = "cp and pg_ctl", "walproof, one at a time", "walproof"


class _ScriptedServer(Server):
    """Started and stopped with pg_ctl."""

    @contextlib.contextmanager
    def running(
        self, settings: Settings, environment: Mapping[str, str] | None = None
    ) -> Iterator[None]:
        try:
            options = shlex.join(self.arguments(settings))
            if self._pg_ctl("start", "-l", self._folder / "server.log", "-o", options):
                raise StartFailed(self.complaint())
            yield
        finally:
            self._quit()

    def shut_down(self) -> None:
        if self._pg_ctl("stop", "-m", "fast"):
            raise NoVerdict(f"pg_ctl could not stop the server:\n{self.complaint()}")

    def _pg_ctl(self, *arguments: str | Path) -> int:
        return self._sandbox.run([self._bin / "pg_ctl", "-D", self.data, *arguments])[0]

    def _quit(self) -> None:
        """By signal, since the sandbox runs nothing once it is cancelled."""
        deadline = time.monotonic() + sandbox.GRACE_SECONDS
        with contextlib.suppress(ProcessLookupError):
            while (pid := self._lock_file_line(1)) and time.monotonic() < deadline:
                os.kill(int(pid[0]), signal.SIGQUIT)
                time.sleep(0.01)


def _by_script(
    box: Sandbox, installed: Installation, recorded: Recording, images: Iterator[Image]
) -> float:
    """Seconds. The script gets each image as a folder, on the file system that walproof uses."""
    seconds = 0.0
    for image in images:
        with box.folder(fast=True) as given:
            image.write(given / "data", box.owner)
            began = time.monotonic()
            with box.folder(fast=True) as folder:
                server = _ScriptedServer(box, installed, folder)
                status, said = box.run(["cp", "-a", given / "data", server.data])
                if status:
                    raise NoVerdict(f"cp failed: {said}")
                _must_hold(recovery.judge_folder(server, recovery.case_of(recorded, image), image))
            seconds += time.monotonic() - began
    return seconds


def _must_hold(failure: Failure | None) -> None:
    if failure:
        raise NoVerdict(f"an image fails, which cuts its checks short:\n{failure.violation.cause}")


def _timed(work: Callable[[], None]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began


def _measure(context: Context, box: Sandbox) -> Finding:
    installed = installation.identify(box, installation.locate(context.bin_dir))
    cluster, count = recording.prepare(box, installed, {}), context.scaled(_IMAGES)
    scenario = catalogue.storage(_SCENARIO)
    recorded = recording.record(box, installed, cluster, scenario, {}, Random(0))
    recover = functools.partial(recovery.recover, box, installed, recorded)

    def images() -> Iterator[Image]:
        return sampling.images(recorded.history, recorded.span, count, Random(0))

    def one_at_a_time() -> None:
        for image in images():
            _must_hold(recover(image))

    def side_by_side() -> None:
        found = search.first_failure(images(), recover, lambda _count: None)
        _must_hold(found.failure)
        if found.judged != count:
            raise NoVerdict(found.doubt or "not every image was judged")

    ways: dict[str, Callable[[], float]] = {
        _SCRIPT: lambda: _by_script(box, installed, recorded, images()),
        _ALONE: lambda: _timed(one_at_a_time),
        _WALPROOF: lambda: _timed(side_by_side),
    }

    def run(way: str) -> Sample:
        return {_RATE: count / ways[way](), "images": count}

    samples = context.interleave("crash-images", list(ways), run, 3)
    place = "in memory" if box.fast_root != box.root else "in TMPDIR"
    rows = tuple(measuring.row(way, place, each) for way, each in samples.items())
    title = f"Crash images of {_SCENARIO} on PostgreSQL {installed.version}"
    ratio = measuring.ratio(samples[_WALPROOF], samples[_SCRIPT], _RATE)
    return Finding(ratio, [Table(title, "folders", rows, (_RATE,))])


BENCHMARK = Benchmark(
    "crash-images",
    "Images judged a second, walproof ÷ copy, start, the same checks and stop, one after another.",
    3,
    lambda context: sandbox.within(lambda box: _measure(context, box)),
)
