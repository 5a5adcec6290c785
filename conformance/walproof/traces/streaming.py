"""The shape of a streaming trace. specs/StreamingState.tla says what each variable means."""

from typing import Final, Literal

from walproof.traces.values import Constants, Kind, Number, Record, Size, Word

STANDBY: Final = "standby1"
LEVELS = ("off", "local", "remote_write", "on", "remote_apply")

Protocol = Literal["flush_first", "staged", "overlapped"]
Name = Literal["standby1"]
Records = tuple[Number, ...]


class StreamingConstants(Constants, frozen=True):
    """Sizes count records. The defaults say that there is one synchronous standby, with a slot."""

    protocol: Protocol
    contents: frozenset[Size]
    wal_buffers: Size
    buffer_size: Size
    min_send: Size
    segment_size: Size
    slots: frozenset[Name] = frozenset({STANDBY})
    standbys: frozenset[Name] = frozenset({STANDBY})
    synchronous: frozenset[Name] = frozenset({STANDBY})
    quorum: Literal[1] = 1
    relay: Name = STANDBY
    cascading: frozenset[Name] = frozenset()
    unpatched: frozenset[Name] = frozenset()


class Report(Record, frozen=True):
    write: Number
    flush: Number
    apply: Number
    resume: Number


class Message(Record, frozen=True):
    start: Number
    records: Records
    flush: Number


class Waiter(Record, frozen=True):
    position: Number
    level: Word


class Commit(Record, frozen=True):
    position: Number
    content: Number
    level: Word


class Primary(Record, frozen=True):
    state: Word
    wal: Records
    written: Number
    flushed: Number
    removed: Number
    slots: dict[Name, Number]
    waiting: frozenset[Waiter]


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
    written: Number
    buffer: Records
    confirmed: Number
    cutting: bool
    reported: Report


class Standby(Record, frozen=True):
    state: Word
    wal: Records
    synced: Records
    bound: Number
    applied: Records


class Promotion(Record, frozen=True):
    node: Word
    switch_point: Number
    followers: frozenset[Name]


class Disk(Record, frozen=True):
    cached: Number
    durable: Number


class StreamingState(Record, frozen=True):
    primary: Primary
    sender: dict[Name, Sender]
    link: dict[Name, Link]
    receiver: dict[Name, Receiver]
    standby: dict[Name, Standby]
    promotion: Promotion
    archive: Records
    acknowledged: frozenset[Commit]
    primary_disk: Disk


_WITHOUT_PARAMETERS = """
    PrimaryWrite PrimaryFlush ReleaseCommits BeginShutdown FinishShutdown
    AnnounceFlush ReceiveReply StopSender
    ReceiveWal CompareTail CutTail StandbyWrite StandbyFlush SaveBound SendReply StopReceiver
    Replay Restartpoint BeginPromotion Promote Disconnect
    PrimaryCrash PrimaryPowerLoss PrimaryRestart StandbyCrash StandbyPowerLoss StandbyRestart
"""

STREAMING = Kind(
    name="streaming",
    module="TraceStreaming",
    constants=StreamingConstants,
    state=StreamingState,
    actions={
        "PrimaryInsert": {"content": int, "level": str},
        "RemoveOldWal": {"redo": int},
        "Connect": {"asksEarly": bool},
        "SendWal": {"most": int},
        **{action: {} for action in _WITHOUT_PARAMETERS.split()},
    },
)
