"""Draws a benchmark's tables as SVG: lines over numbers, and bars over names."""

import io
import os
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from walproof import paths
from walproof.results import Result, Row, Table

# Before its import, or it keeps its font list and reads its style outside our cache.
os.environ["MPLCONFIGDIR"] = str(paths.cache("matplotlib"))

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Text stays text, a dollar sign is no formula, and the same table gives the same file.
_STYLE: Any = {"svg.fonttype": "none", "text.parse_math": False, "svg.hashsalt": "walproof"}
_MOST_TICKS = 10
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def save(out: Path, results: Sequence[Result]) -> None:
    """As plots/NAME-N.svg."""
    for result in results:
        for number, table in enumerate(result.tables, 1):
            (out / "plots").mkdir(exist_ok=True)
            (out / "plots" / f"{result.name}-{number}.svg").write_text(svg(table), "utf-8")


def svg(table: Table) -> str:
    with matplotlib.rc_context(_STYLE):
        text = io.StringIO()
        draw(table).savefig(text, format="svg", metadata=_NO_METADATA)
    return text.getvalue()


def draw(table: Table) -> Figure:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    figure.suptitle(table.title)
    panels = figure.subplots(1, len(table.plotted), squeeze=False)[0]
    for axes, name in zip(panels, table.plotted, strict=True):
        series: dict[str, list[Row]] = {}
        for row in table.rows:
            if name in row.figures:
                series.setdefault(row.series, []).append(row)
        is_sweep = not any(isinstance(row.at, str) for row in table.rows)
        (_lines if is_sweep else _bars)(axes, series, name)
        axes.set(xlabel=table.axis, ylabel=name, ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def _heights(rows: Sequence[Row], name: str) -> tuple[list[float], list[list[float]]]:
    """The medians, and how far the lowest and the highest repeat lie from them."""
    figures = [row.figures[name] for row in rows]
    below = [max(0, each.median - each.low) for each in figures]
    above = [max(0, each.high - each.median) for each in figures]
    return [each.median for each in figures], [below, above]


def _lines(axes: Axes, series: dict[str, list[Row]], name: str) -> None:
    points = sorted({float(row.at) for rows in series.values() for row in rows})
    for label, rows in series.items():
        medians, spread = _heights(rows, name)
        places = [float(row.at) for row in rows]
        axes.errorbar(places, medians, spread, label=label, marker="o", capsize=3)
    # The points are measured, not chosen, if the series do not share them.
    if len(points) > _MOST_TICKS:
        axes.set_xlim(0, None)
        return
    if len(points) > 2 and points[0] > 0 and points[-1] > 3 * points[len(points) // 2]:
        axes.set_xscale("log")
        axes.minorticks_off()
    axes.set_xticks(points, [f"{point:,.0f}" for point in points])


def _bars(axes: Axes, series: dict[str, list[Row]], name: str) -> None:
    groups = list(dict.fromkeys(str(row.at) for rows in series.values() for row in rows))
    width = 0.8 / max(1, len(series))
    for number, (label, rows) in enumerate(series.items()):
        medians, spread = _heights(rows, name)
        places = [groups.index(str(row.at)) - 0.4 + (number + 0.5) * width for row in rows]
        axes.bar(places, medians, width, yerr=spread, label=label, error_kw={"linewidth": 1})
    axes.set_xticks(range(len(groups)), [textwrap.fill(group, 12) for group in groups])
