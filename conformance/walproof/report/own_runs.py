"""The user's own runs, which open the report. Runs that differ only in globs or shard are one."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from walproof import results
from walproof.report import current, formats
from walproof.report.store import Stored
from walproof.report.verdicts import Verdict, count
from walproof.results import Coverage, Finding, Result, as_expected, has_verdict
from walproof.runs import Run

JOBS = ("pg", "replay", "own-models", "own-proofs")
# These results speak of a whole run, and are no scenarios.
_OF_THE_RUN = ("patch", "shards")


@dataclass(frozen=True)
class Cause:
    finding: Finding
    # The result that tells its story, if one was saved with it.
    told_by: Result | None
    repeat: str | None
    stale: bool


@dataclass(frozen=True)
class OwnRun:
    # The latest of them.
    run: Run
    parts: Sequence[Run]
    results: Sequence[Result]
    causes: Sequence[Cause]
    coverage: Coverage | None

    @property
    def scenarios(self) -> list[Result]:
        return [result for result in self.results if result.name not in _OF_THE_RUN]

    @property
    def of_patch(self) -> list[Result]:
        """Each shard has its own."""
        named = [result for result in self.results if result.name == "patch"]
        return list({result.cause: result for result in named}.values())

    @property
    def other_stories(self) -> list[Result]:
        told = [id(cause.told_by) for cause in self.causes]
        return [
            result
            for result in self.results
            if id(result) not in told
            and has_verdict(result)
            and (result.outcome == "violated" or not as_expected(result))
        ]

    @property
    def verdict(self) -> Verdict:
        failed = [r for r in self.results if has_verdict(r) and not as_expected(r)]
        undecided = [result for result in self.results if not has_verdict(result)]
        if self.run.job.startswith("own-"):
            words = formats.summary(self.results).removesuffix(".")
            return Verdict("bad" if failed else "none" if undecided else "good", words)
        scenarios = count(len(self.scenarios), "scenario")
        if failed:
            new = sum(not (cause.finding.known or cause.stale) for cause in self.causes)
            findings = f"{count(new, 'finding')} in " if new else "Violated in "
            return Verdict("bad", f"{findings}{len(failed)} of {scenarios}")
        if all(result.stale for result in self.results):
            return Verdict("none", "No verdict: the run is stale")
        if undecided:
            names = ", ".join(result.name for result in undecided[:3])
            return Verdict("none", f"No verdict on {names}{' and others' * (len(undecided) > 3)}")
        known = any(result.known for result in self.results)
        return Verdict("good", f"{'No new finding' if known else 'Holds'} in {scenarios}")

    def total(self, figure: str) -> int:
        return sum(getattr(each, figure) or 0 for each in self.results if not each.stale)

    @property
    def commands(self) -> list[str]:
        """One for all the shards."""
        return list(dict.fromkeys(map(formats.command, self.parts)))

    @property
    def shards(self) -> list[str]:
        return sorted(str(run.options["shard"]) for run in self.parts if "shard" in run.options)


def of(kept: Sequence[Stored]) -> list[OwnRun]:
    """The builds, and then the models; of each, the latest first."""
    families: defaultdict[str, list[Stored]] = defaultdict(list)
    for stored in reversed(kept):
        if stored.run and stored.run.job in JOBS:
            families[current.subject(stored.run)].insert(0, stored)
    return sorted(map(_joined, families.values()), key=lambda own: own.run.job == "own-models")


def settings(given: dict[str, str]) -> str:
    return shlex.join(f"{name}={value}" for name, value in given.items())


def _joined(family: Sequence[Stored]) -> OwnRun:
    parts = [stored.run for stored in family if stored.run]
    fresh = [stored for stored in family if not any(r.stale for r in stored.results)]
    found = results.distinct(each for stored in fresh for each in stored.findings or ())
    stale = results.distinct(each for s in family if s not in fresh for each in s.findings or ())
    ids = {finding.id for finding in found}
    own = current.results_of(family)
    untold, causes = [result for result in own if result.outcome == "violated"], []
    for finding in [*found, *(each for each in stale if each.id not in ids)]:
        same = (r for r in untold if (r.saved, r.property) == (finding.saved, finding.property))
        told_by = next(same, None)
        untold = [result for result in untold if result is not told_by]
        repeat = next((r.repeat for r in own if r.name in finding.scenarios), None)
        causes.append(Cause(finding, told_by, repeat, finding.id not in ids))
    coverage = results.joined(stored.coverage for stored in fresh if stored.coverage)
    return OwnRun(parts[-1], parts, own, causes, coverage)
