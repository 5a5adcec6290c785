"""Builds a timeline with the narrator of a spec.

A narrator is a module of this package with a function

    describe(action: str, before: State, after: State) -> Line | None

that returns None for an action it does not know. It may also have

    conclude(state: State) -> str

which sums up the last state.
"""

import functools
import importlib
import pkgutil
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from walproof.results import Event
from walproof.timeline import changes
from walproof.tools.tlc_output import Step

State = dict[str, Any]

# The actor of a timeline's closing line.
RESULT = "result"


class Line(NamedTuple):
    actor: str
    does: str
    note: str = ""


def timeline(
    narrator: str | None,
    behaviour: Sequence[Step],
    loops_to: int | None = None,
    rows_of: changes.RowsOf | None = None,
) -> tuple[Event, ...]:
    module = narrators()[narrator] if narrator else None
    events = []
    for number, (before, after) in enumerate(pairwise(behaviour), 1):
        line = module.describe(after.action, before.state, after.state) if module else None
        if line is None:
            told = changes.told(before.state, after.state, rows_of)
            line = Line(changes.actor(before.state, after.state), after.action, told)
        events.append(Event(number, *line))
    last = len(events)
    if loops_to == last:
        events.append(Event(last + 1, "then", "nothing more happens, for ever"))
    elif loops_to is not None:
        events.append(Event(last + 1, "then", f"steps {loops_to + 1} to {last} repeat for ever"))
    if behaviour and (conclude := getattr(module, "conclude", None)):
        events.append(Event(len(events), RESULT, conclude(behaviour[-1].state)))
    return tuple(event for event in events if event.does)


@functools.cache
def narrators() -> dict[str, Any]:
    names = [found.name for found in pkgutil.iter_modules([str(Path(__file__).parent)])]
    modules = {name: importlib.import_module(f"{__package__}.{name}") for name in names}
    return {name: module for name, module in modules.items() if hasattr(module, "describe")}
