"""`walproof prove`: one result for each obligation, guard, type check and weaker check."""

import fnmatch
import shlex
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from walproof import digest, progress
from walproof.errors import BadInput, NoVerdict
from walproof.proofs import designs, obligations, types
from walproof.proofs.prover import Prover
from walproof.proofs.sampling import Sampler
from walproof.proofs.task import Task
from walproof.results import Result
from walproof.tools import apalache, parallel, tlc

_amend = msgspec.structs.replace


def run(
    out: Path,
    globs: Sequence[str],
    apalache_path: Path | None,
    tlc_jar: Path | None,
    seconds: float,
    seed: int,
    models: Path | None = None,
) -> list[Result]:
    program = apalache.locate(apalache_path)
    prover = Prover(program or Path(apalache.PROGRAM), seconds, out)
    sampler = Sampler(tlc_jar and tlc.jar(tlc_jar), seconds, seed)
    every = designs.load_own(models) if models else designs.load()
    proofs = [prover.task(each, asked) for each in every for asked in obligations.obligations(each)]
    guards = [prover.task(each, asked) for each in every for asked in obligations.guards(each)]
    guards += [] if models else types.tasks(prover.program, seconds)
    weaker = [] if models else [task for each in every for task in sampler.tasks(each)]
    # Without Apalache, the obligations are enough to say what is missing.
    chosen = _select([*proofs, *(guards if program or globs else []), *weaker], globs)
    checker, missing = _identify(program) if set(chosen) - set(weaker) else ("", None)
    finished = []
    for_apalache = ["--apalache", str(program)] if apalache_path else []
    for_apalache += ["--models", str(models)] if models else []
    for_tlc = ["--seed", str(seed), *(["--tlc-jar", str(tlc_jar)] if tlc_jar else [])]

    def check(task: Task) -> Result:
        # The run's own digests cover a user's files.
        specs = None if models else digest.of_proof(task.name)
        if task in weaker:
            result = _amend(_attempt(task, for_tlc), checker="TLC", specs_digest=specs)
        elif missing:
            result = Result(name=task.name, outcome="not-run", seconds=0, cause=missing)
        else:
            result = _amend(_attempt(task, for_apalache), checker=checker, specs_digest=specs)
        finished.append(task)
        count = f"[{len(finished)}/{len(chosen)}]"
        progress.say(f"prove {count} {task.name}: {result.outcome}, {result.seconds:.1f} s")
        return result

    return parallel.side_by_side(check, chosen)


def _identify(program: Path | None) -> tuple[str, str | None]:
    """Apalache's name, or else why it cannot be used."""
    try:
        return (
            (f"Apalache {apalache.version(program)}", None)
            if program
            else ("", apalache.HOW_TO_INSTALL)
        )
    except NoVerdict as error:
        return "", str(error)


def _select(tasks: Sequence[Task], globs: Sequence[str]) -> list[Task]:
    names = [task.name for task in tasks]
    for glob in globs:
        if not fnmatch.filter(names, glob):
            raise BadInput(f"nothing to prove matches {glob!r}; there are {', '.join(names)}")
    return [t for t in tasks if any(fnmatch.fnmatchcase(t.name, glob) for glob in globs or ["*"])]


def _attempt(task: Task, options: Sequence[str]) -> Result:
    started = time.monotonic()
    try:
        result = task.check()
    except NoVerdict as error:
        result = Result(name="", outcome="inconclusive", seconds=0, cause=str(error))
    surprising = task.breaks and result.outcome == "violated" and result.property != task.breaks
    return _amend(
        result,
        name=task.name,
        seconds=round(time.monotonic() - started, 2),
        expected="violated" if task.breaks else "holds",
        purpose=task.purpose,
        surprise=f"it had to violate {task.breaks}" if surprising else None,
        repeat=shlex.join(["walproof", "prove", task.name, *options]),
    )
