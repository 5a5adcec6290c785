"""An immediate checkpoint of one dirty table, with and without write combining."""

from collections.abc import Mapping
from dataclasses import replace

from walproof import measuring
from walproof.bench import driver
from walproof.bench.driver import Setup
from walproof.device import BARE, LIMITED, Device
from walproof.measuring import Benchmark, Context, Finding, Sample
from walproof.results import Table

_TIME, _PROCESSOR = "checkpoint ms", "processor ms"
_TABLE = Setup(protection="full_pages", pool=16_384)
_SINGLE, _COMBINED, _PLAIN = "single writes", "combined writes", "plain pwritev"
# The engine lets the device start early. Against this, that hides none of its own work.
_HINTED = "pwritev with early write-back"
_COLD_SINGLE, _COLD_COMBINED = "single, not in the OS cache", "combined, not in the OS cache"
_WAYS = {
    _SINGLE: ("checkpoint", replace(_TABLE, combine=1)),
    _COMBINED: ("checkpoint", _TABLE),
    _PLAIN: ("plain", _TABLE),
    _HINTED: ("hinted", _TABLE),
    _COLD_SINGLE: ("checkpoint", replace(_TABLE, combine=1, uncached=True)),
    _COLD_COMBINED: ("checkpoint", replace(_TABLE, uncached=True)),
    "combined, in place": ("checkpoint", replace(_TABLE, in_place=True)),
    "combined, double_writes": ("checkpoint", replace(_TABLE, protection="double_writes")),
}


def _measure(context: Context, device: Device, repeats: int) -> Mapping[str, list[Sample]]:
    def run(way: str) -> Sample:
        command, setup = _WAYS[way]
        with driver.stage(context, replace(setup, device=device)) as stage:
            ran = stage.run(command, stage.new_store("store"))
        return {
            _TIME: 1e3 * ran["seconds"],
            _PROCESSOR: 1e3 * ran["processor_seconds"],
            "data writes": ran["writes"],
            "data MB": ran["write_bytes"] / 1e6,
        }

    label = f"checkpoints, {device}"
    return context.once(label, lambda: context.interleave(label, list(_WAYS), run, repeats))


def _against_combined(way: str, context: Context) -> Finding:
    measured = {BARE: _measure(context, BARE, 11), LIMITED: _measure(context, LIMITED, 3)}
    tables, ratios = [], {}
    for device, samples in measured.items():
        rows = tuple(measuring.row(name, "engine", each) for name, each in samples.items())
        tables.append(Table(f"An immediate checkpoint, {device}", "", rows, (_TIME,)))
        ratios[device] = measuring.ratio(samples[way], samples[_COMBINED], _TIME)
    remark = f"With the device {LIMITED}, the ratio is {ratios[LIMITED].median:.2f}."
    if way == _SINGLE:
        used = measuring.ratio(measured[BARE][way], measured[BARE][_COMBINED], _PROCESSOR)
        remark += f" In processor time on the bare device it is {used.median:.2f}."
        cold = measuring.ratio(measured[BARE][_COLD_SINGLE], measured[BARE][_COLD_COMBINED], _TIME)
        remark += f" For pages that have left the OS cache it is {cold.median:.2f}."
    if way == _PLAIN:
        hinted = measuring.ratio(measured[BARE][_HINTED], measured[BARE][_COMBINED], _TIME)
        remark += f" On the bare device, against {_HINTED}, it is {hinted.median:.2f}."
    return Finding(ratios[BARE], tables, remark=remark)


BENCHMARKS = (
    Benchmark(
        "write-combining",
        "Time of an immediate checkpoint, single ÷ combined writes, on the bare device.",
        1.2,
        lambda context: _against_combined(_SINGLE, context),
    ),
    Benchmark(
        "checkpoint-vs-device",
        "Time of plain pwritev and fdatasync ÷ a checkpoint of the same bytes, on the bare device.",
        0.8,
        lambda context: _against_combined(_PLAIN, context),
    ),
)
