"""What is seen of the servers, in one order, each with how far every journal had got by then."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from walproof.cluster.recorded import RecordedFolder

# Journals are measured in this order, so a sender is never seen to have less than it has sent.
DOWNSTREAM_FIRST = ("cascade", "receivewal", "standby", "primary")


@dataclass(frozen=True)
class Place:
    # Each power loss gives a node a new folder, and begins a new life.
    life: int
    offset: int


@dataclass(frozen=True)
class Observation:
    """Something that had happened before `places` were taken."""

    action: str
    node: str
    places: Mapping[str, Place]
    lsns: tuple[int, ...]
    # Fields of the trace's event, or what they are found from.
    details: Mapping[str, Any]


@dataclass
class Observer:
    seen: list[Observation] = field(default_factory=list)
    lives: dict[str, list[RecordedFolder]] = field(default_factory=dict)
    # Hold it from asking a server to noting its answer, so that nothing newer is noted first.
    lock: threading.RLock = field(default_factory=threading.RLock)

    def begin_life(self, node: str, folder: RecordedFolder) -> None:
        with self.lock:
            self.lives.setdefault(node, []).append(folder)

    def places(self) -> dict[str, Place]:
        with self.lock:
            return {
                node: Place(len(lives) - 1, lives[-1].now())
                for node in DOWNSTREAM_FIRST
                if (lives := self.lives.get(node))
            }

    def note(self, action: str, node: str, *lsns: int, **details: Any) -> None:
        with self.lock:
            self.seen.append(Observation(action, node, self.places(), lsns, details))
