"""How many crash images it takes to confirm a fault, with and without the I/O spec's aim."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from random import Random
from typing import NamedTuple

from walproof import measuring
from walproof.crash import sampling
from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.measuring import Benchmark, Context, Finding, Sample
from walproof.pg import catalogue, installation, recording, recovery, sandbox, search
from walproof.pg.io import aim, breaches, events
from walproof.pg.recording import Recording
from walproof.pg.recovery import Failure
from walproof.pg.sandbox import Sandbox
from walproof.pg.settings import parse
from walproof.results import Table
from walproof.traces.checker import Checkers

_RANDOM, _AIMED, _CUT_OFF = "random images", "aimed images", "random searches cut off"
_MOST_RANDOM_IMAGES = 60
# A random search varies so much that the median of a few would be luck.
_REPEATS = 15


class Fault(NamedTuple):
    # Each NAME=VALUE, with spaces between.
    settings: str
    scenario: str

    def __str__(self) -> str:
        return f"{self.settings} in {self.scenario}"


# Faults of any build. The ratio is of the first: torn pages are what the proposals are about, and
# that scenario is the nearest to a server's usual work.
FAULTS = (
    Fault("full_page_writes=off", "storage-checkpoints"),
    Fault("full_page_writes=off", "storage-eviction"),
    Fault("fsync=off", "storage-checkpoints"),
    Fault("data_sync_retry=on", "storage-failed-fsync"),
)
_BUFFER = "double_write_buffer"
_FAULTS_OF_THE_BUFFER = (
    Fault(f"{_BUFFER}=on", "storage-eviction"),
    Fault(f"{_BUFFER}=on {_BUFFER}_size=1", "storage-second-crash"),
)


def until_damage(images: Iterable[Image], recover: Callable[[Image], Failure | None]) -> int | None:
    """Counts up to the first that fails twice. One at a time, so that the cores do not count."""
    for count, image in enumerate(images, 1):
        if search.confirmed(recover, image):
            return count
    return None


def _aimed(recorded: Recording, checkers: Checkers) -> Iterator[Image]:
    """In the order of `walproof pg`."""
    decoded = events.decode(recorded.history)
    for of_rule in breaches.by_rule(decoded.trace, checkers):
        yield from aim.images(recorded.history, recorded.span, decoded, of_rule)


def _measure(context: Context, box: Sandbox) -> Finding:
    installed = installation.identify(box, installation.locate(context.bin_dir))
    cluster, seeds = recording.prepare(box, installed, {}), itertools.count()
    _, known = box.run([installed.bin / "postgres", "--describe-config"])
    faults = [*FAULTS, *(_FAULTS_OF_THE_BUFFER if _BUFFER in known.split() else ())]
    most = context.scaled(_MOST_RANDOM_IMAGES)

    def run(fault: Fault) -> Sample:
        random, scenario = Random(next(seeds)), catalogue.storage(fault.scenario)
        settings = parse(fault.settings.split())
        recorded = recording.record(box, installed, cluster, scenario, settings, random)
        recover = functools.partial(recovery.recover, box, installed, recorded)
        if (aimed := until_damage(_aimed(recorded, checkers), recover)) is None:
            raise NoVerdict(f"no aimed crash did damage with {fault}")
        drawn = sampling.shuffled(recorded.history, recorded.span, most, random)
        unaimed = until_damage(drawn, recover)
        return {_RANDOM: unaimed or most, _AIMED: aimed, _CUT_OFF: int(unaimed is None)}

    with Checkers() as checkers:
        samples = context.interleave("aimed-crashes", faults, run, _REPEATS)
    rows = tuple(
        measuring.row(fault.settings, fault.scenario, each) for fault, each in samples.items()
    )
    remark = f"The ratio is of {FAULTS[0]}."
    for fault in faults:
        if any(each[_CUT_OFF] for each in samples[fault]):
            remark += f" With {fault}, a random search was cut off at {most}: a lower bound."
    title = f"Crash images until the first confirmed damage, on PostgreSQL {installed.version}"
    return Finding(
        measuring.figure([each[_RANDOM] / each[_AIMED] for each in samples[FAULTS[0]]]),
        [Table(title, "scenario", rows, (_RANDOM, _AIMED))],
        remark=remark,
    )


BENCHMARK = Benchmark(
    "aimed-crashes",
    "Crash images until the first confirmed damage, random ÷ aimed by the I/O spec.",
    10,
    lambda context: sandbox.within(lambda box: _measure(context, box)),
)
