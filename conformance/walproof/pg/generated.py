"""Runs a scenario's generated programs, and reports the smallest that fails."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from random import Random

from msgspec import structs

from walproof import progress
from walproof.errors import BadInput, NoVerdict
from walproof.pg import recording, saved
from walproof.pg.examination import Examination, examine
from walproof.pg.generation import Generator
from walproof.pg.programs import Program
from walproof.pg.scenarios import Scenario
from walproof.pg.setup import Setup
from walproof.results import Result

Run = Callable[[Program], Examination]


def test(setup: Setup, scenario: Scenario, label: str) -> Result:
    assert scenario.programs is not None
    seed = f"{scenario.name} {setup.seed}"
    with setup.box.folder() as scratch:

        def run(program: Program) -> Examination:
            one = replace(
                scenario,
                settings={**scenario.settings, "shared_buffers": program.shared_buffers},
                drive=program.drive,
                images=scenario.images // scenario.examples,
            )
            random = Random(seed)
            first = recording.record(
                setup.box, setup.installed, setup.cluster, one, setup.settings, random
            )
            return examine(setup, first, random, label)

        generator = Generator(scenario.programs, scenario.examples, seed, scratch)
        return test_programs(setup, generator, run, label)


def test_programs(setup: Setup, generator: Generator, run: Run, label: str) -> Result:
    held: list[Result] = []
    for number, program in enumerate(generator.programs(), 1):
        progress.say(f"{label}: program {number} of {generator.count}, {len(program.verbs)} verbs")
        try:
            examined = run(program)
        except NoVerdict as error:
            raise NoVerdict(f"{error}\n{_listing(setup, program, 'The program')}") from error
        if examined.violated:
            return _shrunk(setup, generator, run, program, examined, label)
        result = examined.result(setup)
        if result.outcome != "holds":
            return _with_cause(result, _listing(setup, program, "The program"))
        held.append(result)
    if not held:
        raise NoVerdict("Hypothesis found no program that is worth a run")
    return structs.replace(
        held[0],
        crash_images=sum(result.crash_images or 0 for result in held),
        io_events=sum(result.io_events or 0 for result in held) or None,
        cause=next((result.cause for result in held if result.cause), None),
    )


def _shrunk(
    setup: Setup, generator: Generator, run: Run, first: Program, examined: Examination, label: str
) -> Result:
    """Reports a run that was seen to fail, so nothing that a later run does can undo it."""
    smallest, runs = first, 0

    def also_fails(program: Program) -> bool:
        nonlocal smallest, examined, runs
        if setup.box.cancelled.is_set():
            return False
        runs += 1
        try:
            again = run(program)
        except (NoVerdict, BadInput, OSError):
            return False
        if again.violated != examined.violated:
            return False
        smallest, examined = program, again
        progress.say(f"{label}: {again.violated} with {len(program.verbs)} verb(s), in run {runs}")
        return True

    progress.say(f"{label}: {examined.violated} is violated; shrinking the program")
    finished = generator.shrink(first, also_fails)
    how = "which did not shrink" if smallest is first else f"shrunk from {len(first.verbs)} verbs"
    limit = "" if finished else ", when a limit was reached"
    listing = _listing(setup, smallest, f"The program, {how} in {runs} run(s){limit}")
    result = examined.result(setup)
    assert result.saved
    saved.add_to_account(Path(result.saved), listing)
    return _with_cause(result, listing)


def _listing(setup: Setup, program: Program, heading: str) -> str:
    pool = setup.settings.get("shared_buffers", program.shared_buffers)
    return "\n  ".join([f"{heading}:", f"shared_buffers = {pool}", *map(str, program.verbs)])


def _with_cause(result: Result, more: str) -> Result:
    return structs.replace(result, cause="\n".join(filter(None, [result.cause, more])))
