"""Builds engines with one bug each, from conformance/mutants/*.toml. Each must be rejected."""

import queue
import shutil
import tempfile
import time
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec

from walproof import paths, progress
from walproof.conform import probe, session
from walproof.conform.session import Suite
from walproof.errors import BadInput, NoVerdict
from walproof.results import Result
from walproof.tools import parallel
from walproof.traces.checker import Checkers

# The search ends at the first rejection, which comes far sooner.
_MOST_EXAMPLES = 2000


class Mutant(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    suite: str
    bug: str
    file: str
    old: str
    new: str


class _File(msgspec.Struct, forbid_unknown_fields=True):
    version: Literal[1]
    mutant: list[Mutant]


def load() -> list[Mutant]:
    mutants = []
    for file in sorted((paths.CONFORMANCE / "mutants").glob("*.toml")):
        try:
            mutants += msgspec.convert(tomllib.loads(file.read_text("utf-8-sig")), _File).mutant
        except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
            raise BadInput(f"{file}: {error}") from error
    return mutants


def plant(mutant: Mutant, impl: Path, target: Path) -> None:
    """Copies the engine to `target`, with the bug in it."""
    for part in ("include", "src", "sim"):
        shutil.copytree(impl / part, target / part)
    file = target / mutant.file
    text = file.read_text() if file.is_file() else ""
    if (found := text.count(mutant.old)) != 1:
        raise NoVerdict(f"the text to replace occurs {found} times in {mutant.file}, not once")
    file.write_text(text.replace(mutant.old, mutant.new))


def run(
    suites: Sequence[Suite], impl: Path, out: Path, seed: int, tlc_jar: Path | None, repeat: str
) -> list[Result]:
    by_name = {suite.name: suite for suite in suites}
    mutants = load()
    # Starting TLC costs more than most rejections, so each core keeps its own.
    idle: queue.SimpleQueue[Checkers] = queue.SimpleQueue()

    def hunt(mutant: Mutant) -> Result:
        checkers, name = idle.get(), f"mutant-{mutant.name}"
        try:
            result = _hunt(name, mutant, by_name[mutant.suite], impl, out, seed, checkers)
        except NoVerdict as error:
            checkers.close()
            result = Result(name=name, outcome="inconclusive", seconds=0, cause=str(error))
        finally:
            idle.put(checkers)
        progress.say(f"conform {name}: {result.outcome}, {result.seconds:.1f} s")
        cause = "\n".join(filter(None, [mutant.bug, result.cause]))
        # The saved trace tells the story; a table of mutants needs only where each was caught.
        return msgspec.structs.replace(
            result, expected="violated", cause=cause, timeline=(), frames=(), repeat=repeat
        )

    with Checkers(tlc_jar) as owner:
        for _ in range(parallel.cores()):
            idle.put(owner.enter_context(Checkers(tlc_jar)))
        return parallel.side_by_side(hunt, mutants)


def _hunt(
    name: str, mutant: Mutant, suite: Suite, impl: Path, out: Path, seed: int, checkers: Checkers
) -> Result:
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="walproof-mutant-") as scratch:
        plant(mutant, impl, Path(scratch))
        program = probe.build(suite.kind, Path(scratch))
    with probe.Probe(suite.kind, program) as rig:
        runs = session.Session(suite, rig, checkers.get(suite.kind, suite.constants))
        if failure := session.explore(runs, seed, _MOST_EXAMPLES, shrink=False):
            return session.failed(name, failure, out, started, "")
    seconds = round(time.monotonic() - started, 2)
    return Result(name=name, outcome="holds", seconds=seconds, steps=runs.steps)
