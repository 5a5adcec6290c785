"""Asks TLC which rules a trace breaks, and where."""

from collections import defaultdict
from typing import NamedTuple

from walproof.errors import NoVerdict
from walproof.traces.checker import Checkers
from walproof.traces.values import Trace


class Breach(NamedTuple):
    rule: str
    # Empty if the rule concerns no page.
    page: str
    # An index into the trace's steps.
    line: int


def find(trace: Trace, checkers: Checkers) -> list[Breach]:
    checker = checkers.get(trace.kind, trace.constants)
    breaches = []
    for line, (_, verdict) in enumerate(checker.judge_all(trace.steps)):
        if verdict.mismatch:
            raise NoVerdict(f"TLC cannot follow line {line} of the I/O trace: {verdict.mismatch}")
        for text in sorted(verdict.violated):
            rule, _, page = text.partition(" ")
            breaches.append(Breach(rule, page, line))
    return breaches


def by_rule(trace: Trace, checkers: Checkers) -> list[list[Breach]]:
    """In the order in which the rules were first broken."""
    groups = defaultdict(list)
    for breach in find(trace, checkers):
        groups[breach.rule].append(breach)
    return list(groups.values())
