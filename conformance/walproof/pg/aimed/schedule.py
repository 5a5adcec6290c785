"""Turns a counterexample into the order in which a server's processes are let on."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from walproof.errors import NoVerdict
from walproof.pg.aimed.steps import Crash, Operation, Table
from walproof.timeline.postgres import mover
from walproof.tools.tlc_output import Step


class Turn(NamedTuple):
    """One run of an operation."""

    # The step of the counterexample that begins it.
    step: int
    operation: Operation
    session: str


class Cue(NamedTuple):
    """The turn goes through this stage, and is held before any later one."""

    turn: Turn
    stage: int


@dataclass(frozen=True)
class Schedule:
    # At the start, and those of them that the counterexample changes.
    settings: Mapping[str, bool]
    changed_settings: frozenset[str]
    cues: Sequence[Cue]
    crashes: frozenset[Crash]
    tears: bool

    def has(self, then: str) -> bool:
        return any(cue.turn.operation.then == then for cue in self.cues)


def of(table: Table, behaviour: Sequence[Step]) -> list[Schedule]:
    """A process cannot be held inside a stage. Where the counterexample interrupts one, the whole
    stage is tried both before the interruption and after it."""
    cues, first, last = _cues(table, behaviour), behaviour[0].state, behaviour[-1].state
    early = list(dict.fromkeys(cues))
    late = list(dict.fromkeys(reversed(cues)))[::-1]
    crashes = frozenset(table.crashes[s.action] for s in behaviour if s.action in table.crashes)
    if not crashes:
        raise NoVerdict("the counterexample has no crash")
    return [
        Schedule(
            {setting: first[name] for name, setting in table.settings.items()},
            frozenset(s for name, s in table.settings.items() if first[name] != last[name]),
            order,
            crashes,
            any(block["cached"]["kind"] == "torn" for block in last["data"].values()),
        )
        for order in dict.fromkeys(map(_joined, (early, late)))
    ]


def _cues(table: Table, behaviour: Sequence[Step]) -> list[Cue]:
    cues: list[Cue] = []
    for number, (before, after) in enumerate(itertools.pairwise(behaviour), 1):
        action = after.action
        if action in table.silent or action in table.crashes:
            continue
        backend = mover(before.state, after.state)
        begun = [
            Turn(number, each, backend if backend and each.process == "backend" else each.name)
            for each in table.operation
            if each.stages[0].actions[0] == action
        ]
        for turn in (*begun, *(cue.turn for cue in reversed(cues))):
            stage = turn.operation.stage_of(action)
            is_its = turn.operation.process != "backend" or backend in (None, turn.session)
            if stage is not None and is_its:
                cues.append(Cue(turn, stage))
                break
        else:
            raise NoVerdict(f"steps.toml does not say what {action} stands for")
    return cues


def _joined(cues: Sequence[Cue]) -> tuple[Cue, ...]:
    """A process is held only where another goes next."""
    return tuple(list(same)[-1] for _, same in itertools.groupby(cues, lambda cue: cue.turn))
