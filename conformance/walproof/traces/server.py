"""The shape of a trace of two server processes. See traces/TraceServer.tla."""

from typing import Annotated, TypeVar

import msgspec

from walproof.traces.streaming import (
    STREAMING,
    Message,
    Receiver,
    Records,
    Report,
    Sender,
    StreamingConstants,
    Waiter,
)
from walproof.traces.values import Kind, Number, Record, Word

# The spec has this many contents, and each record of a run gets its own.
MAX_RECORDS = 98

_Part = TypeVar("_Part")
_Count = Annotated[int, msgspec.Meta(ge=1, le=MAX_RECORDS)]
# TLA+ has no None.
AtMostOne = Annotated[tuple[_Part, ...], msgspec.Meta(max_length=1)]


class ServerConstants(StreamingConstants, frozen=True):
    """The server's sizes are in bytes, and the spec's in records, so these restrict nothing."""

    contents: frozenset[_Count] = frozenset(range(1, MAX_RECORDS + 1))
    wal_buffers: _Count = MAX_RECORDS
    buffer_size: _Count = MAX_RECORDS
    min_send: _Count = 1
    segment_size: _Count = MAX_RECORDS


class PrimarySide(Record, frozen=True):
    state: Word
    wal: Records
    files: Records
    written: Number
    flushed: Number
    waiting: frozenset[Waiter]
    slot: AtMostOne[Number]
    sender: Sender


class StandbySide(Record, frozen=True):
    state: Word
    files: Records
    flushed: Number
    bound: Number
    applied: Records
    chosen: bool
    switch_point: Number
    receiver: Receiver


class ServerState(Record, frozen=True):
    primary: AtMostOne[PrimarySide] = ()
    standby: AtMostOne[StandbySide] = ()
    message: AtMostOne[Message] = ()
    reply: AtMostOne[Report] = ()


_ACTIONS = {**STREAMING.actions, "Answer": {"position": int, "level": str}, "GiveUpHandshake": {}}

SERVER = Kind(
    name="server",
    module="TraceServer",
    constants=ServerConstants,
    state=ServerState,
    actions=_ACTIONS,
    required=dict.fromkeys(["Init", *_ACTIONS], ServerState.__struct_encode_fields__),
)
