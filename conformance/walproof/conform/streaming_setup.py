"""How the streaming probe is set up. See conformance/probe/streaming_rig.h."""

from walproof.conform.probe import Command
from walproof.traces.streaming import StreamingConstants

RECORD_BYTES = 36
# The content by which the probe knows a checkpoint record. The others are rows.
CHECKPOINT = 3
# The mask with which all survives a power loss.
EVERYTHING = 2**64 - 1


def init_command(constants: StreamingConstants, rig: Command) -> Command:
    return {
        "protocol": constants.protocol,
        "walBuffers": constants.wal_buffers,
        "buffer": constants.buffer_size,
        "minSend": constants.min_send,
        "segment": constants.segment_size,
        **rig,
    }
