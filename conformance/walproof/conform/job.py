"""Runs the state machines, the state-graph replays, the server and, on request, the mutants."""

import shlex
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from walproof import paths, progress
from walproof.conform import (
    graph,
    mutants,
    probe,
    server,
    session,
    storage_graph,
    storage_machine,
    streaming_graph,
    streaming_machine,
)
from walproof.conform.session import Suite
from walproof.errors import NoVerdict
from walproof.results import Result
from walproof.tools import engine_server, parallel
from walproof.traces.checker import Checkers

SUITES = [*storage_machine.SUITES, *streaming_machine.SUITES]
GRAPHS = [*storage_graph.GRAPHS, *streaming_graph.GRAPHS]
DEFAULT_EXAMPLES = 250


def run(
    out: Path,
    seed: int = 0,
    examples: int = DEFAULT_EXAMPLES,
    impl: Path | None = None,
    with_mutants: bool = False,
    tlc_jar: Path | None = None,
) -> list[Result]:
    repeat = f"walproof conform --seed {seed} --examples {examples}"
    repeat += f" --impl {shlex.quote(str(impl))}" if impl else ""
    impl = impl or paths.IMPL
    progress.say("conform: building the engine")
    kinds = {suite.kind.name: suite.kind for suite in SUITES}
    programs = {name: probe.build(kind, impl) for name, kind in kinds.items()}

    def explore(suite: Suite) -> Result:
        started = time.monotonic()
        name = f"conform-{suite.name}"
        with (
            Checkers(tlc_jar) as checkers,
            probe.Probe(suite.kind, programs[suite.kind.name]) as rig,
        ):
            runs = session.Session(suite, rig, checkers.get(suite.kind, suite.constants))
            if failure := session.explore(runs, seed, examples, shrink=True):
                return session.failed(name, failure, out, started, repeat)
        seconds = round(time.monotonic() - started, 2)
        return Result(name=name, outcome="holds", seconds=seconds, steps=runs.steps)

    tasks: dict[str, Callable[[], Result]] = {
        f"conform-{s.name}": partial(explore, s) for s in SUITES
    }
    for model in GRAPHS:
        program = programs[model.kind.name]
        tasks[model.name] = partial(graph.replay, model, program, out, repeat, tlc_jar)
    threaded = engine_server.build(impl)
    for protocol in server.PROTOCOLS:
        tasks[server.name_of(protocol)] = partial(
            server.check, protocol, threaded, out, repeat, tlc_jar
        )
    results = parallel.side_by_side(lambda name: _attempt(name, tasks[name]), tasks)
    if with_mutants:
        results += mutants.run(SUITES, impl, out, seed, tlc_jar, f"{repeat} --mutants")
    return results


def _attempt(name: str, task: Callable[[], Result]) -> Result:
    progress.say(f"conform {name}: running")
    try:
        result = task()
    except NoVerdict as error:
        result = Result(name=name, outcome="inconclusive", seconds=0, cause=str(error))
    progress.say(f"conform {name}: {result.outcome}, {result.seconds:.1f} s")
    return result
