"""`walproof pg`: one result for each scenario."""

import contextlib
import functools
import shlex
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from walproof import progress
from walproof.errors import BadInput, NoVerdict
from walproof.pg import catalogue, installation, recording, sandbox, scenarios, storage
from walproof.pg.catalogue import AnyScenario
from walproof.pg.installation import Installation
from walproof.pg.sandbox import Sandbox
from walproof.pg.settings import Settings, as_arguments, parse
from walproof.pg.setup import Setup
from walproof.pg.streaming import verdict
from walproof.results import Result
from walproof.traces.checker import Checkers


def run(
    out: Path,
    bin_dir: Path | None,
    settings: Sequence[str],
    scenario_globs: Sequence[str],
    seed: int,
    standby_settings: Sequence[str] = (),
) -> list[Result]:
    parsed, for_standby = parse(settings), parse(standby_settings, "--standby-c")
    chosen = catalogue.select(scenario_globs)
    folder = installation.locate(bin_dir)
    given = [*as_arguments(parsed), *as_arguments(for_standby, "--standby-c")]
    command = shlex.join(["walproof", "pg", "--bin", str(folder), *given, "--seed", str(seed)])

    def test_all(box: Sandbox) -> list[Result]:
        installed = installation.identify(box, folder)
        progress.say(f"pg: PostgreSQL {installed.version} in {folder}")
        cluster = recording.prepare(box, installed, parsed)
        if for_standby:
            _try_settings(box, installed, {**parsed, **for_standby})
        with contextlib.ExitStack() as stack:
            checkers = functools.cache(lambda: stack.enter_context(Checkers()))
            setup = Setup(
                out, box, installed, cluster, parsed, seed, command, for_standby, checkers
            )
            results = []
            for number, scenario in enumerate(chosen, 1):
                if box.cancelled.is_set():
                    break
                results.append(_test(setup, scenario, f"pg [{number}/{len(chosen)}]"))
            return results

    return sandbox.within(test_all)


def _try_settings(box: Sandbox, installed: Installation, settings: Settings) -> None:
    """On a server of their own, so that a misspelt name cannot pass for a standby's refusal."""
    try:
        recording.prepare(box, installed, settings)
    except BadInput as error:
        raise BadInput(f"--standby-c: {str(error).removeprefix('-c: ')}") from error


def _test(setup: Setup, scenario: AnyScenario, count: str) -> Result:
    started, label = time.monotonic(), f"{count} {scenario.name}"
    try:
        if isinstance(scenario, scenarios.Scenario):
            result = storage.test(setup, scenario, label)
        else:
            result = verdict.test(setup, scenario, label)
    except NoVerdict as error:
        result = Result(name=scenario.name, outcome="inconclusive", seconds=0, cause=str(error))
    seconds = round(time.monotonic() - started, 2)
    progress.say(f"{label}: {result.outcome}, {seconds:.1f} s")
    return msgspec.structs.replace(result, seconds=seconds, repeat=setup.repeat(scenario.name))
