"""The shape of a trace of real servers that stream. specs/StreamingObserved.tla reads it."""

from typing import Annotated, Literal

import msgspec

from walproof.traces.values import Constants, Kind, Number, Record

Follower = Literal["standby", "cascade", "receivewal"]
Level = Literal["off", "local", "remote_write", "on", "remote_apply"]
Awaited = Literal["replay", "commit", "shutdown", "promotion"]

_MOST_PIECES = 2**31 - 1
Piece = Annotated[int, msgspec.Meta(ge=0, le=_MOST_PIECES)]
Runs = tuple[tuple[Piece, Piece], ...]


class ReplicationConstants(Constants, frozen=True):
    slots: frozenset[Follower]


class ReplicationEvent(Record, frozen=True, omit_defaults=True):
    """A line's `state` is its event. Positions count pieces."""

    node: Literal["primary"] | Follower
    nodes: frozenset[Follower] = frozenset()
    wal: Runs = ()
    synced: Runs = ()
    write: Piece = 0
    flush: Piece = 0
    apply: Piece = 0
    position: Piece = 0
    removed: Piece = 0
    # A standby's durable minimum recovery point.
    consistent: Piece = 0
    content: Piece = 0
    level: Level = "off"
    awaited: Literal[""] | Awaited = ""
    # These two are for the reader.
    calls: Literal["", "writes", "syncs", "replay"] = ""
    lsns: tuple[Number, ...] = ()

    def __post_init__(self) -> None:
        for runs in (self.wal, self.synced):
            if sum(max(0, last - first + 1) for first, last in runs) > _MOST_PIECES:
                raise ValueError(f"the WAL has more than {_MOST_PIECES} pieces")


_ACTIONS = """
    Wal WritePage Archive Apply Reply Slot Acknowledge Disconnect Hold Release Rest Spin
    Start Crash PowerLoss BeginShutdown FinishShutdown BeginPromotion Promote
    """
_FIELDS = {
    "Wal": "wal synced",
    "WritePage": "position consistent",
    "Archive": "wal",
    "Apply": "wal",
    "Reply": "write flush apply",
    "Slot": "position removed",
    "Acknowledge": "position content level",
    "Rest": "nodes position awaited",
    "FinishShutdown": "nodes",
    "BeginPromotion": "nodes",
    "Promote": "position",
}

REPLICATION = Kind(
    name="replication",
    module="TraceReplication",
    constants=ReplicationConstants,
    state=ReplicationEvent,
    actions={action: {} for action in _ACTIONS.split()},
    required={action: fields.split() for action, fields in _FIELDS.items()},
    replacements="""
    Pieces <- RunsPieces
    Len <- RunsLen
    UpTo <- [StreamingWal] RunsUpTo
    HasCommit <- [StreamingWal] RunsHasCommit
    At <- [StreamingValues] RunsAt
    CommonLength <- [StreamingValues] RunsCommonLength
    BeforeHole <- [StreamingValues] RunsBeforeHole
    """,
)
