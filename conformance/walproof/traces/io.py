"""The shape of a trace of a real server's I/O. specs/StorageIo.tla says what the fields mean."""

from typing import Literal

from walproof.traces.values import Constants, Kind, Number, Record, Word

Fork = Literal["", "main", "fsm", "vm", "init", "unlogged", "dropped"]

ALL_FILES = -1


class IoConstants(Constants, frozen=True):
    checksums: bool


class PageImage(Record, frozen=True):
    page: Word
    lsn: Number


class IoEvent(Record, frozen=True, omit_defaults=True):
    """A line's `state` is its event. What follows from the events is left to TLC."""

    # The step of the recording, from 0.
    at: Number = 0
    file: Number = 0
    # The file's name, for the reader.
    name: Word = ""
    # Database, relation, fork and block, as in 5-16389-main-10.
    page: Word = ""
    old_page: Word = ""
    fork: Fork = ""
    block: Number = 0
    slot: Number = 0
    lsn: Number = 0
    old_lsn: Number = 0
    change: Number = 0
    redo: Number = 0
    sectors: Number = 0
    bulk: bool = False
    valid: bool = False
    images: frozenset[PageImage] = frozenset()
    folder: Number = 0
    created: bool = False
    first: Number = 0
    last: Number = 0
    pages: bool = False


_FIELDS = {
    "Init": "lsn redo",
    "WriteWal": "at file lsn images",
    "RemoveWal": "at lsn",
    "WritePage": "at file page fork block lsn oldLsn change sectors bulk",
    "Cut": "at file block",
    "WriteCopy": "at file page oldPage fork slot lsn change valid",
    "WriteControl": "at file lsn redo",
    "Name": "at file folder created",
    "Sync": "at file first last pages",
}

IO = Kind(
    name="io",
    module="TraceIo",
    constants=IoConstants,
    state=IoEvent,
    actions={action: {} for action in _FIELDS if action != "Init"},
    required={action: fields.split() for action, fields in _FIELDS.items()},
)
