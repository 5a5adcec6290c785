"""Runs the user's Apalache. Anything not understood is no verdict."""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import itf_py

from walproof.errors import BadInput, NoVerdict
from walproof.results import Outcome
from walproof.tools import children, java

PROGRAM = "apalache-mc"
HOW_TO_INSTALL = (
    f"{PROGRAM} is not on PATH. Unpack a release of apalache-mc/apalache, 0.62 or later, "
    f"which needs Java, and give --apalache DIR/bin/{PROGRAM}"
)

_VIOLATION, _TYPE_ERROR = 12, 120
_VERSION_SECONDS = 120


@dataclass(frozen=True)
class Run:
    outcome: Outcome
    violated: str | None = None
    cause: str | None = None
    # The counterexample's ITF file.
    itf: str | None = None


def locate(given: Path | None) -> Path | None:
    if given is None:
        found = shutil.which(PROGRAM)
        return Path(found).absolute() if found else None
    if not given.is_file() or not os.access(given, os.X_OK):
        raise BadInput(f"--apalache {given}: there is no such program")
    return given.absolute()


def version(program: Path) -> str:
    with _workshop({}) as folder:
        status, said = _run(program, folder, ["version"], _VERSION_SECONDS)
    found = re.search(r"^[0-9]+\.[0-9]+\.[0-9]+\S*$", said, re.M)
    if status or not found:
        raise NoVerdict(f"`{program} version` names no version: {_last_words(said)}")
    return found[0]


def typecheck(program: Path, files: Mapping[str, str], module: str, seconds: float) -> Run:
    with _workshop(files) as folder:
        status, said = _run(program, folder, ["typecheck", f"{module}.tla"], seconds)
    if status == 0 and "Type checker [OK]" in said:
        return Run("holds")
    if status == _TYPE_ERROR:
        errors = re.findall(r"^(\[\w+\.tla:.*?) *E@[0-9:.]+$", said, re.M)
        return Run("violated", "WellTyped", "\n".join(errors[:3]))
    return _no_verdict(status, said, seconds)


def check(
    program: Path,
    files: Mapping[str, str],
    module: str,
    config: str,
    invariants: Sequence[str],
    length: int,
    seconds: float,
) -> Run:
    """Checks the invariants in the states that are `length` steps from an initial one."""
    arguments = [
        *("check", "--run-dir=run", "--config=Model.cfg", "--no-deadlock", f"--length={length}"),
        f"--tuning-options=search.invariantFilter={length}->.*",
        f"{module}.tla",
    ]
    config += f"INVARIANTS {' '.join(invariants)}\n"
    with _workshop({**files, "Model.cfg": config}) as folder:
        status, said = _run(program, folder, arguments, seconds)
        counterexample = folder / "run" / "violation1.itf.json"
        itf = counterexample.read_text("utf-8") if counterexample.is_file() else None
    conditions = _conditions(said)
    failed = re.search(r"state invariant ([0-9]+) violated", said)
    if status == _VIOLATION and itf and failed and int(failed[1]) < len(conditions):
        return Run("violated", conditions[int(failed[1])], itf=itf)
    if status or "The outcome is: NoError" not in said:
        return _no_verdict(status, said, seconds)
    # It also finds no error where there is no state to check.
    held = set(re.findall(rf"State {length}: state invariant ([0-9]+) holds", said))
    if set(conditions) != set(invariants) or len(held) < len(conditions):
        return Run(
            "inconclusive", cause="Apalache found no state in which to check every invariant"
        )
    return Run("holds")


def states(itf: str) -> list[dict[str, Any]]:
    """With records and functions as dicts."""
    return [_plain(state.values) for state in itf_py.trace_from_json(json.loads(itf)).states]


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: _plain(value[key]) for key in sorted(value)}
    return value


def _conditions(said: str) -> list[str]:
    """Apalache splits each invariant into conditions, and numbers them through."""
    counts = re.findall(r"from the invariant (\w+).*?VCGen produced ([0-9]+)", said, re.S)
    return [name for name, count in counts for _ in range(int(count))]


@contextlib.contextmanager
def _workshop(files: Mapping[str, str]) -> Iterator[Path]:
    with children.scratch("apalache") as folder:
        # It looks in the home folder to learn whether it may send usage statistics.
        (folder / ".tlaplus").mkdir()
        (folder / ".tlaplus" / "esc.txt").write_text("NO_STATISTICS\n")
        for file, text in files.items():
            (folder / file).write_text(text, "utf-8")
        yield folder


def _run(
    program: Path, folder: Path, arguments: Sequence[str], seconds: float
) -> tuple[int | None, str]:
    """The status is None if time ran out."""
    # Its launcher splits these at spaces, so the folder is named by a dot.
    options = f"-Duser.home=. {os.environ.get('JVM_ARGS', '')}"
    environment = java.LOCALE | {"JVM_ARGS": options, "TMPDIR": "."}
    with (
        children.spawn([program, *arguments], folder, environment=environment) as child,
        children.deadline(child, seconds) as expired,
    ):
        said, _ = child.communicate()
    return None if expired.is_set() else child.returncode, said


def _no_verdict(status: int | None, said: str, seconds: float) -> Run:
    if status is None:
        return Run("inconclusive", cause=f"Apalache ran out of time after {seconds:g} s")
    return Run("inconclusive", cause=f"Apalache gave status {status}: {_last_words(said)}")


def _last_words(said: str) -> str:
    errors = re.findall(r"^(.*?) *E@[0-9:.]+$", said, re.M)
    return " ".join(" ".join(errors[:3] or said.splitlines()[-3:]).split())[:500] or "nothing"
