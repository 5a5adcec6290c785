"""Makes statements fail in the middle: at a place that is new, a call fails or a signal comes."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Collection, Iterator
from random import Random

from walproof.pg.holds import places
from walproof.pg.holds.gate import Gate, Point, Refuse

# Of the statements, so that the workload gets on; and of the new places in one of those.
_SHARE_OF_STATEMENTS, _SHARE_OF_PLACES = 0.4, 0.25


class Sabotage:
    def __init__(
        self, gate: Gate, kinds: places.Kinds, tried: Collection[str], random: Random
    ) -> None:
        # The keys of the places at which it has struck.
        self.struck: set[str] = set()
        self.was_reached = False
        self._gate, self._kinds, self._random = gate, kinds, random
        self._tried, self._lock = places.but_a_few(tried, random), threading.Lock()

    @contextlib.contextmanager
    def during(self, note: Callable[[str], None]) -> Iterator[None]:
        """It strikes at most once, and tells `note` how."""
        is_due = self._random.random() < _SHARE_OF_STATEMENTS

        def keep(point: Point) -> bool:
            nonlocal is_due
            self.was_reached = True
            key = places.key("a fault", point, self._kinds, places.ALL_FRAMES)
            if key in self._tried or not self._can_strike(point):
                return True
            with self._lock:
                if not is_due or self._random.random() > _SHARE_OF_PLACES:
                    return False
                is_due = False
            self._tried.add(key)
            self.struck.add(key)
            self._gate.disarm()
            where = places.described(point, self._kinds)
            if point.is_io:
                note(f"the {point.role} gets an error {where}")
                raise Refuse
            number = self._random.choice([signal.SIGINT, signal.SIGTERM])
            note(f"the {point.role} gets {number.name} {where}")
            os.kill(point.pid, number)
            return True

        with self._gate.kept_by(keep) if is_due else contextlib.nullcontext():
            yield

    @staticmethod
    def _can_strike(point: Point) -> bool:
        """A failed sync is another matter, as the kernel gives up the writes."""
        if point.is_io:
            return point.call != "sync" and places.matters(point)
        return point.role == "client backend"
