"""What the results say of each proposal, and how strongly. No result means no verdict."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from walproof.models.manifest import Model
from walproof.proofs import designs, obligations, scope
from walproof.proposals import Proposal
from walproof.results import Outcome, Result, as_expected, has_verdict

PROVED, CHECKED, REPRODUCED, NOT_RUN = (
    "proved",
    "checked at these bounds",
    "reproduced on a real build",
    "not run",
)
# A scenario, a trace or a user's model may have the name of one of these jobs' results.
_JOBS_ON_OUR_SPECS = ("check", "prove", "conform")
# With any of these, PostgreSQL can lose data without the help of a patch.
_UNSAFE = {
    "fsync=off",
    "full_page_writes=off",
    "synchronous_commit=off",
    "data_sync_retry=on",
    "ignore_checksum_failure=on",
    "ignore_invalid_pages=on",
    "zero_damaged_pages=on",
}


@dataclass(frozen=True)
class Evidence:
    strength: str
    detail: str
    # For a check at bounds: the results that count, and the names of those that do not.
    counted: Sequence[Result] = ()
    missing: Sequence[str] = ()
    # In words, such as "19 more not run".
    rest: str = ""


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
    ours = [result for result in results if _is_of_our_design(result)]
    if proposal.posted and (faults := _named(models, [proposal.posted], "violated")):
        posted = _posted(proposal, faults, results)
    elif proposal.posted:
        posted = _holds(_named(models, [proposal.posted], "holds"), (), ours)
    if proposal.mended:
        mended = _holds(_named(models, [proposal.mended], "holds"), (), ours)
    of_design = [
        model
        for model in _named(models, proposal.design, "holds")
        if re.search(proposal.design_bounds, model.config)
    ]
    design = _holds(of_design, proposal.design_needs, ours)
    if proposal.proofs:
        design = _with_proofs(design, proposal, ours, documented)
    return Verdicts(proposal, posted, mended, design)


def _is_of_our_design(result: Result) -> bool:
    of_other_engine = result.run is not None and "impl" in result.run.options
    # Wider bounds that gave no verdict take nothing from a model's own.
    too_wide = result.run is not None and "widen" in result.run.options and not has_verdict(result)
    return result.job in _JOBS_ON_OUR_SPECS and not (of_other_engine or too_wide)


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
    return _is_recorded(proposal, result) or _is_live(proposal, result)


def _is_recorded(proposal: Proposal, result: Result) -> bool:
    """A violation in a stored trace of a build of the patch."""
    of_patch = result.job == "recordings" and fnmatchcase(result.name, proposal.recordings or "")
    return of_patch and result.outcome == "violated" and as_expected(result)


def _is_live(proposal: Proposal, result: Result) -> bool:
    """A new violation with the patch turned on, and with no setting that would explain it."""
    run = result.run
    if not (run and run.job == "pg" and proposal.setting):
        return False
    name, _, value = proposal.setting.partition("=")

    def is_patched(settings: Mapping[str, str]) -> bool:
        return _plain(settings.get(name, "")) == value

    def is_unsafe(settings: Mapping[str, str]) -> bool:
        excused = proposal.replaces if is_patched(settings) else ()
        given = {f"{each}={_plain(setting)}" for each, setting in settings.items()}
        return bool(given & _UNSAFE - set(excused))

    nodes = run.settings, run.settings | run.standby_settings
    is_new = result.outcome == "violated" and not result.known
    return is_new and is_patched(run.settings) and not any(map(is_unsafe, nodes))


def _plain(value: str) -> str:
    """PostgreSQL takes any unique prefix of a Boolean's spellings, in either case."""
    word = value.strip("' ").lower()
    for plain, spellings in (("on", "true yes on 1"), ("off", "false no off 0")):
        if word not in ("", "o") and any(each.startswith(word) for each in spellings.split()):
            return plain
    return word


def _posted(proposal: Proposal, known: Sequence[Model], results: Sequence[Result]) -> Verdict:
    shown = {result.name: result for result in results if is_fault(proposal, result)}
    faults = len(shown)
    live = sum(_is_live(proposal, result) for result in results)
    recorded = sum(_is_recorded(proposal, result) for result in results)
    on_build = [f"{count(live, 'run')} of walproof pg here"] if live else []
    if recorded:
        on_build.append(f"{count(recorded, 'stored recording')}, made elsewhere and checked here")
    evidence = [
        _checked(shown, [model.entry.name for model in known], "fault model", "more not shown"),
        Evidence(REPRODUCED, "; ".join(on_build)) if on_build else Evidence(NOT_RUN, "a build"),
    ]
    if faults or on_build:
        return Verdict("bad", f"Unsafe: {count(faults, 'fault')}" if faults else "Unsafe", evidence)
    return Verdict("none", "No verdict", evidence)


def _holds(models: Sequence[Model], others: Sequence[str], results: Sequence[Result]) -> Verdict:
    names = {model.entry.name for model in models} | set(others)
    needed = {model.entry.name for model in models if model.entry.tier == "quick"} | set(others)
    ours = [result for result in results if result.name in names]
    held = {result.name: result for result in ours if as_expected(result)}
    all_held = held.keys() == {result.name for result in ours}
    rest = "more not run" if all_held else "more failed or have no verdict"
    evidence = [_checked(held, sorted(names), "check", rest)]
    if any(has_verdict(result) and not as_expected(result) for result in ours):
        return Verdict("bad", "Fails a check", evidence)
    if not held or needed - held.keys() or not all_held:
        return Verdict("none", "No verdict", evidence)
    return Verdict("good", "Holds", evidence)


def _with_proofs(
    checked: Verdict,
    proposal: Proposal,
    results: Sequence[Result],
    documented: Sequence[Result],
) -> Verdict:
    """This run's proofs count first. Without them, the recorded ones do, unless they are stale."""
    every = designs.load()
    names = {name for design in proposal.proofs for name in obligations.needed_by(design, every)}
    subjects = {name.removeprefix("proof-").rpartition("-")[0] for name in names}
    own = [r for r in results if r.name in names and r.outcome != "not-run" and not r.stale]
    # A guard that passes, or a link that fails, takes the proof's meaning away.
    about = re.compile(rf"(proof|guard|bounded|sampled)-({'|'.join(subjects)})(-.+)?")
    if any(about.fullmatch(r.name) and has_verdict(r) and not as_expected(r) for r in results):
        return Verdict("bad", "Its proof fails", checked.evidence)
    # Beside a patch that needs no mending, "proved" would be read as said of the patch.
    if not proposal.mended:
        return checked
    recorded = [result for result in documented if result.name in names]
    evidence = Evidence(NOT_RUN, "the proof; its recorded run is stale")
    [family] = {str(design.entry.family) for design in every if design.name in proposal.proofs}
    what = f"its core, {scope.load()[family].covers}, under stated assumptions"
    for source, where in ((recorded, f"{what}, in the recorded run"), (own, what)):
        if {result.name for result in source if result.outcome == "holds"} == names:
            evidence = Evidence(PROVED, where)
    return Verdict(checked.tone, checked.words, [evidence, *checked.evidence])


def _checked(done: Mapping[str, Result], known: Sequence[str], thing: str, rest: str) -> Evidence:
    missing = [name for name in known if name not in done]
    if not done:
        return Evidence(NOT_RUN, count(len(known), thing), missing=missing)
    more = f"{len(missing)} {rest}" if missing else ""
    return Evidence(CHECKED, count(len(done), thing), list(done.values()), missing, more)


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"
