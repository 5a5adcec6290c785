"""The other direction: the engine must be able to make every transition of a small model.

The walk follows a breadth-first spanning tree of TLC's graph. In each state it tries commands on
forks of the engine until each outgoing edge has been made, state for state.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from walproof.conform import session
from walproof.conform.probe import Command, EngineCrashed, Probe
from walproof.conform.session import Failure
from walproof.errors import NoVerdict
from walproof.results import Result
from walproof.tools import state_graph, tlc
from walproof.traces import differences, values
from walproof.traces.values import Constants, Kind, Step, Trace

HAS_EVERY_TRANSITION = "HasEveryTransition"

Variables = dict[str, Any]


@dataclass(frozen=True)
class Model:
    name: str
    kind: Kind
    constants: Constants
    module: Path
    # The config, but for `constants`, which are added at its end.
    config: str
    # What a trace would show of a state.
    observe: Callable[[Variables], Variables]
    # The commands that may take an action in a state. For Init, the state is the one wanted.
    commands: Callable[[Any, str, Variables], Iterable[Command]]


def replay(model: Model, program: Path, out: Path, repeat: str, tlc_jar: Path | None) -> Result:
    started = time.monotonic()
    config = model.config + values.assignments(model.constants)
    graph = state_graph.explore(tlc.jar(tlc_jar), model.module, config)
    with Probe(model.kind, program) as probe:
        walk = _Walk(model, graph, probe)
        try:
            walk.everywhere()
        except Failure as failure:
            return session.failed(model.name, failure, out, started, repeat)
    edges = sum(len(ends) for actions in graph.edges.values() for ends in actions.values())
    if walk.made != edges:
        raise NoVerdict(f"only {walk.made} of {edges} transitions were reached")
    return Result(
        name=model.name,
        outcome="holds",
        seconds=round(time.monotonic() - started, 2),
        distinct_states=len(graph.states),
        steps=edges,
    )


class _Walk:
    def __init__(self, model: Model, graph: state_graph.StateGraph, probe: Probe) -> None:
        self.made = 0
        self._model, self._graph, self._probe = model, graph, probe
        self._observed = {node: model.observe(state) for node, state in graph.states.items()}
        self._tree = _spanning_tree(graph)
        self._path: list[Step[Any]] = []

    def everywhere(self) -> None:
        try:
            for node in self._graph.initial:
                self._make(None, "Init", {node}, self._graph.states[node])
        except EngineCrashed as crash:
            raise self._failure("EngineKeepsRunning", f"the engine failed: {crash}") from None

    def _make(self, source: int | None, action: str, ends: set[int], state: Variables) -> None:
        missing, reached = set(ends), []
        for command in self._model.commands(self._model.constants, action, state):
            with self._probe.undone():
                step = self._probe.take(action, command)
                if step.blocked:
                    continue
                reached.append(values.plain(step.state))
                for end in [end for end in missing if self._observed[end] == reached[-1]]:
                    missing.remove(end)
                    self.made += source is not None
                    if self._tree[end] == (source, action):
                        self._visit(end, step)
            if not missing:
                return
        wanted = self._observed[min(missing)]
        nearest = differences.to_nearest(wanted, reached) if reached else "the engine declines it"
        cause = (
            f"step {len(self._path)}: the engine cannot take {action} as the spec can:\n{nearest}"
        )
        raise self._failure(HAS_EVERY_TRANSITION, cause)

    def _visit(self, node: int, step: Step[Any]) -> None:
        self._path.append(step)
        for action, ends in self._graph.edges.get(node, {}).items():
            self._make(node, action, ends, self._graph.states[node])
        self._path.pop()

    def _failure(self, violated: str, cause: str) -> Failure:
        return Failure(Trace(self._model.kind, self._model.constants, self._path), violated, cause)


def _spanning_tree(graph: state_graph.StateGraph) -> dict[int, tuple[int | None, str]]:
    """For each state, the state and action by which the walk enters it."""
    tree: dict[int, tuple[int | None, str]] = dict.fromkeys(graph.initial, (None, "Init"))
    queue = deque(graph.initial)
    while queue:
        node = queue.popleft()
        for action, ends in graph.edges.get(node, {}).items():
            for end in ends - tree.keys():
                tree[end] = node, action
                queue.append(end)
    return tree
