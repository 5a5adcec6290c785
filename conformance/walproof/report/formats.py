"""The three output formats."""

import shlex
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

import msgspec

from walproof import text
from walproof.results import (
    RESULTS_VERSION,
    Coverage,
    Event,
    Output,
    Result,
    Table,
    Widening,
    as_expected,
    has_verdict,
)
from walproof.runs import Run

# TAP and JUnit read a run of no tests as a pass.
NOTHING = Result(name="nothing was checked", outcome="not-run", seconds=0)


def as_json(output: Output, **more: object) -> str:
    results = [msgspec.structs.replace(result, run=None) for result in output.results]
    parts = msgspec.structs.asdict(output) | {"results": results} | more
    given = {name: part for name, part in parts.items() if part is not None}
    return text.json({"version": RESULTS_VERSION, **given})


def as_tap(results: Sequence[Result]) -> str:
    results = results or [NOTHING]
    lines, run = [f"1..{len(results)}"], None
    for position, result in enumerate(results, 1):
        if result.run and result.run != run:
            lines.append(f"# {heading(run := result.run)}")
        status = "ok" if as_expected(result) else "not ok"
        name = _one_line(result.name).replace("\\", "\\\\").replace("#", "\\#")
        lines.append(f"{status} {position} - {name}")
        lines += [f"# {line}" for line in story(result, full=False).splitlines()]
    return "\n".join(lines)


def as_text(results: Sequence[Result], full: bool = True, coverage: Coverage | None = None) -> str:
    """Unless `full`, an expected result takes one line."""
    lines = []
    for run, of_run in groupby(results, lambda result: result.run):
        stories = [story(result, full) for result in of_run]
        spaced = [f"{each}\n" if "\n" in each else each for each in stories]
        lines += [heading(run), *spaced] if run else spaced
    return "\n".join([*lines, *coverage_lines(coverage), summary(results)])


def coverage_lines(coverage: Coverage | None) -> list[str]:
    if not coverage:
        return []
    total, lines = len(coverage.replayed) + len(coverage.missing), []
    for verb, kinds in (("were", coverage.replayed), ("were not", coverage.missing)):
        lines.append(f"{len(kinds)} of {total} kinds of WAL record {verb} replayed after a crash.")
        # If nothing ran, the list would only bury the reason.
        if not coverage.replayed:
            break
        lines += textwrap.wrap(by_manager(kinds), 100, initial_indent="  ", subsequent_indent="  ")
    return lines


def by_manager(kinds: Iterable[str]) -> str:
    return "; ".join(
        f"{manager}: {' '.join(kind.partition('/')[2] for kind in own)}"
        for manager, own in groupby(kinds, lambda kind: kind.partition("/")[0])
    )


def heading(run: Run) -> str:
    return f"Run of {run.date:%Y-%m-%d %H:%M} UTC: {inputs(run)}"


def inputs(run: Run) -> str:
    """What tells it from its job's other runs."""
    words = shlex.join([run.job, *run.names, *_options(run)])
    return _one_line(words + (f" (PostgreSQL {run.version})" if run.version else ""))


def command(run: Run) -> str:
    """That repeats a run of `pg`, `replay`, or a command with `--models`."""
    options = {k: v for k, v in run.options.items() if k not in ("shard", "failure", "from")}
    names = [word for name in run.names for word in ["--scenario"] * (run.job == "pg") + [name]]
    names += [str(run.options["failure"])] if "failure" in run.options else []
    verb = {"own-models": "check", "own-proofs": "prove"}.get(run.job, run.job)
    others = _options(msgspec.structs.replace(run, options=options))
    return shlex.join(["walproof", verb, *names, *others])


def _options(run: Run) -> list[str]:
    words = ["--bin", run.build] if run.build else []
    for flag, settings in (("-c", run.settings), ("--standby-c", run.standby_settings)):
        words += [word for name, value in settings.items() for word in (flag, f"{name}={value}")]
    for name, given in run.options.items():
        values = [given] if isinstance(given, str) else given
        words += [word for value in values for word in (f"--{name}", value) if word != "True"]
    return words + ([] if run.seed is None else ["--seed", str(run.seed)])


def _one_line(words: str) -> str:
    return " ".join(words.split())


def as_timeline(
    result: Result, timeline: Callable[[], Iterable[Event]], style: str
) -> Iterator[str]:
    """The lines for a trace that was only read. Its timeline need not fit in memory."""
    if style == "json":
        gap = msgspec.structs.replace(result, timeline=[None])
        before, _, after = as_json(Output([gap])).rpartition("null")
        before, _, indent = before.rpartition("\n")
        for event in timeline():
            yield before
            before = f"{indent}{msgspec.json.encode(event).decode()},"
        yield before.removesuffix(",") + after
    elif style == "tap":
        yield "1..1\nnot ok 1 - shown, not checked"
        yield from (f"# {line}" for line in _timeline_lines(timeline))
    else:
        yield from _timeline_lines(timeline)


def _timeline_lines(timeline: Callable[[], Iterable[Event]]) -> Iterator[str]:
    actors = noted = 0
    for event in timeline():
        actors = max(actors, len(event.actor))
        noted = max(noted, len(event.does) if event.note else 0)
    for event in timeline():
        yield f"{event.step:4}  {event.actor:{actors}}  {event.does:{noted}}  {event.note}".rstrip()


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def main_figures(table: Table) -> list[str]:
    """All but the counters for each kind of file, whose names have a colon."""
    names = dict.fromkeys(name for row in table.rows for name in row.figures)
    return [name for name in names if ":" not in name]


def _table_lines(table: Table) -> list[str]:
    names = main_figures(table)
    cells = [[table.axis, "", *names]]
    for row in table.rows:
        medians = [number(row.figures[n].median) if n in row.figures else "" for n in names]
        cells.append([row.at if isinstance(row.at, str) else number(row.at), row.series, *medians])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    sides = ["<", "<", *">" * len(names)]
    lines = [
        "  ".join(f"{c:{side}{width}}" for c, side, width in zip(line, sides, widths, strict=True))
        for line in cells
    ]
    return [f"{table.title}:", *(f"  {line}" for line in lines)]


def story(result: Result, full: bool) -> str:
    lines = [_headline(result)]
    if full or result.widened or not as_expected(result):
        if result.purpose and (result.timeline or result.tables):
            lines += textwrap.wrap(
                result.purpose, 100, initial_indent=" " * 6, subsequent_indent=" " * 6
            )
        lines += _timeline_lines(lambda: result.timeline)
        lines += [f"      {line}" for table in result.tables for line in _table_lines(table)]
        for said in (result.cause, result.surprise and f"unexpected: {result.surprise}"):
            lines += [f"      {line}" for line in (said or "").splitlines()]
        lines += [f"      {widening(each)}" for each in result.widened]
        facts = {"in": result.function, "smallest fix:": result.fix}
        lines += [f"      {name} {fact}" for name, fact in facts.items() if fact]
        if result.saved:
            lines.append(f"      saved in {result.saved}")
        if result.repeat and len(lines) > 1:
            lines.append(f"      repeat with: {result.repeat}")
    return "\n".join(lines)


def widening(tried: Widening) -> str:
    if tried.outcome == "holds":
        return f"with {tried.raised}: holds, {tried.distinct_states:,} states"
    words = "violated" if tried.outcome == "violated" else f"no verdict: {tried.cause}"
    return f"with {tried.raised}: {words}"


def _headline(result: Result) -> str:
    counts = {
        "steps": result.steps,
        "states": result.distinct_states if result.outcome == "holds" else None,
        "I/O events": result.io_events,
        "holds": result.holds,
        "crash images": result.crash_images,
    }
    figures = [f"{count:,} {what}" for what, count in counts.items() if count is not None]
    if result.ratio is not None and result.spread:
        low, high = map(number, result.spread)
        figures += [
            f"ratio {number(result.ratio)} from {low} to {high}",
            f"target {result.target:g}",
        ]
    figures.append(f"{result.seconds:.1f} s")
    if result.property:
        subject = f"{result.property}  ({', '.join([result.name, *figures])})"
    else:
        subject = f"{result.name}  ({', '.join(figures)})"
    if result.known:
        subject += f"  known fault: {_one_line(result.known)}"
    elif result.expected == "violated" and as_expected(result):
        subject += "  as expected"
    elif result.expected not in (None, result.outcome):
        subject += f"  expected: {result.expected}"
    if result.outcome == "holds" and result.bounds:
        subject += f"  within {_one_line(result.bounds)}"
    if result.refusal:
        subject += f"  the server refused: {_one_line(result.refusal)}"
    return f"{result.outcome.upper():8}  {subject}"


def summary(results: Sequence[Result]) -> str:
    if not results:
        return "Nothing was checked."
    counts = Counter(map(_kind, results))
    return ", ".join(f"{count} {kind}" for kind, count in counts.most_common()) + "."


def _kind(result: Result) -> str:
    if not has_verdict(result):
        return "without a verdict"
    if as_expected(result) and result.known:
        return "violated by a known fault"
    if as_expected(result):
        return "held" if result.outcome == "holds" else "violated as expected"
    return "VIOLATED" if result.outcome == "violated" else "NOT AS EXPECTED"
