"""Tells a counterexample to induction: a state that keeps the lemmas, and a step that does not."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from walproof.proofs.designs import Design
from walproof.results import Event
from walproof.timeline import narrate, storage_core, streaming_core
from walproof.timeline.narrate import Line

State = Mapping[str, Any]

_NARRATORS = {"Storage": storage_core, "Streaming": streaming_core}


def timeline(design: Design, states: Sequence[State], broken: str) -> tuple[Event, ...]:
    """No run need reach the first state."""
    if narrator := _NARRATORS.get(str(design.entry.family)):
        # A user's own core may lack a variable.
        with contextlib.suppress(LookupError):
            return _told(states, broken, narrator.situation, narrator.step)
    return _told(states, broken, _variables, lambda _before, _after: Line("spec", "takes a step"))


def _variables(state: State) -> dict[str, str]:
    return {name: f"is {_shown(value)}" for name, value in state.items()}


def _shown(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"[{', '.join(f'{key}: {_shown(each)}' for key, each in value.items())}]"
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(_shown, value)))}}}"
    return str(value)


def _told(
    states: Sequence[State],
    broken: str,
    situation: Callable[[State], dict[str, str]],
    step: Callable[[State, State], Line],
) -> tuple[Event, ...]:
    before, after = situation(states[0]), situation(states[-1])
    events = [Event(0, "suppose", f"{subject} {fact}") for subject, fact in before.items()]
    if len(states) > 1:
        events.append(Event(1, *step(states[0], states[-1])))
        changed = {subject: fact for subject, fact in after.items() if before[subject] != fact}
        events += [Event(1, "now", f"{subject} {fact}") for subject, fact in changed.items()]
    return (*events, Event(len(states) - 1, narrate.RESULT, f"{broken} is false"))
