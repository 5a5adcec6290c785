"""What every job returns, and the exit code that follows from it."""

from collections.abc import Iterable, Sequence
from typing import Literal, get_args

import msgspec

from walproof.runs import Run

Outcome = Literal["holds", "violated", "inconclusive", "not-run"]

# The worst first.
Harm = Literal["silent loss", "error", "broken rule"]

RESULTS_VERSION = 1


class Event(msgspec.Struct, frozen=True, omit_defaults=True):
    """One line of a timeline."""

    step: int
    actor: str
    does: str
    note: str = ""


class Frame(msgspec.Struct, frozen=True, omit_defaults=True):
    """A state of a counterexample, and the action that led to it."""

    action: str
    # For each subject that changed: what memory, the OS cache and the disk now have of it.
    changes: dict[str, tuple[str, str, str]]
    # The timeline's step, where that is not its place among the frames.
    step: int | None = None


class BrokenRule(msgspec.Struct, frozen=True, omit_defaults=True):
    """A rule of the I/O spec that a recording breaks."""

    rule: str
    times: int
    # The property that a crash aimed at it violated. Without one, it is a broken rule only.
    damage: str | None = None


class Widening(msgspec.Struct, frozen=True, omit_defaults=True):
    """One check of a model at wider bounds than its own."""

    raised: str
    outcome: Outcome
    seconds: float
    distinct_states: int | None = None
    cause: str | None = None


class Figure(msgspec.Struct, frozen=True):
    """Over a benchmark's repeats."""

    median: float
    low: float
    high: float


class Row(msgspec.Struct, frozen=True):
    # What is compared, and under which condition.
    series: str
    at: str | float
    figures: dict[str, Figure]


class Table(msgspec.Struct, frozen=True):
    title: str
    # What its rows' `at` is.
    axis: str
    rows: tuple[Row, ...]
    # The figures that its plot shows.
    plotted: tuple[str, ...]


class Result(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    outcome: Outcome
    seconds: float
    # Set where results of several jobs meet. A name is unique only within its job.
    job: str | None = None
    # Set by the store for the report's use. JSON has each run once, beside the results.
    run: Run | None = None
    expected: Outcome | None = None
    property: str | None = None
    distinct_states: int | None = None
    steps: int | None = None
    crash_images: int | None = None
    io_events: int | None = None
    holds: int | None = None
    broken_rules: tuple[BrokenRule, ...] = ()
    # For a proof: the tool with its version, the specs that it read, and whether they have changed.
    checker: str | None = None
    specs_digest: str | None = None
    stale: bool = False
    # For a benchmark: the median of its repeats, and the lowest and highest.
    ratio: float | None = None
    spread: tuple[float, float] | None = None
    target: float | None = None
    tables: tuple[Table, ...] = ()
    machine: str | None = None
    # What a model is there to show.
    purpose: str | None = None
    # For a model: its module and constants, and how often it took each action if it holds.
    module: str | None = None
    bounds: str | None = None
    actions: dict[str, int] = {}
    widened: tuple[Widening, ...] = ()
    # For a fault: the operators that it comes from, PostgreSQL's function, and the smallest fix.
    rules: tuple[str, ...] = ()
    function: str | None = None
    fix: str | None = None
    # What went wrong, or why there is no verdict.
    cause: str | None = None
    # A fault that PostgreSQL is known to have. Its result is violated, and expected to be.
    known: str | None = None
    # For --patch: the changed functions that are not known to have run.
    unreached: tuple[str, ...] | None = None
    # The server's words, in a scenario that holds because the server refuses to run it.
    refusal: str | None = None
    # Set when the outcome is the expected one but its details are not.
    surprise: str | None = None
    timeline: tuple[Event, ...] = ()
    frames: tuple[Frame, ...] = ()
    saved: str | None = None
    repeat: str | None = None
    # The command that shows a model's fault on a build of the patch.
    on_build: str | None = None


class Finding(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One distinct cause, however many scenarios show it."""

    id: str
    property: str
    summary: str
    scenarios: tuple[str, ...]
    saved: str
    known: str | None = None
    harm: Harm | None = None
    # The ids of the ways in which it has shown.
    symptoms: tuple[str, ...] = ()
    # A model with the same symptom.
    model: str | None = None
    # Its own story, as a result has one.
    cause: str | None = None
    timeline: tuple[Event, ...] = ()
    frames: tuple[Frame, ...] = ()
    # The C call stack of the write at fault, the innermost first.
    functions: tuple[str, ...] = ()


class Coverage(msgspec.Struct, frozen=True):
    """The kinds of WAL record that were, and were not, replayed after a crash."""

    replayed: tuple[str, ...]
    missing: tuple[str, ...]


class Output(msgspec.Struct, frozen=True):
    """All that a run gives. JSON leaves out a part that is None."""

    results: Sequence[Result]
    findings: Sequence[Finding] | None = None
    coverage: Coverage | None = None


def distinct(findings: Iterable[Finding]) -> list[Finding]:
    """One for each cause, with all the scenarios that show it. The worst come first."""
    by_id: dict[str, Finding] = {}
    for finding in sorted(findings, key=_mildness):
        # A rule that is only broken here has done damage there.
        is_rule = finding.harm == "broken rule" and not finding.known
        elsewhere = (each for each in by_id if is_rule and each.startswith(f"{finding.property}-"))
        first = by_id.setdefault(next(elsewhere, finding.id), finding)
        by_id[first.id] = msgspec.structs.replace(
            first,
            scenarios=tuple(dict.fromkeys([*first.scenarios, *finding.scenarios])),
            symptoms=tuple(dict.fromkeys([*first.symptoms, *finding.symptoms])),
        )
    return list(by_id.values())


def _mildness(finding: Finding) -> tuple[bool, int]:
    return bool(finding.known), get_args(Harm).index(finding.harm or "error")


def joined(parts: Iterable[Coverage]) -> Coverage | None:
    replayed, missing = set[str](), set[str]()
    for part in parts:
        replayed.update(part.replayed)
        missing.update(part.missing)
    whole = Coverage(tuple(sorted(replayed)), tuple(sorted(missing - replayed)))
    return whole if replayed or missing else None


def has_verdict(result: Result) -> bool:
    return result.outcome in ("holds", "violated")


def as_expected(result: Result) -> bool:
    return result.outcome == (result.expected or "holds") and result.surprise is None


def exit_code(results: Sequence[Result]) -> int:
    if any(has_verdict(result) and not as_expected(result) for result in results):
        return 1
    return 0 if results and all(map(has_verdict, results)) else 3
