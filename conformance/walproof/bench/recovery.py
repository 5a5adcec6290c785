"""Throughput against recovery time. A mode can buy the one with the other, by rarer checkpoints."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from walproof import measuring
from walproof.bench import transactions
from walproof.bench.driver import BUFFER, COMPRESSORS, PROTECTIONS, Setup
from walproof.bench.transactions import RECOVERY, THROUGHPUT
from walproof.device import LIMITED
from walproof.measuring import Benchmark, Context, Finding, Sample
from walproof.results import Table

# Transactions between checkpoints. 0 stands for the frequent ones of the other benchmarks.
_INTERVALS = (0, 20_000, 40_000)


def throughput_within(milliseconds: float, runs: Sequence[Sample]) -> float | None:
    """The most that a mode gives if it must recover so soon, by straight lines between its runs."""
    reached = [run[THROUGHPUT] for run in runs if run[RECOVERY] <= milliseconds]
    for quick, slow in itertools.permutations(runs, 2):
        if quick[RECOVERY] <= milliseconds < slow[RECOVERY]:
            share = (milliseconds - quick[RECOVERY]) / (slow[RECOVERY] - quick[RECOVERY])
            reached.append(quick[THROUGHPUT] + share * (slow[THROUGHPUT] - quick[THROUGHPUT]))
    return max(reached, default=None)


def at_equal_recovery(buffer: Sequence[Sample], rivals: Sequence[Sequence[Sample]]) -> float:
    """At the shortest recovery time that the buffer and a rival can both keep."""
    shortest = max(
        min(run[RECOVERY] for run in buffer),
        min(run[RECOVERY] for runs in rivals for run in runs),
    )
    ours, *theirs = (throughput_within(shortest, runs) or 0 for runs in (buffer, *rivals))
    return ours / max(theirs)


def _measure(context: Context) -> Finding:
    def run(case: tuple[str, int]) -> Sample:
        setup = Setup(case[0], LIMITED)
        if case[1]:
            setup = replace(setup, after_wal=0, after_transactions=case[1])
        return transactions.run(context, setup, with_recovery=True)

    samples = context.interleave("recovery", [*itertools.product(PROTECTIONS, _INTERVALS)], run, 3)

    def repeats_of(mode: str) -> list[Sequence[Sample]]:
        return [*zip(*(samples[mode, interval] for interval in _INTERVALS), strict=True)]

    repeats = zip(repeats_of(BUFFER), *map(repeats_of, COMPRESSORS), strict=True)
    ratio = measuring.figure([at_equal_recovery(buffer, rivals) for buffer, *rivals in repeats])
    rows = [measuring.row(mode, 0, each) for (mode, _), each in samples.items()]
    placed = tuple(structs.replace(row, at=row.figures[RECOVERY].median) for row in rows)
    title = f"Throughput against recovery time, {LIMITED}"
    return Finding(ratio, [Table(title, RECOVERY, placed, (THROUGHPUT,))])


BENCHMARKS = (
    Benchmark(
        "dwb-same-recovery",
        "Throughput, double_writes ÷ the better of lz4 and zstd, with checkpoints set for equal "
        f"recovery time, {LIMITED}.",
        1.05,
        _measure,
    ),
)
