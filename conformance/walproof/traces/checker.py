"""A running TLC that judges the steps of traces as they come. See traces/TraceLines.tla."""

import contextlib
import os
import select
import subprocess
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import msgspec

from walproof import paths
from walproof.errors import NoVerdict
from walproof.tools import java, tla_values, tlc, tlc_output
from walproof.traces import differences, values
from walproof.traces.values import Constants, Kind, Step

# So many steps in all take long enough for Java's optimising compiler to pay for itself.
MANY_STEPS = 25_000

_SECONDS_FOR_A_STEP = 300
_STEPS_AHEAD = 256
_STEPS_IN_A_WRITE = 8
# Of TLC's own messages, which explain its end.
_MOST_OTHER_LINES = 100_000
# A small young generation saves memory and costs no time, as few objects outlive a step.
_JAVA_OPTIONS = ("-Dtlc2.tool.fp.FPSet.impl=StatesOfALine", "-Xmn32m")
_ENDINGS = (b"taken", b"refused", b"flagged")
_CONFIG = "INIT TraceInit\nNEXT TraceNext\nINVARIANT TraceReport\nCHECK_DEADLOCK FALSE\nCONSTANTS\n"


@dataclass(frozen=True)
class Verdict:
    # Why the spec does not allow the step.
    mismatch: str | None = None
    # The properties that the state after an allowed step violates. Each may be followed by a
    # space and what it is violated for.
    violated: frozenset[str] = frozenset()


_ALLOWED = Verdict()


class Checker:
    """An Init step begins a new trace, whatever became of the last."""

    def __init__(self, child: subprocess.Popen[str]) -> None:
        assert child.stdin and child.stdout
        self._input, self._output = child.stdin.fileno(), child.stdout.fileno()
        # TLC stops reading while its own output is unread.
        os.set_blocking(self._input, False)
        self._unsent = bytearray()
        self._unread = b""
        self._lines: deque[bytes] = deque()
        self._other_lines: deque[str] = deque(maxlen=_MOST_OTHER_LINES)
        # TLC reports on a line 0 when it is ready.
        self._sent, self._reported = 0, -1
        self._variables: tuple[Any, ...] = ()
        self.settle()

    def judge(self, step: Step[Any]) -> Verdict:
        """For a caller whose next step depends on the verdict."""
        self.settle()
        self._send(step)
        return self._verdict(step)

    def judge_all(self, steps: Iterable[Step[Any]]) -> Iterator[tuple[Step[Any], Verdict]]:
        """Takes steps ahead of their verdicts, so that TLC never waits. The caller may stop."""
        self.settle()
        waiting: deque[Step[Any]] = deque()
        for step in steps:
            self._send(step)
            waiting.append(step)
            if len(waiting) > _STEPS_AHEAD:
                yield waiting[0], self._verdict(waiting.popleft())
        for step in waiting:
            yield step, self._verdict(step)

    def settle(self) -> None:
        """Waits for the reports that nobody has asked for."""
        while self._reported < self._sent:
            self._report()

    def _send(self, step: Step[Any]) -> None:
        words = [f"s{step.action}", values.wire(step.args), values.wire(step.blocked)]
        variables = msgspec.structs.astuple(step.state)
        for name, value, last in zip_longest(
            step.state.__struct_encode_fields__, variables, self._variables
        ):
            if value != last:
                words += name, values.wire(value)
        self._variables = variables
        self._unsent += f"{' '.join(words)}\n".encode()
        self._sent += 1
        if self._sent % _STEPS_IN_A_WRITE == 0:
            self._write()

    def _verdict(self, step: Step[Any]) -> Verdict:
        taken, report = self._report()
        if "object" in report:
            return Verdict("the step was blocked, but the spec allows it")
        if "accept" in report:
            return Verdict(
                violated=frozenset().union(*map(tla_values.parse_value, report["accept"]))
            )
        if taken:
            return _ALLOWED
        if "offer" not in report:
            return Verdict("the spec does not allow this step here")
        allowed = [tla_values.parse_value(text) for text in report["offer"]]
        return Verdict(differences.from_nearest(allowed, values.plain(step.state)))

    def _report(self) -> tuple[bool, dict[str, list[str]]]:
        """Whether TLC took the next line, and what else it says of it."""
        number = self._reported + 1
        taken, refused, flagged = (b"@trace %b %d" % (word, number) for word in _ENDINGS)
        report: dict[str, list[str]] = {}
        while (line := self._read_line()) not in (taken, refused, flagged):
            text = line.decode(errors="replace")
            if text.startswith("@trace "):
                word, _, rest = text.removeprefix("@trace ").partition(" ")
                report.setdefault(word, []).append(rest)
            else:
                self._other_lines.append(text)
        self._reported = number
        if line == flagged and not report.keys() & {"accept", "object"}:
            raise NoVerdict(f"TLC's report on line {number} of a trace is garbled")
        return line == taken, report

    def _write(self) -> None:
        try:
            del self._unsent[: os.write(self._input, self._unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            # TLC has gone, and its output says why.
            self._unsent.clear()

    def _read_line(self) -> bytes:
        while not self._lines:
            if self._unsent:
                self._write()
            to_write = [self._input] if self._unsent else []
            readable, writable, _ = select.select([self._output], to_write, [], _SECONDS_FOR_A_STEP)
            if not readable and not writable:
                raise NoVerdict(f"TLC took more than {_SECONDS_FOR_A_STEP} s over one step")
            if not readable:
                continue
            if not (more := os.read(self._output, 1 << 16)):
                said = list(tlc_output.messages(self._other_lines))
                cause = tlc_output.first_error(said) or tlc_output.last_words(said)
                raise NoVerdict(f"TLC ended while checking a trace: {cause}")
            *lines, self._unread = (self._unread + more).split(b"\n")
            self._lines.extend(lines)
        return self._lines.popleft()


class Checkers(contextlib.ExitStack):
    """Keeps one TLC for each set of constants, until the `with` block ends."""

    def __init__(self, tlc_jar: Path | None = None, brief: bool = True) -> None:
        super().__init__()
        self._jar, self._brief = tlc.jar(tlc_jar), brief
        self._running: dict[Constants, Checker] = {}

    def get(self, kind: Kind, constants: Constants) -> Checker:
        if constants in self._running:
            # Steps that were sent after an earlier trace's failure may have ended its TLC.
            with contextlib.suppress(NoVerdict):
                self._running[constants].settle()
                return self._running[constants]
        started = _start(self._jar, kind, constants, self._brief)
        self._running[constants] = self.enter_context(started)
        self.callback(self._running.pop, constants, None)
        return self._running[constants]


@contextlib.contextmanager
def _start(jar: Path, kind: Kind, constants: Constants, brief: bool) -> Iterator[Checker]:
    job = tlc.Job(
        paths.TRACES / f"{kind.module}.tla",
        _CONFIG + values.assignments(constants) + kind.replacements,
        heap_mb=512,
        brief=brief,
        java_options=_JAVA_OPTIONS,
        library=[java.compiled(paths.TRACES, jar)],
    )
    with tlc.start(jar, job) as child:
        yield Checker(child)
