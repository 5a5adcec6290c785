"""The specs that a trace may name."""

from walproof.traces.io import IO
from walproof.traces.replication import REPLICATION
from walproof.traces.server import SERVER
from walproof.traces.storage import STORAGE
from walproof.traces.streaming import STREAMING

KINDS = {kind.name: kind for kind in (STORAGE, STREAMING, SERVER, IO, REPLICATION)}
