"""How large the double-write buffer has to be."""

import itertools

from walproof import measuring
from walproof.bench import transactions
from walproof.bench.driver import LATENCIES_TO_FILL, Setup, slots_by_rule
from walproof.bench.transactions import FSYNCS, THROUGHPUT
from walproof.device import LIMITED, Device
from walproof.measuring import Benchmark, Context, Finding, Sample
from walproof.results import Table

_SLOTS = (32, 128, 512, 2048, 8192)
# The rule was fitted to the first two, and the third tests it.
_DEVICES = (LIMITED, Device(500, 2.0), Device(250, 0.25))


def _measure(context: Context) -> Finding:
    def run(case: tuple[Device, int]) -> Sample:
        return transactions.run(
            context, Setup("double_writes", case[0], slots=case[1], milliseconds=1500)
        )

    sizes = {device: sorted({*_SLOTS, slots_by_rule(device)}) for device in _DEVICES}
    cases = [*itertools.chain(*(itertools.product([d], slots) for d, slots in sizes.items()))]
    samples = context.interleave("slots", cases, run, 3)
    rows = {case: measuring.row(str(case[0]), case[1], each) for case, each in samples.items()}
    ratios = []
    for device, slots in sizes.items():
        best = max(slots, key=lambda size: rows[device, size].figures[THROUGHPUT].median)
        by_rule = samples[device, slots_by_rule(device)]
        ratios.append(measuring.ratio(by_rule, samples[device, best], THROUGHPUT))
    table = Table("By the buffer's size", "slots", tuple(rows.values()), (THROUGHPUT, FSYNCS))
    remark = f"The rule gives {', '.join(str(slots_by_rule(d)) for d in _DEVICES)} slots."
    return Finding(min(ratios, key=lambda each: each.median), [table], remark=remark)


BENCHMARKS = (
    Benchmark(
        "dwb-size",
        f"Throughput with a buffer of {LATENCIES_TO_FILL} times bandwidth times latency ÷ with the "
        "best size, on the worst of three limited devices.",
        0.9,
        _measure,
    ),
)
