"""The shape of a storage trace. specs/Storage.tla says what each variable means."""

from typing import Generic, Literal, TypeVar

from walproof.traces.values import Constants, Kind, Number, Record, Size, Word

Mode = Literal["off", "full_pages", "double_writes", "atomic_writes"]
Content = TypeVar("Content")


class StorageConstants(Constants, frozen=True, omit_defaults=True):
    page_count: Size
    blocks_per_relation: Size
    initial_pages: frozenset[Size]
    backends: frozenset[Word]
    evictors: frozenset[Word]
    pool_size: Size
    combine_limit: Size
    modes: frozenset[Mode]
    slot_counts: frozenset[Size]
    checksums: bool
    atomic_pages: bool
    slots_per_extent: Size = 1
    # No constant of the spec: it stands for the rules of specs/StorageCombining.tla.
    combine_in_place: bool = False

    def config_lines(self) -> list[str]:
        lines = [line for line in super().config_lines() if not line.startswith("CombineInPlace")]
        rules = ["MayLock <- NotBeingWritten", "EagerBatch <- NeighborsOnBothSides"]
        return lines + rules if self.combine_in_place else lines


class Block(Record, Generic[Content], frozen=True):
    cached: Content
    durable: Content
    unsynced: frozenset[Content]


class Page(Record, frozen=True):
    kind: Word
    lsn: Number
    rows: tuple[Number, ...]
    hint: bool


class WalRecord(Record, frozen=True):
    kind: Word
    page: Number
    image: Page
    redo: Number
    mode: Word


class Copy(Record, frozen=True):
    page: Number
    image: Page
    redo: Number


class Batch(Record, frozen=True):
    first: Number
    images: tuple[Page, ...]
    redo: Number
    slots: tuple[Number, ...]


class Control(Record, frozen=True):
    checkpoint: Number
    redo: Number
    mode: Word
    standby: bool
    min_recovery: Number


class Backup(Record, frozen=True):
    label: Control
    pages: tuple[Page, ...]


class StorageState(Record, frozen=True):
    mode: Word
    phase: Word
    wal: tuple[WalRecord, ...]
    written: Number
    flushed: Number
    durable: Number
    removed: Block[Number]
    acked: Number
    data: tuple[Block[Page], ...]
    copies: tuple[Block[Copy], ...]
    slot_state: tuple[Word, ...]
    control: Control
    buffer: tuple[Page, ...]
    dirty: frozenset[Number]
    just_dirtied: frozenset[Number]
    needed: frozenset[Number]
    locked: dict[Word, Number]
    batch: dict[Word, Batch]
    redo_ptr: Number
    checkpoint_lsn: Number
    replayed: Number
    invalid: frozenset[Number]
    backup: Backup
    pc: dict[Word, Word]


def _each(actions: str, **parameters: type) -> dict[str, dict[str, type]]:
    return dict.fromkeys(actions.split(), parameters)


STORAGE = Kind(
    name="storage",
    module="TraceStorage",
    constants=StorageConstants,
    state=StorageState,
    actions={
        **_each("LockPage", by=str, page=int),
        **_each("StartWrite", by=str, page=int, eager=bool),
        **_each("StartServer", mode=str, slots=int),
        **_each("LogChange FlushWal CopyPages SyncCopies WritePages", by=str),
        **_each("ReadPage EvictPage SetHint Truncate Drop", page=int),
        **_each("Commit WriteWal SyncWal NoteSlots FreeSlots"),
        **_each("BeginCheckpoint SyncData LogCheckpoint UpdateControlFile RemoveOldWal"),
        **_each("SyncDataDirectory RepairPages SyncRepairs ClearCopies Redo EndRedo OpenForWrites"),
        **_each("StartBackup WriteLabel BackUpPage StopBackup RestoreBackup"),
        **_each("PowerLoss ProcessCrash DataSyncFails CopySyncFails WalSyncFails Decay"),
    },
    replacements="\nStartDropsCache <- InEveryMode\n",
)
