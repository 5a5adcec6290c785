"""How the rate of crash images, and the memory that it takes, follow the size of the data."""

import contextlib
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from walproof import measuring
from walproof.bench.postgres import judging
from walproof.cluster import sandbox
from walproof.executor import child
from walproof.measuring import Benchmark, Context, Finding, Sample
from walproof.pg.workloads import tables
from walproof.results import Table
from walproof.tools import parallel

_TIMES = 10
_PEAK, _SIZE = "peak MB", "table MB"
# Every transaction changes one of these rows, so that no check can leave the table out.
_MORE_ROWS = """
    CREATE TABLE more (LIKE items INCLUDING INDEXES);
    INSERT INTO more SELECT key + {rows} * copy, stamp, tag, payload
    FROM items, generate_series(0, {copies} - 1) copy;
    CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN UPDATE more SET tag = NEW.stamp WHERE key = NEW.stamp % {rows}; RETURN NULL; END';
    CREATE TRIGGER touch AFTER INSERT ON commits FOR EACH ROW EXECUTE FUNCTION touch();
"""


@dataclass(frozen=True)
class Session:
    """Its one task is the number of crash points."""

    bin_dir: Path | None
    times: int

    @contextlib.contextmanager
    def open(self, cancelled: threading.Event, cores: int) -> Iterator[Callable[[int], Sample]]:
        with sandbox.opened(cancelled) as box:
            setup = box.root / "more.sql"
            rows = len(tables.LOADED_KEYS)
            setup.write_text(_MORE_ROWS.format(rows=rows, copies=self.times - 1))
            with judging.recorded(box, self.bin_dir, setup) as (harness, recorded):
                names, files = recorded.glossary.relations, recorded.base.image.files
                size = sum(len(files[p]) for p in names if names[p] in ("items", "more")) / 2**20

                def judge(points: int) -> Sample:
                    seconds, images = judging.timed(harness, recorded, points, cores)
                    [peak] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
                    return {judging.RATE: images / seconds, _PEAK: int(peak) / 1024, _SIZE: size}

                yield judge


def _measure(context: Context, cancelled: threading.Event) -> Finding:
    def sample(times: int) -> Sample:
        process = child.Process(Session(context.bin_dir, times))
        with process.open(cancelled, parallel.cores()) as judge:
            measured: Sample = judge(context.scaled(judging.POINTS))
        return measured

    samples = context.interleave("image-scaling", [1, _TIMES], sample, 3)
    rows = tuple(measuring.row("walproof", times, each) for times, each in samples.items())
    ratio, growth = (measuring.ratio(samples[_TIMES], samples[1], n) for n in (judging.RATE, _PEAK))
    said = f"walproof's peak memory grows {growth.median:.2f} times."
    return Finding(
        ratio,
        [
            Table(
                f"Crash images of {judging.SCENARIO}", "times the rows", rows, (judging.RATE, _PEAK)
            )
        ],
        remark=said if growth.median <= 2 else None,
        shortfall=said if growth.median > 2 else None,
    )


BENCHMARK = Benchmark(
    "image-scaling",
    f"Images a second, with {_TIMES} times the rows ÷ as usual, in twice the memory or less.",
    0.5,
    lambda context: parallel.interruptibly(lambda cancelled: _measure(context, cancelled)),
)
