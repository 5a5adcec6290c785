"""Tells a trace, and the step at which it failed."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from walproof.results import Event, Frame
from walproof.timeline import layers, narrate
from walproof.tools import tlc_output
from walproof.traces import values
from walproof.traces.values import Kind, Step, Trace

CONFORMS = "ConformsToSpec"


def timeline(trace: Trace, mismatch: bool = False) -> tuple[Event, ...]:
    """With `mismatch`, the last step is one that the spec rejected, so it is only named."""
    if not mismatch:
        return tuple(events(trace.kind, trace.steps))
    *steps, last = trace.steps
    does = f"{'declines' if last.blocked else 'takes'} {call(last)}"
    rejected = Event(len(steps), "engine", does, "the spec disagrees")
    return (*events(trace.kind, steps, conclude=False), rejected)


def events(kind: Kind, steps: Iterable[Step[Any]], conclude: bool = True) -> Iterator[Event]:
    """Holds two steps at a time."""
    pair: list[tlc_output.Step] = []
    number = 0
    for number, step in enumerate(steps):
        pair = [*pair[-1:], tlc_output.Step(step.action, values.plain(step.state))]
        if not number:
            continue
        if step.blocked:
            yield Event(number, "engine", f"declines {call(step)}")
        elif (told := _narrate(kind.name, pair)) and told[0].actor != narrate.RESULT:
            yield msgspec.structs.replace(told[0], step=number)
        else:
            # A narrator may pass over a step, but a trace shows them all.
            yield Event(number, "engine", f"takes {call(step)}")
    if conclude:
        for event in _narrate(kind.name, pair[-1:]):
            yield msgspec.structs.replace(event, step=number)


def frames(trace: Trace, mismatch: bool = False, violated: Iterable[str] = ()) -> tuple[Frame, ...]:
    """Of the steps that the spec has accepted. `violated` is as in the last one's verdict."""
    steps = trace.steps[:-1] if mismatch else trace.steps
    behaviour = [tlc_output.Step(step.action, _whole(values.plain(step.state))) for step in steps]
    if not behaviour:
        return ()
    pages = {text.partition(" ")[2] for text in violated} - {""}
    return layers.frames(trace.kind.name, behaviour, frozenset(pages))


def _whole(state: narrate.State) -> narrate.State:
    """A storage trace leaves out the records of recycled segments, which still count as LSNs."""
    if "wal" in state and "copies" in state:
        return {**state, "wal": (None,) * state["removed"]["cached"] + state["wal"]}
    return state


def call(step: Step[Any]) -> str:
    arguments = ", ".join(f"{name}={value}" for name, value in step.args.items())
    return f"{step.action}({arguments})" if arguments else step.action


def mismatch_cause(trace: Trace, mismatch: str, untold: int = 0) -> str:
    return f"step {untold + len(trace.steps) - 1}, {call(trace.steps[-1])}:\n{mismatch}"


def _narrate(narrator: str, behaviour: list[tlc_output.Step]) -> tuple[Event, ...]:
    try:
        return narrate.timeline(narrator, behaviour)
    except (LookupError, ValueError, StopIteration):
        # An unchecked trace may hold steps that make no sense. Show what they change.
        return narrate.timeline(None, behaviour)
