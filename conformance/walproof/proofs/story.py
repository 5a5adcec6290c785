"""Tells a counterexample to induction: a state that keeps the lemmas, and a step that does not."""

from collections.abc import Mapping, Sequence
from typing import Any

from walproof.proofs.designs import Design
from walproof.results import Event
from walproof.timeline import narrate, storage_core, streaming_core


def timeline(design: Design, states: Sequence[Mapping[str, Any]], broken: str) -> tuple[Event, ...]:
    """No run need reach the first state."""
    narrator = storage_core if design.family == "Storage" else streaming_core
    before, after = narrator.situation(states[0]), narrator.situation(states[-1])
    events = [Event(0, "suppose", f"{subject} {fact}") for subject, fact in before.items()]
    if len(states) > 1:
        events.append(Event(1, *narrator.step(states[0], states[-1])))
        changed = {subject: fact for subject, fact in after.items() if before[subject] != fact}
        events += [Event(1, "now", f"{subject} {fact}") for subject, fact in changed.items()]
    return (*events, Event(len(states) - 1, narrate.RESULT, f"{broken} is false"))
