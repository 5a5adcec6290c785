"""Gathers what the workers answer into one output, however many seeds a scenario has had."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import msgspec

from walproof import results
from walproof.pg import patch
from walproof.pg.outcome import coverage, saved
from walproof.pg.outcome.verdict import Verdict
from walproof.pg.session import Answer
from walproof.results import Coverage, Finding, Output, Result

_amend = msgspec.structs.replace
_COUNTS = ("steps", "crash_images", "io_events", "holds")


class Answers:
    """Scenarios go by their places in `names`."""

    def __init__(self, out: Path, names: Sequence[str]) -> None:
        self.results: dict[int, Result] = {}
        self._out, self._names = out, names
        self._findings: dict[int, list[Finding]] = {}
        self._violations: dict[int, Result] = {}
        self._coverage: Coverage | None = None
        self._of_patch: patch.PatchCoverage | None = None

    def found(self, scenario: int) -> frozenset[str]:
        """The ids of its symptoms."""
        return frozenset(s for each in self._findings.get(scenario, ()) for s in each.symptoms)

    def violation(self, scenario: int) -> Verdict | None:
        """The gravest so far, with all of the scenario's findings."""
        result = self._violations.get(scenario)
        return Verdict(result, self._findings[scenario]) if result else None

    def add_earlier(self, scenario: int, violation: Verdict) -> None:
        """Its failures are saved already, and its figures belong to the search that made it."""
        self._findings[scenario] = list(violation.findings)
        self._merge(scenario, _amend(violation.result, seconds=0, **dict.fromkeys(_COUNTS)))

    def add(self, scenario: int, answer: Answer, was_guided: bool = False) -> None:
        """A failure is saved only if its cause is new to the scenario, so that the disk lasts."""
        result, findings = answer.verdict
        own = self._findings.setdefault(scenario, [])
        before, here = {each.id: each.saved for each in own}, dict[str, str]()
        for each in findings:
            here[each.saved] = before.get(each.id) or str(
                saved.receive(self._out, result.name, answer.failures[each.saved])
            )
        own += [_amend(each, saved=here[each.saved]) for each in findings]
        result = _amend(result, saved=here.get(result.saved or ""))
        if was_guided and result.saved:
            # Its seed alone would choose other programs and holds.
            result = _amend(result, repeat=shlex.join(["walproof", "replay", result.saved]))
        self._merge(scenario, result)
        self._coverage = results.joined(filter(None, [self._coverage, answer.coverage]))
        if answer.of_patch:
            self._of_patch = patch.joined([*filter(None, [self._of_patch]), answer.of_patch])

    def add_none(self, scenario: int, why: str) -> None:
        result = Result(name=self._names[scenario], outcome="not-run", seconds=0, cause=why)
        self._merge(scenario, result)

    def _merge(self, scenario: int, result: Result) -> None:
        if result.outcome == "violated":
            earlier = self._violations.get(scenario, result)
            self._violations[scenario] = max(earlier, result, key=_gravity)
        both = [*filter(None, [self.results.get(scenario)]), result]

        def total(name: str) -> int | None:
            return sum(getattr(each, name) or 0 for each in both) or None

        self.results[scenario] = _amend(
            max(both, key=_gravity),
            seconds=round(sum(each.seconds for each in both), 2),
            **{name: total(name) for name in _COUNTS},
        )

    def output(self) -> Output:
        of_patch = [coverage.of_patch(self._of_patch)] if self._of_patch else []
        return Output(
            [*(self.results[n] for n in sorted(self.results)), *of_patch],
            results.distinct(each for n in sorted(self._findings) for each in self._findings[n]),
            self._coverage,
        )


def _gravity(result: Result) -> tuple[bool, ...]:
    """A new finding outranks a run without a verdict, which outranks a known fault."""
    is_new = result.outcome == "violated" and not result.known
    return is_new, not results.has_verdict(result), bool(result.known)
