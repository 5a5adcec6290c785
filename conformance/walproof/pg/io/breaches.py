"""Asks TLC which rules a trace breaks, and where."""

import itertools
from threading import Event
from typing import NamedTuple

from walproof.errors import NoVerdict
from walproof.pg.io import projection
from walproof.traces.checker import Checkers
from walproof.traces.values import Trace


class Breach(NamedTuple):
    rule: str
    # Empty if the rule concerns no page.
    page: str
    # An index into the trace's steps.
    line: int


def find(trace: Trace, checkers: Checkers, cancelled: Event | None = None) -> list[Breach]:
    checker = checkers.get(trace.kind, trace.constants)
    breaches = []
    for pages, lines in projection.parts(trace.steps):
        # TLC is sent steps ahead of its verdicts.
        sent, awaited = itertools.tee(lines)
        judged = checker.judge_all(step for _, step in sent)
        for (_, verdict), (line, _) in zip(judged, awaited, strict=True):
            if cancelled and cancelled.is_set():
                raise NoVerdict("interrupted")
            if verdict.mismatch:
                raise NoVerdict(
                    f"TLC cannot follow line {line} of the I/O trace: {verdict.mismatch}"
                )
            for text in verdict.violated:
                rule, _, page = text.partition(" ")
                if page in pages:
                    breaches.append(Breach(rule, page, line))
    return sorted(breaches, key=lambda breach: (breach.line, breach))
