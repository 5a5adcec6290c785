"""Holds a backend in mid-statement, while another session works on the same table."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from random import Random

from walproof.cluster.node import Node
from walproof.pg.holds import places, rest
from walproof.pg.holds.gate import Gate, Point
from walproof.pg.holds.hold import Hold

_MOST_IN_A_STATEMENT = 3
# The nth visit to a place is held with this chance over n, so that rare places and the late turns
# of a loop both have theirs.
_CHANCE, _MOST_VISITS = 0.25, 200
_CALLERS = 3
# Crash images take far longer than a hold does.
_MOST_CRASHED = 4


class Rivalry:
    """The first of `nodes` is the primary."""

    def __init__(self, gate: Gate, kinds: places.Kinds, random: Random, *nodes: Node) -> None:
        # The keys of the places at which it has held a backend.
        self.struck: set[str] = set()
        self._gate, self._kinds, self._random = gate, kinds, random
        self._rest, self._now = rest.Rest(*nodes), nodes[0].lives[-1].now
        self._visits, self._holds = Counter[str](), list[Hold]()

    @property
    def was_reached(self) -> bool:
        return bool(self.struck)

    def holds(self) -> list[Hold]:
        """Those at which power is to fail: a rival has committed amid a change."""
        overtaken = [each for each in self._holds if each.was_overtaken()]
        chosen = self._random.sample(overtaken, min(_MOST_CRASHED, len(overtaken)))
        return sorted(chosen, key=lambda each: each.began)

    def settle(self) -> None:
        """Until the servers rest, so that redo has had its turn."""
        self._rest.wait(lambda: False, 3 * rest.SAMPLES)

    @contextlib.contextmanager
    def during(
        self, pid: int, rival: Callable[[str], None], settles: bool = False
    ) -> Iterator[None]:
        """`rival` is told where that backend is held, and has ended by the end of the block.

        If it `settles`, a hold lasts until the servers rest, so that redo has had its turn.
        """
        racers, amid_changes = list[Future[int]](), list[tuple[Hold, Future[int]]]()
        has_changed = False

        def race(where: str) -> int:
            rival(where)
            return self._now()

        def keep(point: Point) -> bool:
            nonlocal has_changed
            if not places.matters(point):
                return True
            has_changed |= point.call == "after"
            key = places.key("a rival", point, self._kinds, _CALLERS)
            self._visits[key] += 1
            is_free = not racers or racers[-1].done()
            if is_free and self._random.random() < _CHANCE / self._visits[key]:
                self.struck.add(key)
                where, began = places.described(point, self._kinds), self._now()
                racers.append(racer := pool.submit(race, where))
                self._rest.wait(lambda: racer.done() and not settles)
                hold = Hold(
                    [key], point.role, where, "another session", began, self._now(), 0, True
                )
                amid_changes.extend([(hold, racer)] * has_changed)
                if len(racers) == _MOST_IN_A_STATEMENT:
                    self._gate.disarm()
            return self._visits[key] > _MOST_VISITS

        with ThreadPoolExecutor(1) as pool, self._gate.kept_by(keep, only=pid):
            yield
        for racer in racers:
            racer.result()
        self._holds += [replace(hold, racer_ended=racer.result()) for hold, racer in amid_changes]
