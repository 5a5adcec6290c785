"""The shape of a streaming trace. specs/Streaming.tla says what each variable means."""

from typing import Literal

from walproof.traces.values import Constants, Kind, Number, Record, Size, Word

Records = tuple[Number, ...]


class StreamingConstants(Constants, frozen=True):
    protocol: Literal["flush_first", "staged"]
    buffer_size: Size
    contents: frozenset[Size]


class Report(Record, frozen=True):
    write: Number
    flush: Number
    apply: Number


class Message(Record, frozen=True):
    start: Number
    records: Records
    flush: Number


class Commit(Record, frozen=True):
    position: Number
    content: Number


class Primary(Record, frozen=True):
    running: bool
    wal: Records
    written: Number
    flushed: Number
    waiting: frozenset[Number]


class Sender(Record, frozen=True):
    running: bool
    early: bool
    sent: Number
    announced: Number
    reported: Report


class Link(Record, frozen=True):
    open: bool
    to_standby: tuple[Message, ...]
    to_primary: tuple[Report, ...]


class Receiver(Record, frozen=True):
    running: bool
    early: bool
    buffer: Records
    confirmed: Number
    reported: Report


class Standby(Record, frozen=True):
    state: Word
    wal: Records
    flushed: Number
    applied: Records


class Disk(Record, frozen=True):
    cached: Number
    durable: Number


class StreamingState(Record, frozen=True):
    primary: Primary
    sender: Sender
    link: Link
    receiver: Receiver
    standby: Standby
    acknowledged: frozenset[Commit]
    primary_disk: Disk
    standby_disk: Disk


_WITHOUT_PARAMETERS = """
    PrimaryWrite PrimaryFlush ReleaseCommits AnnounceFlush ReceiveReply StopSender
    ReceiveWal StandbyWrite StandbyFlush SendReply StopReceiver Replay Promote Disconnect
    PrimaryCrash PrimaryPowerLoss PrimaryRestart StandbyCrash StandbyPowerLoss StandbyRestart
"""

STREAMING = Kind(
    name="streaming",
    module="TraceStreaming",
    constants=StreamingConstants,
    state=StreamingState,
    actions={
        "PrimaryInsert": {"content": int, "waits": bool},
        "Connect": {"asksEarly": bool},
        "SendWal": {"most": int},
        **{action: {} for action in _WITHOUT_PARAMETERS.split()},
    },
)
