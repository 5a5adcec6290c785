"""The specs that a trace may name."""

from walproof.traces.storage import STORAGE

KINDS = {kind.name: kind for kind in (STORAGE,)}
