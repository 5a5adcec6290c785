"""The streaming models whose every transition is replayed on the engine."""

from collections.abc import Iterator, Sequence
from itertools import product

from walproof import paths
from walproof.conform.graph import Model, Variables
from walproof.conform.probe import Command
from walproof.conform.streaming_setup import EVERYTHING, RECORD_BYTES, init_command
from walproof.tools.tla_values import show
from walproof.traces.streaming import LEVELS, STREAMING, Protocol, StreamingConstants
from walproof.traces.values import Argument

# A record is one sector in a file of its own, so that power loss can keep or lose each.
_RIG: Command = {
    "standbySegmentBytes": RECORD_BYTES,
    "sector": RECORD_BYTES,
    "pool": 3,
    "fragment": 4096,
    "skipCheckpoint": True,
}
_CRASHES = ("PrimaryCrash", "StandbyCrash", "Disconnect")
_POWER_LOSSES = ("PrimaryPowerLoss", "StandbyPowerLoss")
_ENDINGS = ("BeginPromotion", "BeginShutdown")


def _observe(state: Variables) -> Variables:
    """As Observed in traces/TraceStreaming.tla."""
    primary = state["primary"]
    return state | {"primaryDisk": {"cached": primary["written"], "durable": primary["flushed"]}}


def _commands(constants: StreamingConstants, action: str, state: Variables) -> Iterator[Command]:
    if action == "Init":
        yield init_command(constants, _RIG)
        return
    ranges: dict[str, Sequence[Argument]] = {
        "content": sorted(constants.contents),
        "level": ["none", *reversed(LEVELS)],
        "asksEarly": [True, False],
        "most": range(1, constants.buffer_size + 1),
    }
    ranges = {name: ranges[name] for name in STREAMING.actions[action]}
    if action == "PrimaryPowerLoss":
        ranges["keep"] = range(state["primary"]["written"] - state["primary"]["flushed"] + 1)
    if action == "StandbyPowerLoss":
        ranges |= {"rest": range(8), "files": [EVERYTHING]}
    for choice in product(*ranges.values()):
        yield dict(zip(ranges, choice, strict=True))


def _model(
    name: str, protocol: Protocol, records: int, *allowed: str, steps: str = "Next"
) -> Model:
    config = f"""INIT Init
NEXT {steps}
CHECK_DEADLOCK FALSE
CONSTANTS
    Requested <- WithinBounds  NewContents <- UnlikeTail  SocketHasRoom <- OneInFlight
    ErasedInOneStep <- AllAtOnce  RedoPoints <- FromTheStart
    MaxRecords = {records}  Allowed = {show(frozenset(allowed))}
"""
    constants = StreamingConstants(
        protocol,
        contents=frozenset({1, 2}),
        wal_buffers=records,
        buffer_size=records,
        min_send=records,
        segment_size=1,
    )
    module = paths.TRACES / "ReplayStreaming.tla"
    return Model(
        f"replay-streaming-{name}", STREAMING, constants, module, config, _observe, _commands
    )


GRAPHS = [
    _model("flush-first", "flush_first", 1, "remote_apply", *_POWER_LOSSES, *_CRASHES, *_ENDINGS),
    _model("staged", "staged", 1, "remote_write", *_POWER_LOSSES, *_CRASHES, *_ENDINGS),
    _model("overlapped", "overlapped", 1, "on", *_POWER_LOSSES, *_ENDINGS),
    _model("overlapped-tail", "overlapped", 2, "none", *_POWER_LOSSES, steps="TailSteps"),
]
