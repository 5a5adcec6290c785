"""Where each process of a server may be held. conformance/agent/holds.c is the other end."""

import contextlib
import socket
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from walproof.cluster.sandbox import Sandbox
from walproof.pg import agent
from walproof.pg.io import wal

_VARIABLE = "WALPROOF_HOLDS"
_JUMP_SIZE, _MOVED_CODE_SIZE = 5, 112
# RM_MIN_CUSTOM_ID
_FIRST_CUSTOM = 128


class Point(NamedTuple):
    pid: int
    # As in pg_stat_activity's backend_type.
    role: str
    # `before` or `after` XLogInsert, before an xid's `first`, `at` an injection point, `locking` a
    # page, `acquiring` an LWLock, or a call such as `write`.
    call: str
    # The record's resource manager and info, as 10/32, the point's or lock's name, the mode,
    # or the path.
    subject: str
    # The innermost first.
    callers: tuple[str, ...]

    @property
    def is_io(self) -> bool:
        return self.call not in ("first", "before", "after", "at", "locking", "acquiring")

    @property
    def is_of_a_page(self) -> bool:
        if self.call == "first":
            return self.kind[0] in (*wal.OF_PAGES, wal.GENERIC) or self.kind[0] >= _FIRST_CUSTOM
        return self.call in ("before", "after") and self.kind[0] in wal.OF_PAGES

    @property
    def kind(self) -> tuple[int, int]:
        manager, info = map(int, self.subject.split("/"))
        return manager, info


class Refuse(Exception):
    """A keeper raises it to make a write, truncation, rename or removal fail."""


# The process waits until it returns. True means that it need not ask about the same again.
Keeper = Callable[[Point], bool]


class Gate(agent.Listener):
    def __init__(self, box: Sandbox, at_locks: bool = False, at_lwlocks: bool = False) -> None:
        # Of XLogInsert, LockBuffer and LWLockAcquire.
        self.hooked: set[str] = set()
        self._keeper: Keeper | None = None
        super().__init__(box, _VARIABLE, self._listen)
        self._armed = Path(f"{self.environment[_VARIABLE]}.armed")
        if at_locks:
            self.environment = {**self.environment, f"{_VARIABLE}_ONE": "1"}
        if at_lwlocks:
            self.environment = {**self.environment, f"{_VARIABLE}_LWLOCKS": "1"}

    @contextlib.contextmanager
    def kept_by(self, keeper: Keeper, only: int | None = None) -> Iterator[None]:
        """A gate that is also `at_locks` is kept for `only` one process at a time."""
        self._keeper = keeper
        self._armed = Path(f"{self.environment[_VARIABLE]}.{only or 'armed'}")
        self._armed.touch()
        try:
            yield
        finally:
            self.disarm()

    def disarm(self) -> None:
        self._keeper = None
        self._armed.unlink(missing_ok=True)

    def _reply(self, point: Point) -> bytes:
        try:
            return b"n" if (keeper := self._keeper) and keeper(point) else b"a"
        except Refuse:
            return b"e"

    def _listen(self, process: socket.socket) -> None:
        with process.makefile(encoding="utf-8", errors="replace", newline="\n") as lines:
            for line in lines:
                match line.removesuffix("\n").split("\t"):
                    case ["move", source, target, code]:
                        moved = _moved(bytes.fromhex(code), int(source, 16), int(target, 16))
                        process.sendall(moved.ljust(_MOVED_CODE_SIZE, b"\0"))
                    case ["hooked", what]:
                        self.hooked.add(what)
                    case [pid, role, call, subject, *callers]:
                        point = Point(int(pid), role, call, subject, (*callers,))
                        process.send(self._reply(point), socket.MSG_NOSIGNAL)


def _moved(code: bytes, source: int, target: int) -> bytes:
    """The instructions that a jump at `source` covers, and a jump back. Or else nothing."""
    from iced_x86 import BlockEncoder, Code, Decoder, FlowControl, Instruction

    encoder = BlockEncoder(64)
    for instruction in Decoder(64, code, ip=source):
        if instruction.flow_control not in (FlowControl.NEXT, FlowControl.CONDITIONAL_BRANCH):
            break
        encoder.add(instruction)
        if instruction.next_ip >= source + _JUMP_SIZE:
            encoder.add(Instruction.create_branch(Code.JMP_REL32_64, instruction.next_ip))
            return bytes(encoder.encode(target))
    return b""
