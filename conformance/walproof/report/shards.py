"""The shards of one run: together they cover more than each, and one may be missing."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec

from walproof import results
from walproof.executor import shards
from walproof.report.store import Stored
from walproof.results import Result
from walproof.runs import Run, identity

_amend = msgspec.structs.replace
_MOST_LISTED = 10


def merged(kept: Sequence[tuple[Run, Stored]]) -> list[tuple[Run, Stored]]:
    families: defaultdict[str, dict[int, int]] = defaultdict(dict)
    for position, (run, _) in enumerate(kept):
        if shard := run.options.get("shard"):
            own, count = shards.parse(str(shard))
            family = identity(_amend(run, options=run.options | {"shard": str(count)}))
            families[family][own] = position
    merged = list(kept)
    for positions in families.values():
        family_of = [kept[position][1] for position in positions.values()]
        coverage = results.joined(each.coverage for each in family_of if each.coverage)
        of_patch = [r for each in family_of for r in each.results if r.unreached is not None]
        for position in positions.values():
            run, stored = kept[position]
            own_results = [_with_the_others(each, of_patch) for each in stored.results]
            if position == max(positions.values()):
                own_results += _missing(run, set(positions))
            merged[position] = run, _amend(stored, results=own_results, coverage=coverage)
    return merged


def _with_the_others(result: Result, of_patch: Sequence[Result]) -> Result:
    """A function of --patch has run if it did in any shard."""
    if not result.unreached:
        return result
    unreached = set.intersection(*(set(each.unreached or ()) for each in of_patch))
    if unreached:
        cause = f"Changed functions that ran in no shard: {', '.join(sorted(unreached))}"
        return _amend(result, cause=cause, unreached=tuple(sorted(unreached)))
    cause = "Each changed function ran in some shard"
    return _amend(result, outcome="holds", cause=cause, unreached=())


def _missing(run: Run, present: set[int]) -> list[Result]:
    _, count = shards.parse(str(run.options["shard"]))
    missing = [f"{own}/{count}" for own in range(1, count + 1) if own not in present]
    listed = ", ".join(missing[:_MOST_LISTED]) + ", …" * (len(missing) > _MOST_LISTED)
    cause = f"missing shards of `walproof {run.job}`: {listed}"
    return [Result(name="shards", outcome="not-run", seconds=0, cause=cause)] if missing else []
