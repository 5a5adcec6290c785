"""How fast crash images are judged, against a script that copies, starts, checks and stops."""

import contextlib
import os
import shlex
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from walproof import measuring
from walproof.bench.postgres import judging
from walproof.cluster import sandbox
from walproof.cluster.node import Node, StartFailed, lock_line
from walproof.cluster.sandbox import Sandbox
from walproof.cluster.settings import Settings, as_arguments
from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.measuring import Benchmark, Context, Finding, Sample
from walproof.pg.harness import Harness
from walproof.pg.run.recording import Recording
from walproof.pg.search import trial
from walproof.pg.search.reference import Reference
from walproof.results import Table
from walproof.tools import parallel

_ONE_QUERY = 'echo "SELECT count(*) FROM commits" | "$@"'
_SCRIPT, _ALONE, _WALPROOF = "cp and pg_ctl", "walproof, one point at a time", "walproof"
_FLOOR = "single-user mode, no checks"


class _ScriptedNode(Node):
    """Copied with cp, and started and stopped with pg_ctl."""

    def __init__(self, harness: Harness, source: Node) -> None:
        super().__init__(harness.box, harness.installed, fast=True)
        self._source = source

    def install(self, image: Image, recorded: bool = False) -> None:
        status, said = self._sandbox.run(["cp", "-a", self._source.data, self.data])
        if status:
            raise NoVerdict(f"cp failed: {said}")

    def digests(self, ignores: Callable[[str], object]) -> dict[str, bytes]:
        """They only serve to skip work, so the script does not pay for them."""
        return {}

    def start(
        self,
        settings: Settings,
        environment: Mapping[str, str] | None = None,
        patience: float | None = None,
        waits: bool = True,
    ) -> None:
        self.starts += 1
        options = shlex.join(self.arguments(settings))
        if self._pg_ctl("start", "-l", self.folder / "server.log", "-o", options):
            raise StartFailed(self.last_words())
        # In archive recovery, pg_ctl returns while redo is still going on.
        while self._status() != [b"ready"]:
            if not self._status() or self._sandbox.cancelled.is_set():
                raise StartFailed(self.last_words())
            time.sleep(0.004)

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


class _ScriptedReference(Reference):
    def __init__(self, harness: Harness, image: Image, settings: Settings, source: Node) -> None:
        self._source = source
        super().__init__(harness, image, settings)

    def _create_node(self) -> Node:
        return _ScriptedNode(self._harness, self._source)


def _by_script(harness: Harness, recorded: Recording, images: Sequence[Image]) -> float:
    """Seconds. The script gets each image as a folder, on the file system that walproof uses."""
    seconds = 0.0
    for image in images:
        case, replayed = recorded.case(image), recorded.reference(image)
        assert replayed
        with _folder_of(harness, image) as crashed, _folder_of(harness, replayed) as start:
            began = time.monotonic()
            with (
                _ScriptedNode(harness, crashed) as node,
                _ScriptedReference(harness, replayed, case.settings, start) as reference,
            ):
                node.install(image)
                fresh = trial.Trials(harness, set())
                judging.must_hold(trial.Trial(fresh, case, image, node, reference).run())
            seconds += time.monotonic() - began
    return seconds


def _bare(harness: Harness, recorded: Recording, images: Sequence[Image]) -> float:
    """Seconds for a start, redo, one query and a stop, on every core. Laying out is not timed."""

    def recover(image: Image) -> float:
        with _folder_of(harness, image) as node:
            settings = as_arguments({**recorded.settings, "fsync": "off"})
            program = str(harness.installed.bin / "postgres")
            single = [program, "--single", "-D", str(node.data), *settings]
            began = time.monotonic()
            status, said = harness.box.run(["sh", "-c", _ONE_QUERY, "sh", *single, "postgres"])
            if status:
                raise NoVerdict(f"a recovery in single-user mode failed:\n{said}")
            return time.monotonic() - began

    return sum(map(recover, images)) / parallel.cores()


@contextlib.contextmanager
def _folder_of(harness: Harness, image: Image) -> Iterator[Node]:
    with Node(harness.box, harness.installed, "given", fast=True) as node:
        node.install(image)
        yield node


def _measure(context: Context, box: Sandbox) -> Finding:
    with judging.recorded(box, context.bin_dir) as (harness, recorded):
        points = context.scaled(judging.POINTS)
        images = [image for group in judging.groups(recorded, points) for image in group]
        ways: dict[str, Callable[[], float]] = {
            _SCRIPT: lambda: _by_script(harness, recorded, images),
            _ALONE: lambda: judging.timed(harness, recorded, points, 1)[0],
            _WALPROOF: lambda: judging.timed(harness, recorded, points, parallel.cores())[0],
            _FLOOR: lambda: _bare(harness, recorded, images),
        }

        def sample(way: str) -> Sample:
            return {judging.RATE: len(images) / ways[way](), "images": len(images)}

        samples = context.interleave("crash-images", list(ways), sample, 3)
    place = "in memory" if box.fast_root != box.root else "in TMPDIR"
    rows = tuple(measuring.row(way, place, each) for way, each in samples.items())
    title = f"Crash images of {judging.SCENARIO} on PostgreSQL {harness.installed.version}"
    ratio, of_floor = (
        measuring.ratio(samples[_WALPROOF], samples[way], judging.RATE) for way in (_SCRIPT, _FLOOR)
    )
    remark = f"That is {of_floor.median:.2f} of the rate of bare recoveries on every core."
    return Finding(ratio, [Table(title, "folders", rows, (judging.RATE,))], remark=remark)


BENCHMARK = Benchmark(
    "crash-images",
    "Distinct images judged a second, walproof ÷ copy, start, the same checks and stop, in turn.",
    12,
    lambda context: sandbox.within(lambda box: _measure(context, box)),
)
