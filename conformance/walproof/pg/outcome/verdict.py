"""Runs one scenario, and merges all that was found into one outcome."""

import functools
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from walproof import results
from walproof.cluster.settings import as_arguments
from walproof.errors import BadInput, NoVerdict
from walproof.pg.aimed import checks as aimed
from walproof.pg.examine import examine
from walproof.pg.finding import Examination, Finding, Known
from walproof.pg.harness import Harness
from walproof.pg.outcome import causes, saved
from walproof.pg.run import node_settings
from walproof.pg.run.blame import Refused
from walproof.pg.scenario import Scenario
from walproof.pg.search import shrinking
from walproof.pg.tap import checks as tap
from walproof.results import Result

_amend = msgspec.structs.replace


class NotRun(Exception):
    """The message says why."""


class Verdict(NamedTuple):
    result: Result
    findings: list[results.Finding]


def examined(
    harness: Harness, scenario: Scenario, excuse: Callable[[Finding], Known | None], label: str
) -> Examination:
    if overridden := node_settings.overridden(harness, scenario):
        raise NotRun(f"the scenario needs its own value in place of {', '.join(overridden)}")
    varied = node_settings.with_its_cluster(harness, scenario)
    found = _examined(harness, varied, excuse, label)
    found.notes += ["this seed runs it without checksums"] * (scenario.checksums > varied.checksums)
    found.notes += ["this seed starts just before a wraparound"] * (varied.aged > scenario.aged)
    return found


def _examined(
    harness: Harness, scenario: Scenario, excuse: Callable[[Finding], Known | None], label: str
) -> Examination:
    found = Examination(excuse)
    try:
        if varied := node_settings.varied(harness, scenario):
            found.notes.append(f"this seed adds {' '.join(as_arguments(varied))}")
        if scenario.tap:
            tap.examine(harness, scenario, found, label)
        elif scenario.aimed:
            aimed.examine(harness, scenario, found, label)
        elif scenario.programs is not None:
            shrinking.examine_programs(harness, scenario, found, label)
        else:
            examine(harness, scenario, found, label)
    except NoVerdict as error:
        found.doubt(str(error))
    except Refused as refusal:
        said = f"the {refusal.node} refuses to run with these settings:\n{refusal}"
        if not _is_what_it_tries(scenario, refusal):
            raise NotRun(said) from refusal
        withheld = refusal.names & harness.settings.keys() - harness.standby_settings.keys()
        if not scenario.checksums:
            # The refusal says nothing of what else the scenario is for.
            safe = replace(scenario, checksums=True, may_refuse=False)
            found = _examined(harness, safe, excuse, label)
            said += "\nIt was then run with checksums."
        elif withheld:
            # Refusing one of the withheld settings says nothing of the others.
            given = {**scenario.standby_settings, **{n: harness.settings[n] for n in withheld}}
            found = _examined(harness, replace(scenario, standby_settings=given), excuse, label)
            said += f"\nIt was then given the primary's {', '.join(sorted(withheld))}."
        found.refusal = str(refusal)
        found.notes.append(said)
    except (BadInput, OSError):
        raise
    # A night's search must not end, and lose its findings, over one run.
    except Exception as error:
        found.doubt(f"internal error: {error!r}\n{traceback.format_exc()}")
    return found


def _is_what_it_tries(scenario: Scenario, refusal: Refused) -> bool:
    if not scenario.may_refuse or scenario.recovery_settings is not None:
        return False
    if not scenario.checksums:
        return "checksum" in str(refusal)
    return refusal.node != "primary" or not scenario.streaming


def merged(harness: Harness, scenario: Scenario, found: Examination, out: Path) -> Verdict:
    """Saves each finding. A new one outranks a doubt, which outranks a known one."""
    new = [_explained(harness, each) for each in found.new()]
    known = [finding for finding in found.findings if finding.known]
    result = Result(
        name=scenario.name,
        outcome="holds",
        seconds=0,
        steps=found.steps or None,
        crash_images=found.crash_images or None,
        io_events=found.io_events or None,
        holds=found.holds or None,
        refusal=found.refusal,
        repeat=harness.repeat(scenario),
    )
    save = functools.partial(_saved, harness, scenario, found, out, result)
    of_known = [save({finding.id(): [finding]}) for finding in known]
    listed = [each for verdict in of_known for each in verdict.findings]
    if new or found.doubts:
        found.notes[:0] = [
            f"It also met a known fault, {each.known.summary}" for each in known if each.known
        ]
    if new:
        verdict = save(causes.grouped(new))
        return Verdict(verdict.result, verdict.findings + listed)
    if found.doubts:
        cause = _lines(*found.doubts, *found.notes)
        return Verdict(_amend(result, outcome="inconclusive", cause=cause), listed)
    if known:
        summary = "; ".join(dict.fromkeys(each.known or "" for each in listed))
        return Verdict(_amend(of_known[0].result, expected="violated", known=summary), listed)
    return Verdict(_amend(result, cause=_lines(*found.notes) or None), [])


def _explained(harness: Harness, finding: Finding) -> Finding:
    """After Ctrl-C it is kept as it is."""
    try:
        return finding.explain(finding) if finding.explain else finding
    except NoVerdict:
        if harness.box.cancelled.is_set():
            return finding
        raise


def _saved(
    harness: Harness,
    scenario: Scenario,
    found: Examination,
    out: Path,
    result: Result,
    by_cause: dict[str, list[Finding]],
) -> Verdict:
    """Each cause gets a folder. The first gives the result its property."""
    findings = [each for of_a_cause in by_cause.values() for each in of_a_cause]
    first = findings[0]
    doubts = [] if first.known or not first.rule else found.doubts
    notes = [*(f"The scenario fell short: {doubt}" for doubt in doubts), *found.notes]
    listed = []
    for cause, of_it in by_cause.items():
        folder = saved.new_folder(out, scenario.name)
        own = [of_it[0].program] if of_it[0].program else notes
        saved.save(folder, harness, scenario, of_it, found, own)
        listed.append(
            results.Finding(
                id=cause,
                property=of_it[0].property,
                summary=of_it[0].summary(),
                scenarios=(scenario.name,),
                saved=str(folder),
                known=first.known and first.known.summary,
                harm=causes.harm(of_it[0]),
                symptoms=tuple(each.first_id or each.id() for each in of_it),
                model=causes.model(of_it),
                cause=_lines(*(each.cause for each in of_it), of_it[0].how, of_it[0].control),
                functions=next((f for f in of_it if f.rule and f.stack), of_it[0]).stack[1:],
                timeline=_told(of_it).timeline,
                frames=_told(of_it).frames or found.frames,
            )
        )
    result = _amend(
        result,
        outcome="violated",
        property=first.property,
        broken_rules=tuple(each.rule for each in findings if each.rule),
        cause=_lines(*(each.cause for each in findings), *notes),
        timeline=_told(findings).timeline,
        frames=_told(findings).frames or found.frames,
        saved=listed[0].saved,
    )
    return Verdict(result, listed)


def _told(findings: list[Finding]) -> Finding:
    return next((each for each in findings if each.timeline), findings[0])


def _lines(*texts: str | None) -> str:
    return "\n".join(filter(None, texts))
