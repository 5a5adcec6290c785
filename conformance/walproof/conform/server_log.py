"""Reads what `walproof-server --trace` writes. Positions are in bytes. See impl/server/trace.c."""

from pathlib import Path

import msgspec

from walproof.errors import NoVerdict

# Where a WAL record ends, and its CRC.
Frame = tuple[int, int]
# Write, flush, apply and resume position.
Report = tuple[int, int, int, int]
# Position and level.
Commit = tuple[int, str]


class _Logged(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Primary(_Logged, frozen=True):
    state: str
    files: tuple[Frame, ...]
    unwritten: tuple[Frame, ...]
    written: int
    flushed: int
    slot: int
    waiting: tuple[Commit, ...]
    streaming: bool
    early: bool
    sent: int
    announced: int
    reported: Report


class Standby(_Logged, frozen=True):
    state: str
    files: tuple[Frame, ...]
    flushed: int
    bound: int
    replayed: int
    chosen: bool
    switch_point: int
    streaming: bool
    early: bool
    written: int
    buffer: tuple[Frame, ...]
    confirmed: int
    reported: Report


class Message(_Logged, frozen=True):
    start: int
    records: tuple[Frame, ...]
    flush: int


class Line(_Logged, frozen=True):
    step: str
    # The process's latest connection, by a number that both sides know.
    connection: int
    primary: Primary | None = None
    standby: Standby | None = None
    message: Message | None = None
    reply: Report | None = None
    commit: Commit | None = None


def read(path: Path) -> list[Line]:
    try:
        return msgspec.json.Decoder(Line).decode_lines(path.read_bytes())
    except (OSError, msgspec.DecodeError) as error:
        raise NoVerdict(f"cannot read the server's trace {path.name}: {error}") from error
