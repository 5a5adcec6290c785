"""The double-write buffer against full-page writes, compressed or not, and against neither."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from walproof import measuring
from walproof.bench import transactions
from walproof.bench.driver import (
    BUFFER,
    COMPRESSIBLE,
    COMPRESSORS,
    INCOMPRESSIBLE,
    PROTECTIONS,
    Setup,
)
from walproof.bench.transactions import CYCLE, P99, THROUGHPUT, TOTAL_BYTES, WAL_BYTES
from walproof.device import BARE, LIMITED, Device
from walproof.measuring import Benchmark, Context, Finding, Sample
from walproof.results import Table

_MAIL = Setup(device=LIMITED)
_MAIL_IS = f"frequent checkpoints, data larger than the pool, {LIMITED}"
_COMPRESSED = ("pglz", "lz4", "zstd")
_FITTING_PAGES = 1024
_RARE_TRANSACTIONS = 30_000
_PLOTTED = (THROUGHPUT, TOTAL_BYTES)

Sweep = dict[tuple[str, float], list[Sample]]


def _as_in_the_mail(context: Context) -> Mapping[str, list[Sample]]:
    def run(protection: str) -> Sample:
        return transactions.run(context, replace(_MAIL, protection=protection, milliseconds=2000))

    return context.once("mail", lambda: context.interleave("modes", list(PROTECTIONS), run, 5))


def _compare(over: str, under: str, figure: str, context: Context) -> Finding:
    samples = _as_in_the_mail(context)
    rows = [measuring.row(name, "engine", samples[name]) for name in (over, under)]
    table = Table(f"With {_MAIL_IS}", "", tuple(rows), (figure, TOTAL_BYTES))
    return Finding(measuring.ratio(samples[over], samples[under], figure), [table])


def _sweep(
    context: Context,
    axis: str,
    protections: Sequence[str],
    points: Sequence[float],
    setup_at: Callable[[float], Setup],
) -> Sweep:
    def run(case: tuple[str, float]) -> Sample:
        return transactions.run(context, replace(setup_at(case[1]), protection=case[0]))

    cases = [(protection, point) for point in points for protection in protections]
    return context.interleave(axis, cases, run, 3)


def _table(title: str, axis: str, sweep: Sweep) -> Table:
    rows = [measuring.row(series, at, samples) for (series, at), samples in sweep.items()]
    return Table(title, axis, tuple(rows), _PLOTTED)


def _ratios(sweep: Sweep, over: str, under: str) -> dict[float, float]:
    points = dict.fromkeys(point for _, point in sweep)
    return {
        at: measuring.ratio(sweep[over, at], sweep[under, at], THROUGHPUT).median for at in points
    }


def crossing(ratios: Mapping[float, float], level: float, unit: str) -> str:
    """Where a ratio passes a level, by a straight line between the two points around it."""
    for (left, a), (right, b) in itertools.pairwise(ratios.items()):
        if (a < level) != (b < level):
            at = left + (right - left) * (level - a) / (b - a)
            return f"{'rises above' if a < level else 'falls below'} {level:g} at {at:.0f} {unit}"
    side = "below" if max(ratios.values()) < level else "above"
    return f"stays {side} {level:g} from {min(ratios):g} to {max(ratios):g} {unit}"


def _by_bandwidth(context: Context) -> Sweep:
    def setup_at(megabytes: float) -> Setup:
        return replace(_MAIL, device=Device(int(megabytes), LIMITED.latency_ms))

    protections, speeds = ("full_pages", *COMPRESSORS, BUFFER), (60, 125, 250, 500)
    return context.once(
        "bandwidth", lambda: _sweep(context, "bandwidth", protections, speeds, setup_at)
    )


def _with_bandwidth(under: str, level: float, context: Context) -> Finding:
    found, sweep = _compare(BUFFER, under, THROUGHPUT, context), _by_bandwidth(context)
    pair = {case: samples for case, samples in sweep.items() if case[0] in (BUFFER, under)}
    table = _table(f"By bandwidth, at {LIMITED.latency_ms:g} ms", "MB/s", pair)
    remark = f"The ratio {crossing(_ratios(pair, BUFFER, under), level, 'MB/s')}."
    return replace(found, tables=[*found.tables, table], remark=remark)


def _against_off(context: Context) -> Finding:
    """A checkpoint that overruns lets more changes share a write, so off gets as long a cycle."""
    setup = replace(_MAIL, milliseconds=2000)
    samples: dict[str, list[Sample]] = {BUFFER: [], "off": []}
    for _ in range(context.repeats or 5):
        buffer = transactions.run(context, replace(setup, protection=BUFFER))
        as_long = round(buffer[CYCLE] * buffer[WAL_BYTES] / context.scale)
        samples[BUFFER].append(buffer)
        samples["off"].append(transactions.run(context, replace(setup, after_wal=as_long)))
    rows = tuple(measuring.row(name, "engine", each) for name, each in samples.items())
    table = Table(f"With {_MAIL_IS}", "", rows, _PLOTTED)
    return Finding(measuring.ratio(samples[BUFFER], samples["off"], THROUGHPUT), [table])


def _best_compressor(samples: Mapping[str, list[Sample]]) -> str:
    def speed(name: str) -> float:
        return measuring.figure([each[THROUGHPUT] for each in samples[name]]).median

    return max(COMPRESSORS, key=speed)


def _against_compressors(context: Context) -> Finding:
    best = _best_compressor(_as_in_the_mail(context))
    found = _with_bandwidth(best, 1, context)
    return replace(found, remark=f"The better compressor is {best}. {found.remark}")


def _with_random_rows(context: Context) -> Finding:
    def run(protection: str) -> Sample:
        setup = replace(_MAIL, protection=protection, noise=INCOMPRESSIBLE, milliseconds=2000)
        return transactions.run(context, setup)

    samples = context.interleave("random rows", [*COMPRESSORS, BUFFER], run, 3)
    best = _best_compressor(samples)
    rows = tuple(measuring.row(name, "engine", each) for name, each in samples.items())
    table = Table(f"With random rows, {_MAIL_IS}", "", rows, _PLOTTED)
    ratio = measuring.ratio(samples[BUFFER], samples[best], THROUGHPUT)
    return Finding(ratio, [table], remark=f"The better compressor is {best}.")


def _workloads(device: Device) -> dict[str, Setup]:
    frequent = replace(_MAIL, device=device, milliseconds=600)
    rare = replace(frequent, after_wal=0, after_transactions=_RARE_TRANSACTIONS)
    return {
        "frequent, fits": replace(frequent, pages=_FITTING_PAGES),
        "frequent, spills": frequent,
        "rare, fits": replace(rare, pages=_FITTING_PAGES),
        "rare, spills": rare,
    }


def _everywhere(context: Context) -> Finding:
    """Only a compressor can tell one kind of row from the other."""
    series = {name: (name, COMPRESSIBLE) for name in PROTECTIONS}
    series |= {f"{name}, random rows": (name, INCOMPRESSIBLE) for name in _COMPRESSED}
    tables, ratios = [], {}
    for device in (BARE, LIMITED):
        workloads = _workloads(device)

        def run(case: tuple[str, str], workloads: Mapping[str, Setup] = workloads) -> Sample:
            protection, noise = series[case[1]]
            setup = replace(workloads[case[0]], protection=protection, noise=noise)
            return transactions.run(context, setup, with_recovery=True, with_replay=True)

        samples = context.interleave(str(device), [*itertools.product(workloads, series)], run, 3)
        rows = tuple(measuring.row(name, at, each) for (at, name), each in samples.items())
        tables.append(Table(f"Every mode, {device}", "checkpoints, data", rows, _PLOTTED))
        for at in workloads:
            pair = samples[at, BUFFER], samples[at, "full_pages"]
            ratios[f"{at}, {device}"] = measuring.ratio(*pair, THROUGHPUT)
    worst = min(ratios, key=lambda where: ratios[where].median)
    return Finding(ratios[worst], tables, remark=f"The worst case is: {worst}.")


BENCHMARKS = (
    Benchmark(
        "dwb-wal",
        f"WAL bytes for each transaction, full_pages ÷ double_writes: {_MAIL_IS}.",
        13,
        functools.partial(_compare, "full_pages", BUFFER, WAL_BYTES),
    ),
    Benchmark(
        "dwb-vs-fpw",
        f"Throughput, double_writes ÷ full_pages: {_MAIL_IS}.",
        1.73,
        functools.partial(_with_bandwidth, "full_pages", 1.73),
    ),
    Benchmark(
        "dwb-vs-off",
        f"Throughput, double_writes ÷ off with as much WAL between checkpoints: {_MAIL_IS}.",
        0.86,
        _against_off,
    ),
    Benchmark(
        "dwb-vs-lz4",
        f"Throughput, double_writes ÷ full_pages with the better of lz4 and zstd: {_MAIL_IS}.",
        1.05,
        _against_compressors,
    ),
    Benchmark(
        "dwb-random-rows",
        f"As dwb-vs-lz4, with rows that do not compress: {_MAIL_IS}.",
        1.3,
        _with_random_rows,
    ),
    Benchmark(
        "dwb-latency",
        f"The 99th percentile of a transaction's time, full_pages ÷ double_writes: {_MAIL_IS}.",
        0.5,
        functools.partial(_compare, "full_pages", BUFFER, P99),
    ),
    Benchmark(
        "dwb-everywhere",
        "Throughput, double_writes ÷ full_pages, in the workload and device where it is lowest.",
        1,
        _everywhere,
    ),
)
