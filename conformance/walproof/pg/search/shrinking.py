"""Runs a scenario's generated programs, and reports the smallest that fails."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from walproof import progress
from walproof.errors import BadInput, NoVerdict
from walproof.pg.examine import examine
from walproof.pg.finding import Examination
from walproof.pg.harness import Harness
from walproof.pg.lifecycle import checks
from walproof.pg.scenario import Scenario
from walproof.pg.workloads.generation import Generator
from walproof.pg.workloads.programs import Program

Run = Callable[[Program], Examination]


def examine_programs(harness: Harness, scenario: Scenario, found: Examination, label: str) -> None:
    assert scenario.programs is not None
    prefix = f"{scenario.name}: "

    def run(program: Program) -> Examination:
        one = replace(
            scenario,
            settings={**scenario.settings, "shared_buffers": program.shared_buffers},
            templates=scenario.templates or program.needs_templates(),
            drive=program.drive,
            images=max(1, scenario.images // scenario.examples),
        )
        own = Examination(found.excuse)
        if scenario.life_cycles:
            checks.examine(harness, one, program, own, label)
        else:
            examine(harness, one, own, label)
        if not harness.is_out_of_time():
            own.reached |= {prefix + each for each in program.features()}
        return own

    with harness.box.folder() as scratch:
        seed = f"{scenario.name} {harness.seed}"
        generator = Generator(scenario.programs, scenario.examples, seed, scratch)
        tried = [each.removeprefix(prefix) for each in harness.tried if each.startswith(prefix)]
        pool = harness.settings.get("shared_buffers")
        Programs(generator, run, pool, label, harness.is_out_of_time).examine(found, tried)


class Programs:
    """`pool` is the user's shared_buffers, which wins over a program's."""

    def __init__(
        self,
        generator: Generator,
        run: Run,
        pool: str | None,
        label: str,
        is_out_of_time: Callable[[], bool] = lambda: False,
    ) -> None:
        self._generator, self._run, self._pool, self._label = generator, run, pool, label
        self._is_out_of_time = is_out_of_time

    def examine(self, found: Examination, tried: Iterable[str] = ()) -> None:
        programs = self._generator.programs(tried)
        if not programs:
            raise NoVerdict("Hypothesis found no program that is worth a run")
        for number, program in enumerate(programs, 1):
            verbs = len(program.verbs)
            progress.say(f"{self._label}: program {number} of {len(programs)}, {verbs} verbs")
            try:
                own = self._run(program)
            except NoVerdict as error:
                own = Examination(doubts=[str(error)])
            listing = self._listing(program, "The program")
            for each in own.findings:
                if each.known:
                    found.add(replace(each, program=listing, logs=own.logs))
            if own.new():
                own = self._shrunk(program, own)
            elif own.doubts:
                own.notes.append(listing)
            found.absorb(own)
            if own.new() or own.doubts:
                found.logs = own.logs
                return
            if self._is_out_of_time():
                return

    def _shrunk(self, first: Program, failed: Examination) -> Examination:
        """Gives a run that was seen to fail, so nothing that a later run does can undo it."""
        smallest, runs, violated = first, 0, failed.new()[0].property

        def also_fails(program: Program) -> bool:
            nonlocal smallest, failed, runs
            if self._is_out_of_time():
                return False
            runs += 1
            try:
                again = self._run(program)
            except (NoVerdict, BadInput, OSError):
                return False
            if not again.new() or again.new()[0].property != violated:
                return False
            smallest, failed = program, again
            progress.say(
                f"{self._label}: {violated} with {len(program.verbs)} verb(s), in run {runs}"
            )
            return True

        progress.say(f"{self._label}: {violated} is violated; shrinking the program")
        finished = self._generator.shrink(first, also_fails) and not self._is_out_of_time()
        how = (
            "which did not shrink" if smallest is first else f"shrunk from {len(first.verbs)} verbs"
        )
        limit = "" if finished else ", when a limit was reached"
        failed.notes.append(self._listing(smallest, f"The program, {how} in {runs} run(s){limit}"))
        return failed

    def _listing(self, program: Program, heading: str) -> str:
        pool = f"shared_buffers = {self._pool or program.shared_buffers}"
        return "\n  ".join([f"{heading}:", pool, *map(str, program.verbs)])
