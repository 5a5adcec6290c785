"""What a run exercised: kinds of WAL record, and the functions of --patch."""

import textwrap
from collections.abc import Collection, Sequence

from walproof import progress
from walproof.errors import NoVerdict
from walproof.pg.harness import Harness
from walproof.pg.patch import PatchCoverage
from walproof.results import Coverage, Result


def of_wal(harness: Harness, replayed: Collection[tuple[int, int]]) -> Coverage | None:
    try:
        kinds = harness.rmgrs.kinds or harness.rmgrs.load(harness.empty_cluster, harness.settings)
    except NoVerdict as error:
        progress.say(f"pg: the kinds of WAL record cannot be listed: {error}")
        return None
    names = {kinds[kind] for kind in replayed if kind in kinds}
    return Coverage(tuple(sorted(names)), tuple(sorted({*kinds.values()} - names)))


def of_patch(covered: PatchCoverage) -> Result:
    """There is no verdict on a patch while some function of it has not run."""
    lines = [
        *_listed("Changed functions that never ran", covered.not_run),
        *(f"Cannot tell whether {name} ran: {reason}" for name, reason in covered.untraceable),
        *_listed("Changed functions that ran", covered.ran),
        *_listed("Changed lines that never ran", covered.lines_not_run),
        *_listed("Changed lines that ran", covered.lines_run),
    ]
    unreached = (*covered.not_run, *(name for name, _ in covered.untraceable))
    return Result(
        name="patch",
        outcome="holds" if covered.ran and not unreached else "inconclusive",
        seconds=0,
        cause="\n".join(lines) or "the patch changes no C function, so nothing shows that it ran",
        unreached=unreached,
    )


def _listed(heading: str, names: Sequence[str]) -> list[str]:
    text = f"{heading} ({len(names)}): {', '.join(names)}"
    return textwrap.wrap(text, 94, subsequent_indent="  ", break_on_hyphens=False) if names else []
