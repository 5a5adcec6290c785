"""Has TLC write out a model's whole state graph, and reads it."""

import functools
import re
from collections import ChainMap, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from walproof.errors import NoVerdict
from walproof.tools import children, tlc
from walproof.tools.tla_values import parse_state

_SECONDS = 1800
_NODE = re.compile(r'(-?\d+) \[label="((?:[^"\\]|\\.)*)"(.*)')
_EDGE = re.compile(r'(-?\d+) -> (-?\d+) \[label="(\w+)')
# Few of a variable's values are new.
_parse_once = functools.lru_cache(maxsize=1 << 14)(parse_state)


@dataclass(frozen=True)
class StateGraph:
    states: dict[int, dict[str, Any]]
    initial: list[int]
    # For each state, the states that each action leads to.
    edges: dict[int, dict[str, set[int]]]


def explore(jar: Path, module: Path, config: str) -> StateGraph:
    with children.scratch("graph") as scratch:
        dump = scratch / "graph.dot"
        options = ("-dump", "dot,actionlabels", str(dump))
        run = tlc.check(jar, tlc.Job(module, config, brief=True, options=options), _SECONDS)
        if run.outcome != "holds":
            raise NoVerdict(run.cause or f"the model to replay violates {run.violated}")
        graph = _read(dump)
    if len(graph.states) != run.distinct_states or not graph.initial or not graph.edges:
        raise NoVerdict(f"TLC's graph lacks some of its {run.distinct_states} states, or all edges")
    return graph


def _read(dump: Path) -> StateGraph:
    graph = StateGraph({}, [], defaultdict(lambda: defaultdict(set)))
    with dump.open() as lines:
        for line in lines:
            if edge := _EDGE.match(line):
                graph.edges[int(edge[1])][edge[3]].add(int(edge[2]))
            elif node := _NODE.match(line):
                text = node[2].replace("\\n", " ").replace('\\"', '"').replace("\\\\", "\\")
                variables = [_parse_once(variable) for variable in text.split("/\\")]
                graph.states[int(node[1])] = dict(ChainMap(*variables))
                if "style = filled" in node[3]:
                    graph.initial.append(int(node[1]))
    return graph
