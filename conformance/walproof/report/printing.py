"""How a command ends: it prints its results, and exits with the status that follows from them."""

from collections.abc import Callable, Iterable, Mapping
from enum import StrEnum
from itertools import count, islice
from pathlib import Path
from typing import NoReturn

import msgspec
import typer

from walproof import progress
from walproof.report import current, findings, formats, junit
from walproof.results import Event, Output, Result, exit_code


class Format(StrEnum):
    text = "text"
    json = "json"
    tap = "tap"
    junit = "junit"


def finish(output: Output, style: Format, full: bool = True, **more_json: object) -> NoReturn:
    if style is Format.json:
        progress.show(formats.as_json(output, **more_json))
    elif style is Format.junit:
        progress.show(junit.of(output.results))
    elif style is Format.tap:
        comments = [f"# {line}" for line in formats.coverage_lines(output.coverage)]
        progress.show("\n".join([formats.as_tap(output.results), *comments]))
    else:
        progress.show(formats.as_text(output.results, full, output.coverage))
        for line in findings.as_lines(output.findings or ()):
            progress.show(line)
    raise typer.Exit(exit_code(output.results))


def show_timeline(result: Result, timeline: Callable[[], Iterable[Event]], style: Format) -> None:
    lines = formats.as_timeline(result, timeline, style.value)
    progress.show_lines(junit.of_lines(result, lines) if style is Format.junit else lines)


def finish_all(out: Path, outputs: Mapping[str, Output], style: Format) -> NoReturn:
    results = [
        msgspec.structs.replace(result, job=job)
        for job, output in outputs.items()
        for result in output.results
    ]
    try:
        finish(msgspec.structs.replace(outputs["pg"], results=results), style, full=False)
    finally:
        _write_report(out, style)


def finish_report(out: Path, style: Format) -> NoReturn:
    runs, positions = current.runs(out), count()
    if style is Format.text:
        progress.show(current.documented_proofs())
    listed = [
        {
            **msgspec.to_builtins(stored.run),
            "file": stored.file,
            "results": list(islice(positions, len(stored.results))),
            **({} if stored.findings is None else {"findings": stored.findings}),
            **({} if stored.coverage is None else {"coverage": stored.coverage}),
        }
        for stored in runs
    ]
    try:
        finish(Output(current.results_of(runs)), style, full=False, runs=listed)
    finally:
        _write_report(out, style)


def _write_report(out: Path, style: Format) -> None:
    from walproof.report import html  # slow to import

    where = f"Report: {html.write(out, current.runs(out))}"
    (progress.show if style is Format.text else progress.say)(where)
