"""Has TLC hold a recording's I/O to specs/StorageIo.tla, and aims crashes at each broken rule."""

import functools
from collections import defaultdict
from dataclasses import replace

import msgspec

from walproof.errors import NoVerdict
from walproof.pg.finding import OF_A_MAP, RENAMING, SKIPPED_WAL, Examination, Finding
from walproof.pg.harness import Harness
from walproof.pg.io import breaches, events, renaming, waldump
from walproof.pg.io.breaches import Breach
from walproof.pg.outcome import explanation, frames
from walproof.pg.outcome.story import actor, named
from walproof.pg.run.recording import Recording
from walproof.pg.search import aim, workers
from walproof.pg.search.images import alone
from walproof.results import BrokenRule, Event
from walproof.traces import story
from walproof.traces.values import Trace

TRACE_FILE = "io.ndjson"

_NEED_A_COPY = ("TearIsRepairable", "RedoPointKeepsRepair")


def check(harness: Harness, recording: Recording, found: Examination, label: str) -> None:
    try:
        waldump.confirm_format(harness, recording)
        decoded = events.decode(
            recording.history, recording.layout, recording.log, harness.decoders
        )
        broken = breaches.find(
            decoded.trace, harness.checkers_for(decoded.trace), harness.box.cancelled
        )
    except NoVerdict as error:
        found.doubt(f"the I/O rules were not checked on the {recording.node}: {error}")
        return
    trace = decoded.trace
    found.reached |= {f"{recording.node} {each}" for each in decoded.situations}
    # A patch may protect its pages in a way that the rules cannot see.
    opaque = decoded.unknown_files and not decoded.has_images
    if opaque:
        found.notes.append(
            "crash images alone decide: the WAL has no page images, "
            f"and no decoder knows {min(decoded.unknown_files)}; see --decoder"
        )
    groups: defaultdict[tuple[str, str], list[Breach]] = defaultdict(list)
    skipped = {page.word() for page in recording.skipped_wal}
    races = list(renaming.races(recording.history)) if broken else []
    for breach in broken:
        if (at := trace.steps[breach.line].state.at) >= recording.safe_from:
            kind = SKIPPED_WAL if breach.page in skipped else OF_A_MAP * ("-vm-" in breach.page)
            kind = RENAMING if any(at in race for race in races) else kind
            groups[breach.rule, kind].append(breach)
    # The aimed images are of a power loss, even where the sampled ones are backups.
    plain, counted = replace(recording, backup=None), not opaque
    ids: dict[str, str] = {}
    for (rule, kind), group in groups.items():
        event = _told(trace, group[0], recording)
        facts = {kind} if kind else set()
        facts |= {"checksums" if recording.layout.checksums else "no checksums"}
        heading = f"I/O rule {rule}: {aim.AIMS[rule].meaning}"
        finding = Finding(
            rule,
            heading,
            rule=BrokenRule(rule, len(group)),
            facts=frozenset(facts),
            due_to=_root(group, broken, ids),
            workload=recording.sql_until(event.step),
            explain=functools.partial(explanation.at_step, harness, recording, event.step - 1),
        )
        ids[rule] = finding.id()
        damage, before = None, found.crash_images
        if not found.excuse(finding):
            images = aim.images(recording.history, recording.span, decoded, group)
            damage = workers.search(harness, plain, alone(images), found, label)
        if damage and explanation.needs_a_loss(harness, plain, found.excuse, damage):
            found.blame(damage, finding.due_to or finding.id())
        else:
            damage = None
        if damage or not opaque:
            finding = replace(finding, frames=frames.of_breach(trace, group[0]))
            counted = True
            found.traces.setdefault(TRACE_FILE, trace)
            found.add(
                _accounted(finding, event, damage, found.crash_images - before, decoded.ranked)
            )
    found.io_events += (len(trace.steps) - 1) * counted


def _root(group: list[Breach], broken: list[Breach], ids: dict[str, str]) -> str | None:
    """A page's write is bound to be unprotected if its copy was no good."""
    spoiled: dict[str, int] = {}
    for each in broken:
        if each.rule == "CopyIsValid":
            spoiled.setdefault(each.page, each.line)
    follows = all(spoiled.get(each.page, each.line) < each.line for each in group)
    return ids.get("CopyIsValid") if follows and group[0].rule in _NEED_A_COPY else None


def _told(trace: Trace, breach: Breach, recording: Recording) -> Event:
    step = trace.steps[breach.line]
    [event] = story.timeline(replace(trace, steps=[trace.steps[0], step]))
    at = step.state.at
    return Event(at + 1, actor(recording, at), named(recording, event.does), event.note)


def _accounted(
    finding: Finding, first: Event, damage: Finding | None, tried: int, ranked: bool
) -> Finding:
    assert finding.rule
    times = "once," if finding.rule.times == 1 else f"{finding.rule.times:,} times, first"
    lines = [finding.cause, f"  broken {times} at step {first.step}: {first.actor} {first.does}"]
    if damage:
        lines.append(f"  confirmed damage, {damage.property}: {damage.summary()}")
    else:
        lines.append(f"  a broken rule only; aimed crashes that did no damage: {tried}")
    if ranked:
        lines.append("  the WAL is past 2 GB, so the trace numbers its records in place of LSNs")
    rule = msgspec.structs.replace(finding.rule, damage=damage and damage.property)
    return replace(finding, cause="\n".join(lines), rule=rule, timeline=(first,))
