"""Checks one recording's I/O, tries to turn each broken rule into damage, and words the outcome."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.pg import saved, search
from walproof.pg.io import aim, breaches, events
from walproof.pg.io.breaches import Breach
from walproof.pg.recording import Recording
from walproof.pg.recovery import Failure
from walproof.pg.search import Search
from walproof.results import BrokenRule, Event, Result
from walproof.traces import file, story
from walproof.traces.checker import Checkers
from walproof.traces.values import Trace

TRACE_FILE = "io.ndjson"
RULES_FILE = "io-rules.txt"


@dataclass(frozen=True)
class Finding:
    breaches: list[Breach]
    aimed: Search

    def summary(self) -> BrokenRule:
        damage = self.aimed.failure.violation.property if self.aimed.failure else None
        return BrokenRule(self.breaches[0].rule, len(self.breaches), damage)


@dataclass
class Review:
    trace: Trace | None = None
    # In the order in which the rules were first broken.
    findings: list[Finding] = field(default_factory=list)
    # Why the rules could not be checked.
    doubt: str | None = None
    # Why they do not decide the outcome.
    caveat: str | None = None

    @property
    def confirmed(self) -> Search | None:
        """The first damage that an aimed crash did, with the count of all aimed images."""
        judged = sum(finding.aimed.judged for finding in self.findings)
        failed = (finding.aimed for finding in self.findings if finding.aimed.failure)
        return next((replace(aimed, judged=judged) for aimed in failed), None)

    def added_to(self, result: Result, out: Path) -> Result:
        """What the crash images gave, together with what the rules gave."""
        amend = msgspec.structs.replace
        if self.trace is None:
            outcome = "inconclusive" if result.outcome == "holds" else result.outcome
            return amend(result, outcome=outcome, cause=_lines(result.cause, self.doubt))
        if self.caveat:
            result = amend(result, cause=_lines(result.cause, self.caveat))
            if not self.confirmed:
                return result
        result = amend(result, io_events=len(self.trace.steps) - 1)
        if not self.findings:
            return result
        if result.outcome != "violated":
            first = self.findings[0].breaches[0]
            timeline = (_told(self.trace, first),)
            result = amend(result, outcome="violated", property=first.rule, timeline=timeline)
        account = _lines(*(_account(self.trace, finding) for finding in self.findings))
        folder = Path(result.saved) if result.saved else saved.new_folder(out, result.name)
        with saved.whole_or_not_at_all(folder):
            file.write(folder / TRACE_FILE, self.trace)
            (folder / RULES_FILE).write_text(account + "\n", "utf-8")
        return amend(
            result,
            broken_rules=tuple(finding.summary() for finding in self.findings),
            cause=_lines(result.cause, account),
            saved=str(folder),
        )


def review(
    recording: Recording,
    recover: Callable[[Image], Failure | None],
    shared: Callable[[], Checkers] | None = None,
) -> Review:
    """`shared` gives a TLC that outlives this review."""
    try:
        decoded = events.decode(recording.history)
        with contextlib.nullcontext(shared()) if shared else Checkers() as checkers:
            by_rule = breaches.by_rule(decoded.trace, checkers)
    except NoVerdict as error:
        return Review(doubt=f"the I/O rules were not checked: {error}")
    done = Review(decoded.trace)
    if decoded.unknown_files and not decoded.has_images:
        done.caveat = (
            "crash images alone decide: the WAL has no page images, "
            f"and no decoder knows {min(decoded.unknown_files)}"
        )
    for of_rule in by_rule:
        images = aim.images(recording.history, recording.span, decoded, of_rule)
        done.findings.append(Finding(of_rule, search.first_failure(images, recover, _unreported)))
    if done.caveat:
        done.findings = [finding for finding in done.findings if finding.aimed.failure]
    return done


def _unreported(_count: int) -> None:
    """So few images need no progress line."""


def _told(trace: Trace, breach: Breach) -> Event:
    step = trace.steps[breach.line]
    [event] = story.timeline(replace(trace, steps=[trace.steps[0], step]))
    return msgspec.structs.replace(event, step=step.state.at + 1)


def _account(trace: Trace, finding: Finding) -> str:
    first, aimed = finding.breaches[0], finding.aimed
    event = _told(trace, first)
    if aimed.failure:
        violation = aimed.failure.violation
        said = violation.cause.partition("\n")[0]
        outcome = f"confirmed damage, {violation.property}: {said}"
    elif aimed.doubt:
        outcome = f"not confirmed, as an aimed crash has no verdict: {aimed.doubt}"
    else:
        outcome = f"a broken rule only; aimed crashes that did no damage: {aimed.judged}"
    count = len(finding.breaches)
    return _lines(
        f"I/O rule {first.rule}: {aim.AIMS[first.rule].meaning}",
        f"  broken {'once,' if count == 1 else f'{count:,} times, first'} at step {event.step}: "
        f"{event.actor} {event.does}",
        f"  {outcome}",
    )


def _lines(*texts: str | None) -> str:
    return "\n".join(filter(None, texts))
