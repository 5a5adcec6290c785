"""`walproof pg`: one result for each scenario."""

import shlex
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from walproof import progress
from walproof.errors import NoVerdict
from walproof.pg import installation, recording, sandbox, scenarios, storage
from walproof.pg.sandbox import Sandbox
from walproof.pg.scenarios import Scenario
from walproof.pg.settings import as_arguments, parse
from walproof.pg.setup import Setup
from walproof.results import Result


def run(
    out: Path,
    bin_dir: Path | None,
    settings: Sequence[str],
    scenario_globs: Sequence[str],
    seed: int,
) -> list[Result]:
    parsed = parse(settings)
    chosen = scenarios.select(scenario_globs)
    folder = installation.locate(bin_dir)
    build = ["--bin", str(folder)] if bin_dir else []
    command = shlex.join(["walproof", "pg", *build, *as_arguments(parsed), "--seed", str(seed)])

    def test_all(box: Sandbox) -> list[Result]:
        installed = installation.identify(box, folder)
        progress.say(f"pg: PostgreSQL {installed.version} in {folder}")
        cluster = recording.prepare(box, installed, parsed)
        setup = Setup(out, box, installed, cluster, parsed, seed, command)
        results = []
        for number, scenario in enumerate(chosen, 1):
            if box.cancelled.is_set():
                break
            results.append(_test(setup, scenario, f"pg [{number}/{len(chosen)}] {scenario.name}"))
        return results

    return sandbox.within(test_all)


def _test(setup: Setup, scenario: Scenario, label: str) -> Result:
    started = time.monotonic()
    try:
        result = storage.test(setup, scenario, label)
    except NoVerdict as error:
        result = Result(name=scenario.name, outcome="inconclusive", seconds=0, cause=str(error))
    seconds = round(time.monotonic() - started, 2)
    progress.say(f"{label}: {result.outcome}, {seconds:.1f} s")
    return msgspec.structs.replace(result, seconds=seconds, repeat=setup.repeat(scenario.name))
