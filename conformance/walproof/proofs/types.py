"""Has Apalache's type checker read every spec."""

import functools
from pathlib import Path

from walproof import digest
from walproof.proofs.task import Task
from walproof.results import Result
from walproof.tools import apalache, tla_modules


def sources() -> dict[str, str]:
    return {file.name: file.read_text("utf-8") for file in digest.specs_for_apalache()}


def roots() -> list[str]:
    """The modules that no other uses. Checking one checks all that it uses."""
    used = {name for text in sources().values() for name in tla_modules.used_by(text)}
    return sorted({Path(name).stem for name in sources()} - used)


def tasks(program: Path, seconds: float) -> list[Task]:
    def check(module: str) -> Result:
        run = apalache.typecheck(program, sources(), module, seconds)
        return Result(
            name="", outcome=run.outcome, seconds=0, property=run.violated, cause=run.cause
        )

    purpose = "The module, and all that it uses, is well typed."
    return [Task(f"types-{root}", purpose, functools.partial(check, root)) for root in roots()]
