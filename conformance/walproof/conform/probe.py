"""Builds an engine into a probe, and talks to it. See conformance/probe/command.h."""

import contextlib
import select
import signal
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Generic

import msgspec

from walproof import paths
from walproof.errors import BadInput, NoVerdict
from walproof.tools import cc, children
from walproof.traces.values import Argument, Kind, State, Step

_SECONDS_FOR_A_STEP = 60
_PROBE_ERROR = 2
# No bug of the engine's raises these.
_FROM_OUTSIDE = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)

Command = Mapping[str, Argument]


class EngineCrashed(Exception):
    """The engine died in a step."""


class _Reply(msgspec.Struct, Generic[State]):
    blocked: bool
    state: State


def build(kind: Kind, impl: Path) -> Path:
    for sources in ("src/*/*.c", "sim/*.c"):
        if not any(impl.glob(sources)):
            raise BadInput(f"{impl}: not an engine: it has no {sources}")
    folder = paths.CONFORMANCE / "probe"
    probe = [
        folder / "command.c",
        folder / "log_decoder.c",
        *sorted(folder.glob(f"{kind.name}_*.c")),
        *sorted(impl.glob("sim/*.c")),
    ]
    return cc.engine_program(f"{kind.name}-probe", impl, probe)


class Probe(contextlib.ExitStack):
    """Starts its program on first use, and again after the engine has crashed."""

    def __init__(self, kind: Kind, program: Path) -> None:
        super().__init__()
        self.kind = kind
        self._program = program
        self._decoder: Any = msgspec.json.Decoder(_Reply[kind.state])  # type: ignore[name-defined]
        self._child: subprocess.Popen[str] | None = None

    def take(self, action: str, command: Command) -> Step[Any]:
        """The action's parameters go into the step. The rest of the command only steers the rig."""
        words = (f"{name}={int(v) if isinstance(v, bool) else v}" for name, v in command.items())
        line = self._ask(" ".join([action, *words]))
        try:
            reply = self._decoder.decode(line)
        except msgspec.DecodeError as error:
            raise EngineCrashed(f"its state after {action} cannot be decoded: {error}") from error
        args = {name: command[name] for name in self.kind.actions.get(action, {})}
        return Step(action=action, args=args, blocked=reply.blocked, state=reply.state)

    @contextlib.contextmanager
    def undone(self) -> Iterator[None]:
        """What is taken in the block leaves no mark on the engine."""
        self._ask("Push")
        yield
        self._ask("Pop")

    def _ask(self, command: str) -> str:
        if self._child is None:
            self._child = self.enter_context(children.spawn([self._program]))
        child = self._child
        assert child.stdin and child.stdout
        with contextlib.suppress(BrokenPipeError):
            child.stdin.write(command + "\n")
        if not select.select([child.stdout], [], [], _SECONDS_FOR_A_STEP)[0]:
            raise NoVerdict(f"the engine took more than {_SECONDS_FOR_A_STEP} s over {command}")
        line: str = child.stdout.readline()
        if line.endswith("}\n"):
            return line
        said, status = (line + child.stdout.read()).strip()[-400:], child.wait()
        self._child = None
        if -status in _FROM_OUTSIDE:
            raise NoVerdict(f"the probe was ended by {signal.Signals(-status).name}")
        if status == _PROBE_ERROR:
            raise NoVerdict(f"the probe could not run {command}: {said}")
        raise EngineCrashed(f"it ended with status {status} in {command} {said}")
