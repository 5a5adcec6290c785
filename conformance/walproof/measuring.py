"""What the benchmarks share: interleaved repeats, and ratios taken within each repeat."""

import statistics
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from walproof import progress
from walproof.results import Figure, Row, Table

Case = TypeVar("Case", bound=Hashable)
Shared = TypeVar("Shared")

# What one run measured, by the name under which it is shown.
Sample = Mapping[str, float]


@dataclass(frozen=True)
class Context:
    scratch: Path
    bin_dir: Path | None = None
    # In place of each benchmark's own number.
    repeats: int | None = None
    # Tests shrink the work with this.
    scale: float = 1.0
    # The build without the patch.
    base_dir: Path | None = None
    _shared: dict[str, Any] = field(default_factory=dict)

    def scaled(self, amount: int) -> int:
        return max(1, round(amount * self.scale))

    def once(self, name: str, measure: Callable[[], Shared]) -> Shared:
        """For runs that several benchmarks read."""
        if name not in self._shared:
            self._shared[name] = measure()
        shared: Shared = self._shared[name]
        return shared

    def interleave(
        self, label: str, cases: Sequence[Case], run: Callable[[Case], Sample], repeats: int
    ) -> dict[Case, list[Sample]]:
        """Each repeat runs every case. Every other one goes backwards, so that drift cancels."""
        samples: dict[Case, list[Sample]] = {case: [] for case in cases}
        repeats = self.repeats or repeats
        for repeat in range(repeats):
            progress.say(f"bench {label}: repeat {repeat + 1} of {repeats}, {len(cases)} cases")
            for case in reversed(cases) if repeat % 2 else cases:
                samples[case].append(run(case))
        return samples


@dataclass(frozen=True)
class Finding:
    ratio: Figure
    tables: Sequence[Table]
    # For a benchmark whose target depends on what it finds to run.
    target: float | None = None
    # What the reader should know beside the ratio.
    remark: str | None = None
    # A condition other than the ratio that is not met.
    shortfall: str | None = None


@dataclass(frozen=True)
class Benchmark:
    name: str
    # Says what is divided by what.
    purpose: str
    target: float
    run: Callable[[Context], Finding]
    needs_bin: bool = False
    needs_base: bool = False


def figure(values: Sequence[float]) -> Figure:
    median, low, high = statistics.median(values), min(values), max(values)
    return Figure(*(float(f"{value:.4g}") for value in (median, low, high)))


def ratio(over: Sequence[Sample], under: Sequence[Sample], name: str) -> Figure:
    return figure([a[name] / b[name] for a, b in zip(over, under, strict=True)])


def row(series: str, at: str | float, samples: Sequence[Sample]) -> Row:
    return Row(series, at, {name: figure([each[name] for each in samples]) for name in samples[0]})
