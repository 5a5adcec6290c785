"""What the kept runs say today. A result gives no verdict once what it rests on has changed."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

import msgspec

from walproof import digest, paths
from walproof.report import shards, store
from walproof.report.store import Stored
from walproof.results import Result, has_verdict
from walproof.runs import Run, identity

_amend = msgspec.structs.replace
# Like a run's names, these choose which results it has, and do not change any.
_CHOOSING = ("tier", "shard", "mutants", "apalache")


def runs(out: Path) -> list[Stored]:
    """The oldest first. Each result names its job and its run."""
    specs = digest.of_specs_and_models()
    later: dict[tuple[str, str, str | None], list[Result]] = {}
    current = []
    for run, stored in reversed(shards.merged(store.load(out))):
        changes = _changes(run, stored, specs)
        results = [_judged(_amend(r, job=run.job, run=run), changes) for r in stored.results]
        about = subject(run)
        # Of a run whose inputs were not stored, only a result's command tells what it is about.
        keys = [((about, r.name, None), (run.job, r.name, r.repeat)) for r in results]
        shown = [
            result
            for result, (by_inputs, by_command) in zip(results, keys, strict=True)
            if _adds_to(result, later.get(by_inputs if stored.rests_on else by_command, []))
        ]
        for result, both in zip(results, keys, strict=True):
            for key in both:
                later.setdefault(key, []).append(result)
        if shown:
            current.append(_amend(stored, results=shown))
    return current[::-1]


def results_of(kept: Sequence[Stored]) -> list[Result]:
    return [result for stored in kept for result in stored.results]


def subject(run: Run) -> str:
    """The same for runs that differ only in which results they have."""
    options = {name: value for name, value in run.options.items() if name not in _CHOOSING}
    # Scenario files in two folders may give their results one name.
    files = tuple(name for name in run.names if name.lower().endswith(".py"))
    return identity(_amend(run, names=files, options=options))


def _adds_to(result: Result, later: Sequence[Result]) -> bool:
    """`later` are of the same check under another glob or shard. They never hide a verdict."""

    def verdict(of: Result) -> tuple[object, ...]:
        return of.outcome, of.property, of.surprise, of.known, of.refusal

    if has_verdict(result):
        return verdict(result) not in map(verdict, later)
    return not later


def _changes(run: Run, stored: Stored, specs: str) -> list[str]:
    now = digest.of_run(run) if stored.rests_on else {}
    changes = [unquote(name) for name, then in stored.rests_on.items() if now.get(name) != then]
    return changes if stored.digest in (None, specs) else ["a spec or model", *changes]


def _judged(result: Result, changes: Sequence[str]) -> Result:
    then = result.specs_digest
    # A result may also name the state of all the specs.
    if then and then != (now := digest.of_proof(result.name)) and then != digest.of_specs():
        changes = [f"the specs, from {then} to {now}", *changes]
    if not changes or result.outcome == "not-run":
        return result
    who = result.checker or "the run"
    stale = f"stale: {who} gave `{result.outcome}` before a change to {' and '.join(changes)}"
    cause = "\n".join(filter(None, [stale, result.cause]))
    return _amend(result, outcome="inconclusive", stale=True, cause=cause)


def recorded_proofs() -> list[Result]:
    return [_judged(result, ()) for result in store.read(paths.PROOF_RESULTS).results]


def documented_proofs() -> str:
    """A line on the run that the manual reports."""
    results = [r for r in store.read(paths.PROOF_RESULTS).results if r.name.startswith("proof-")]
    held, first = sum(result.outcome == "holds" for result in results), results[0]
    stale = [result.name for result in recorded_proofs() if result.stale]
    if any(result.name in stale for result in results):
        state = "STALE, as the specs have changed."
    else:
        state = f"current. Stale beside them: {', '.join(stale)}." if stale else "current."
    counts = f"{held} of {len(results)} obligations held"
    return f"Documented proofs: {counts} under {first.checker}: {state}"
