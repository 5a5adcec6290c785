"""A running TLC that judges the steps of traces as they come. See traces/TraceLines.tla."""

import contextlib
import hashlib
import os
import select
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from walproof import paths
from walproof.errors import NoVerdict
from walproof.tools import jars, tla_values, tlc, tlc_output
from walproof.traces import differences, values
from walproof.traces.values import Constants, Kind, Step

_SECONDS_FOR_A_STEP = 300
_CONFIG = "INIT TraceInit\nNEXT TraceNext\nINVARIANT TraceReport\nCHECK_DEADLOCK FALSE\nCONSTANTS\n"


@dataclass(frozen=True)
class Verdict:
    # Why the spec does not allow the step.
    mismatch: str | None = None
    # The properties that the state after an allowed step violates. Each may be followed by a
    # space and what it is violated for.
    violated: frozenset[str] = frozenset()


class Checker:
    """An Init step begins a new trace, whatever became of the last."""

    def __init__(self, child: subprocess.Popen[str]) -> None:
        assert child.stdin and child.stdout
        self._input, self._output = child.stdin, child.stdout.fileno()
        self._unread = b""
        self._other_lines: list[str] = []
        self._sent = 0
        self._encoded: dict[str, tuple[Any, str]] = {}
        self._report()

    def judge(self, step: Step[Any]) -> Verdict:
        head = f"[4 action s{step.action} args {values.wire(step.args)}"
        # If TLC has gone, its output says why.
        with contextlib.suppress(BrokenPipeError):
            self._input.write(
                f"{head} blocked {values.wire(step.blocked)} state {self._wire(step.state)}\n"
            )
        self._sent += 1
        report = self._report()
        if "object" in report:
            return Verdict("the step was blocked, but the spec allows it")
        if "accept" in report:
            return Verdict(
                violated=frozenset().union(*map(tla_values.parse_value, report["accept"]))
            )
        if "offer" not in report:
            return Verdict("the spec does not allow this step here")
        allowed = [tla_values.parse_value(text) for text in report["offer"]]
        return Verdict(differences.from_nearest(allowed, values.plain(step.state)))

    def _wire(self, state: msgspec.Struct) -> str:
        """Most variables are as in the last step, and need not be encoded again."""
        names = state.__struct_encode_fields__
        for name, value in zip(names, msgspec.structs.astuple(state), strict=True):
            if name not in self._encoded or self._encoded[name][0] != value:
                self._encoded[name] = value, f"{name} {values.wire(value)}"
        return " ".join([f"[{len(names)}", *(self._encoded[name][1] for name in names)])

    def _report(self) -> dict[str, list[str]]:
        report: dict[str, list[str]] = {}
        while (line := self._read_line()) != f"@trace done {self._sent}":
            if line.startswith("@trace "):
                word, _, rest = line.removeprefix("@trace ").partition(" ")
                report.setdefault(word, []).append(rest)
            else:
                self._other_lines.append(line)
        return report

    def _read_line(self) -> str:
        while b"\n" not in self._unread:
            if not select.select([self._output], [], [], _SECONDS_FOR_A_STEP)[0]:
                raise NoVerdict(f"TLC took more than {_SECONDS_FOR_A_STEP} s over one step")
            if not (more := os.read(self._output, 1 << 16)):
                said = list(tlc_output.messages(self._other_lines))
                cause = tlc_output.first_error(said) or tlc_output.last_words(said)
                raise NoVerdict(f"TLC ended while checking a trace: {cause}")
            self._unread += more
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode(errors="replace")


class Checkers(contextlib.ExitStack):
    """Keeps one TLC for each set of constants, until the `with` block ends."""

    def __init__(self, tlc_jar: Path | None = None) -> None:
        super().__init__()
        self._jar = tlc.jar(tlc_jar)
        self._running: dict[Constants, Checker] = {}

    def get(self, kind: Kind, constants: Constants) -> Checker:
        if constants not in self._running:
            self._running[constants] = self.enter_context(_start(self._jar, kind, constants))
            self.callback(self._running.pop, constants)
        return self._running[constants]


@contextlib.contextmanager
def _start(jar: Path, kind: Kind, constants: Constants) -> Iterator[Checker]:
    with tempfile.NamedTemporaryFile("w", prefix="walproof-", suffix=".cfg") as config:
        config.write(_CONFIG + values.assignments(constants))
        config.flush()
        module = paths.TRACES / f"{kind.module}.tla"
        job = tlc.Job(module, Path(config.name), heap_mb=512, brief=True, library=[_overrides(jar)])
        with tlc.start(jar, job) as child:
            yield Checker(child)


def _overrides(jar: Path) -> Path:
    """A folder with TraceLines.java compiled against this TLC."""
    source = paths.TRACES / "TraceLines.java"
    key = hashlib.sha256(source.read_bytes() + jar.read_bytes()).hexdigest()[:32]
    folder = paths.cache("classes") / key
    if not (folder / "TraceLines.class").is_file():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            compiler = jars.fetch(jars.JAVA_COMPILER)
            done = tlc.java(
                "-jar", compiler, "-11", "-proc:none", "-cp", jar, "-d", scratch, source
            )
            if done.returncode != 0:
                raise NoVerdict(f"{source.name} does not compile against {jar}:\n{done.stderr}")
            folder.mkdir(exist_ok=True)
            Path(scratch, "TraceLines.class").replace(folder / "TraceLines.class")
    return folder
