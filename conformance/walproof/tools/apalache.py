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
_CHECKED, _LABEL = "AllInvariants", "partOf"


@dataclass(frozen=True)
class Run:
    outcome: Outcome
    violated: str | None = None
    cause: str | None = None
    # The counterexample's ITF file.
    itf: str | None = None


@dataclass(frozen=True)
class Job:
    """Asks whether the invariants hold `length` steps after an initial state."""

    files: Mapping[str, str]
    module: str
    config: str
    invariants: Sequence[str]
    length: int
    # The operators that an OVERRIDE_ is to replace. Apalache ignores one that matches nothing.
    replaced: Sequence[str] = ()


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


def check(program: Path, job: Job, seconds: float) -> Run:
    # Checking once after all the steps is quicker than after each of them.
    tuning = f"search.invariantFilter={job.length}->.*:search.invariant.mode=after"
    arguments = [
        *("check", "--run-dir=run", "--config=Model.cfg", "--no-deadlock"),
        *(f"--length={job.length}", f"--tuning-options={tuning}", f"{_CHECKED}.tla"),
    ]
    # Apalache splits invariants into conditions, and reorders those. A label stays with each.
    labelled = " /\\ ".join(f"({_LABEL}{name} :: {name})" for name in job.invariants)
    module = f"---- MODULE {_CHECKED} ----\nEXTENDS {job.module}\n{_CHECKED} == {labelled}\n====\n"
    files = {**job.files, f"{_CHECKED}.tla": module}
    with _workshop(files | {"Model.cfg": f"{job.config}INVARIANT {_CHECKED}\n"}) as folder:
        status, said = _run(program, folder, arguments, seconds)
        counterexample = folder / "run" / "violation1.itf.json"
        itf = counterexample.read_text("utf-8") if counterexample.is_file() else None
    kept = [name for name in job.replaced if f"Replaced operator {name} with" not in said]
    if kept and status in (0, _VIOLATION):
        return Run("inconclusive", cause=f"Apalache did not replace {kept[0]}")
    failed = re.search(rf"invariant [0-9]+ \[.*?\b{_LABEL}(\w+).*\] violated", said)
    if status == _VIOLATION and itf and failed:
        return Run("violated", failed[1], itf=itf)
    if status or "The outcome is: NoError" not in said:
        return _no_verdict(status, said, seconds)
    # It also finds no error where there is no state to check.
    conditions = re.search(r"VCGen produced ([0-9]+)", said)
    where = rf"State (?:{job.length}: state|{job.length - 1}: action)"
    held = set(re.findall(rf"{where} invariant ([0-9]+)\b.* holds\.", said))
    if not conditions or len(held) < int(conditions[1]):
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
    # A run is over before the optimising compiler has paid for itself.
    options = f"-Duser.home=. -XX:TieredStopAtLevel=1 {os.environ.get('JVM_ARGS', '')}"
    collector = os.environ.get("JVM_GC_ARGS") or "-XX:+UseSerialGC"
    environment = java.LOCALE | {"JVM_ARGS": options, "JVM_GC_ARGS": collector, "TMPDIR": "."}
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
