"""What the results say of each proposal, and how strongly. No result means no verdict."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from walproof.models import config
from walproof.models.manifest import Model
from walproof.proposals import Proposal
from walproof.results import Outcome, Result, as_expected, has_verdict

PROVED, CHECKED, REPRODUCED, NOT_RUN = (
    "proved",
    "checked at these bounds",
    "reproduced on a real build",
    "not run",
)
_OBLIGATIONS = ("init", "step", "safety")
# A scenario, a trace or a user's model may have the name of one of these jobs' results.
_JOBS_ON_OUR_SPECS = ("check", "prove", "conform")


@dataclass(frozen=True)
class Evidence:
    strength: str
    detail: str


@dataclass(frozen=True)
class Verdict:
    tone: Literal["good", "bad", "none"]
    words: str
    evidence: Sequence[Evidence] = ()


@dataclass(frozen=True)
class Verdicts:
    proposal: Proposal
    posted: Verdict
    mended: Verdict
    design: Verdict


def of(
    proposal: Proposal,
    results: Sequence[Result],
    models: Sequence[Model],
    documented: Sequence[Result],
) -> Verdicts:
    """`models` are all that could have been run, and `documented` the recorded proofs."""
    posted, mended = Verdict("none", "Not modelled as posted"), Verdict("none", "—")
    if proposal.posted:
        posted = _posted(proposal, _named(models, [proposal.posted], "violated"), results)
    ours = [result for result in results if result.job in _JOBS_ON_OUR_SPECS]
    if proposal.mended:
        mended = _holds(_named(models, [proposal.mended], "holds"), (), ours)
    of_design = [
        model
        for model in _named(models, proposal.design, "holds")
        if re.search(proposal.design_bounds, config.bounds(model.config))
    ]
    design = _holds(of_design, proposal.design_needs, ours)
    if proposal.proofs:
        design = _with_proofs(design, proposal.proofs, ours, documented)
    return Verdicts(proposal, posted, mended, design)


def _named(models: Sequence[Model], globs: Sequence[str], expected: Outcome) -> list[Model]:
    return [
        model
        for model in models
        if model.entry.expected == expected
        and any(fnmatchcase(model.entry.name, glob) for glob in globs)
    ]


def is_fault(proposal: Proposal, result: Result) -> bool:
    """A model of the patch that fails as it must."""
    of_patch = result.job == "check" and fnmatchcase(result.name, proposal.posted or "")
    return of_patch and result.outcome == "violated" and as_expected(result)


def is_on_build(proposal: Proposal, result: Result) -> bool:
    """A violation in a trace of a build of the patch, or in a run with the patch turned on."""
    recorded = result.job == "recordings" and fnmatchcase(result.name, proposal.recordings or "")
    words = (result.repeat or "").split()
    live = words[:2] == ["walproof", "pg"] and proposal.setting in words
    return result.outcome == "violated" and (live or (recorded and as_expected(result)))


def _posted(proposal: Proposal, known: Sequence[Model], results: Sequence[Result]) -> Verdict:
    faults = sum(is_fault(proposal, result) for result in results)
    on_build = sum(is_on_build(proposal, result) for result in results)
    evidence = [
        _checked(faults, len(known), "fault model", "more not shown"),
        Evidence(REPRODUCED, _count(on_build, "run")) if on_build else Evidence(NOT_RUN, "a build"),
    ]
    if faults or on_build:
        return Verdict(
            "bad", f"Unsafe: {_count(faults, 'fault')}" if faults else "Unsafe", evidence
        )
    return Verdict("none", "No verdict", evidence)


def _holds(models: Sequence[Model], others: Sequence[str], results: Sequence[Result]) -> Verdict:
    names = {model.entry.name for model in models} | set(others)
    needed = {model.entry.name for model in models if model.entry.tier == "quick"} | set(others)
    ours = [result for result in results if result.name in names]
    held = {result.name for result in ours if as_expected(result)}
    all_held = len(held) == len(ours)
    rest = "more not run" if all_held else "more failed or have no verdict"
    evidence = [_checked(len(held), len(names), "check", rest)]
    if any(has_verdict(result) and not as_expected(result) for result in ours):
        return Verdict("bad", "Fails a check", evidence)
    if not held or needed - held or not all_held:
        return Verdict("none", "No verdict", evidence)
    return Verdict("good", "Holds", evidence)


def _with_proofs(
    checked: Verdict,
    designs: Sequence[str],
    results: Sequence[Result],
    documented: Sequence[Result],
) -> Verdict:
    """This run's proofs count first. Without them, the recorded ones do, unless they are stale."""
    names = {f"proof-{design}-{part}" for design in designs for part in _OBLIGATIONS}
    own = [r for r in results if r.name in names and r.outcome != "not-run" and not r.stale]
    # A guard that passes, or a link that fails, takes the proof's meaning away.
    about = re.compile(rf"(proof|guard|bounded|sampled)-({'|'.join(designs)})(-.+)?")
    if any(about.fullmatch(r.name) and has_verdict(r) and not as_expected(r) for r in results):
        return Verdict("bad", "Its proof fails", checked.evidence)
    recorded = [result for result in documented if result.name in names]
    evidence = Evidence(NOT_RUN, "the proof; its recorded run is stale")
    for source, where in ((recorded, "its core, in the recorded run"), (own, "its core")):
        if {result.name for result in source if result.outcome == "holds"} == names:
            evidence = Evidence(PROVED, where)
    return Verdict(checked.tone, checked.words, [evidence, *checked.evidence])


def _checked(done: int, known: int, thing: str, rest: str) -> Evidence:
    if not done:
        return Evidence(NOT_RUN, _count(known, thing))
    return Evidence(CHECKED, _count(done, thing) + f"; {known - done} {rest}" * (known > done))


def _count(count: int, thing: str) -> str:
    return f"{count} {thing}{'' if count == 1 else 's'}"
