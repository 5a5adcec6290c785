"""What the results say of each proposal, and how strongly. No result means no verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Literal

from walproof.models.manifest import Entry
from walproof.proposals import Proposal
from walproof.results import Result, as_expected, has_verdict

PROVED, CHECKED, REPRODUCED, NOT_RUN = (
    "proved",
    "checked at these bounds",
    "reproduced on a real build",
    "not run",
)
_OBLIGATIONS = ("init", "step", "safety")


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
    entries: Sequence[Entry],
    documented: Sequence[Result],
) -> Verdicts:
    """`entries` are all models that could have been run, and `documented` the recorded proofs."""
    no_patch = Verdict("none", "Not modelled as posted")
    design = _holds(proposal.design, results, entries)
    if proposal.proofs:
        design = _with_proofs(design, proposal.proofs, results, documented)
    return Verdicts(
        proposal,
        _posted(proposal, proposal.posted, results, entries) if proposal.posted else no_patch,
        _holds([proposal.mended], results, entries) if proposal.mended else Verdict("none", "—"),
        design,
    )


def is_fault(proposal: Proposal, result: Result) -> bool:
    """A model of the patch that fails as it must."""
    of_patch = proposal.posted is not None and fnmatchcase(result.name, proposal.posted)
    return of_patch and result.outcome == "violated" and as_expected(result)


def is_on_build(proposal: Proposal, result: Result) -> bool:
    """A violation in a trace of a build of the patch, or in a run with the patch turned on."""
    name = PurePath(result.name).name
    recorded = proposal.recordings is not None and fnmatchcase(name, proposal.recordings)
    words = (result.repeat or "").split()
    live = words[:2] == ["walproof", "pg"] and proposal.setting in words
    return result.outcome == "violated" and (recorded or live)


def _posted(
    proposal: Proposal, glob: str, results: Sequence[Result], entries: Sequence[Entry]
) -> Verdict:
    known = sum(fnmatchcase(e.name, glob) and e.expected == "violated" for e in entries)
    faults = sum(is_fault(proposal, result) for result in results)
    on_build = sum(is_on_build(proposal, result) for result in results)
    evidence = [
        _checked(faults, known, "fault model", "more not shown"),
        Evidence(REPRODUCED, _count(on_build, "run")) if on_build else Evidence(NOT_RUN, "a build"),
    ]
    if faults or on_build:
        return Verdict(
            "bad", f"Unsafe: {_count(faults, 'fault')}" if faults else "Unsafe", evidence
        )
    return Verdict("none", "No verdict", evidence)


def _holds(globs: Sequence[str], results: Sequence[Result], entries: Sequence[Entry]) -> Verdict:
    def is_ours(name: str) -> bool:
        return any(fnmatchcase(name, glob) for glob in globs)

    ours = [result for result in results if is_ours(result.name) and result.expected != "violated"]
    quick = {e.name for e in entries if is_ours(e.name) and e.tier == "quick"}
    names = {e.name for e in entries if is_ours(e.name)} | {result.name for result in ours}
    held = {result.name for result in ours if as_expected(result)}
    all_held = len(held) == len(ours)
    rest = "more not run" if all_held else "more failed or have no verdict"
    evidence = [_checked(len(held), len(names), "check", rest)]
    if any(has_verdict(result) and not as_expected(result) for result in ours):
        return Verdict("bad", "Fails a check", evidence)
    # A glob may name a result that is no model's, such as the engine's conformance.
    unanswered = any(not any(fnmatchcase(name, glob) for name in held) for glob in globs)
    if unanswered or quick - held or not all_held:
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
    if any(result.outcome == "violated" for result in own):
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
