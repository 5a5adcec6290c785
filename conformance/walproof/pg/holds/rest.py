"""Tells when a held process must go on, because everyone else waits for it."""

import time
from collections.abc import Callable

from walproof.cluster import processes
from walproof.cluster.node import Node

SAMPLES = 4

_SAMPLE_SECONDS = 0.002
_LONGEST_HOLD_SECONDS = 10


class Rest:
    """Of recorded servers."""

    def __init__(self, *nodes: Node) -> None:
        self._nodes, self._processes = nodes, processes.Watch()

    def wait(self, done: Callable[[], bool], samples: int = SAMPLES) -> bool:
        """False once all their processes rest. A racer that waits is the server being right."""
        deadline, resting, places = time.monotonic() + _LONGEST_HOLD_SECONDS, 0, self._places()
        while not done():
            pids = [pid for node in self._nodes if (pid := node.pid)]
            if resting >= samples or time.monotonic() > deadline or not pids:
                return False
            time.sleep(_SAMPLE_SECONDS)
            quiet = places == (places := self._places()) and self._processes.all_asleep(pids)
            resting = resting + 1 if quiet else 0
        return True

    def _places(self) -> list[int]:
        return [node.lives[-1].now() for node in self._nodes]
