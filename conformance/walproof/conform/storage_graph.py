"""The storage models whose every transition is replayed on the engine."""

from collections.abc import Iterator, Sequence
from itertools import product

from msgspec.structs import replace

from walproof import paths
from walproof.conform import storage_setup as setup
from walproof.conform.graph import Model, Variables
from walproof.conform.probe import Command
from walproof.tools.tla_values import show
from walproof.traces.storage import STORAGE, StorageConstants
from walproof.traces.values import Argument

# Shorter than any record, so that WAL is kept, lost and removed record by record.
_SEGMENT_SIZE = 16
_SECTOR_SIZE = 4096
_SECTORS_IN = {"page": 2, "slot": 3}
_SEVERAL_STEPS = {"reclaim", "checkpoint", "startup", "backup"}


def _observe(state: Variables) -> Variables:
    """As Observed in traces/TraceStorage.tla."""
    processes = _SEVERAL_STEPS.union(state["locked"], state["batch"])
    return {name: value for name, value in state.items() if name != "faults"} | {
        "wal": state["wal"][state["removed"]["cached"] :],
        "pc": {process: state["pc"][process] for process in processes},
    }


def _commands(constants: StorageConstants, action: str, state: Variables) -> Iterator[Command]:
    if action == "Init":
        slots = len(state["slotState"]) or 1
        yield setup.init_command(
            constants, mode=state["mode"], slots=slots, segment=_SEGMENT_SIZE, sector=_SECTOR_SIZE
        )
        return
    ranges: dict[str, Sequence[Argument]] = {
        "by": [process for process, step in state["pc"].items() if step == action],
        "page": list(range(1, constants.page_count + 1)),
        "eager": [False, True],
        "mode": sorted(constants.modes),
        "slots": sorted(constants.slot_counts),
    }
    ranges = {name: ranges[name] for name in STORAGE.actions[action]}
    if action == "PowerLoss":
        ranges["keep"] = list(range(state["written"] - state["durable"] + 1))
        for kind, blocks in (("page", state["data"]), ("slot", state["copies"])):
            for number, block in enumerate(blocks, 1):
                ranges[f"{kind}{number}"] = _masks(_SECTORS_IN[kind], len(block["unsynced"]))
    for choice in product(*ranges.values()):
        yield dict(zip(ranges, choice, strict=True))


def _masks(sectors: int, writes: int) -> list[int]:
    """Nothing survives, or one write does, whole or with its first sector alone."""
    return [0, *(kept << n * sectors for n in range(writes) for kept in (2**sectors - 1, 1))]


def _model(
    name: str, constants: StorageConstants, changes: int, checkpoints: int, *extras: str
) -> Model:
    config = f"""INIT Init
NEXT NextOrFault
CHECK_DEADLOCK FALSE
CONSTANTS
    Requested <- WithinBounds
    RemovalPoints <- AllThatIsRemovable
    MaxChanges = {changes}  MaxCheckpoints = {checkpoints}  MaxFaults = 1
    Extras = {show(frozenset(extras))}
"""
    module = paths.MODELS / "storage" / "MCStorageCombining.tla"
    return Model(name, STORAGE, constants, module, config, _observe, _commands)


_ONE_PAGE = replace(
    setup.PROTECTED,
    page_count=1,
    initial_pages=frozenset({1}),
    backends=frozenset({"backend1"}),
    evictors=frozenset({"evictor1"}),
    modes=frozenset({"double_writes"}),
    slot_counts=frozenset({1}),
)
_TWO_PAGES = replace(
    _ONE_PAGE, page_count=2, initial_pages=frozenset({1, 2}), modes=frozenset({"full_pages"})
)
_ONE_EXTENT = replace(_ONE_PAGE, slot_counts=frozenset({2}))

GRAPHS = [
    _model("replay-storage-double-writes", _ONE_PAGE, 1, 1, "PowerLoss", "ProcessCrash"),
    # No power loss, at which the spec lets a copy outlive one that is packed before it.
    _model("replay-storage-packed-copies", _ONE_EXTENT, 1, 0, "SetHint"),
    _model("replay-storage-combined-writes", _TWO_PAGES, 2, 0, "PowerLoss"),
    _model("replay-storage-in-place", replace(_TWO_PAGES, combine_in_place=True), 2, 0),
]
