"""Plays one node's journals, to find what WAL it had written and synced at each place."""

from collections.abc import Sequence

from walproof.crash.disk import Disk
from walproof.crash.history import ROOT, History, Move
from walproof.pg.streaming.chains import Tree, View
from walproof.pg.streaming.observer import Place


class Playback:
    def __init__(self, tree: Tree, lives: Sequence[History]) -> None:
        self.written, self.synced = View(tree), View(tree)
        self._lives = lives
        self._begin(0)

    def advance(self, place: Place) -> None:
        while self._life < place.life:
            self._play(len(self._history.steps))
            self._begin(self._life + 1)
        self._play(self._history.steps_before(place.offset))

    def _begin(self, life: int) -> None:
        self._life, self._history, self._point = life, self._lives[life], 0
        self._disk = Disk(self._history)
        paths = self._history.start.paths
        # pg_receivewal's folder holds the segments themselves.
        self._folder = paths.index("pg_wal") if "pg_wal" in paths else ROOT
        for view in (self.written, self.synced):
            view.restart(self._disk.files_in(self._folder, durable=True))

    def _play(self, end: int) -> None:
        if end == self._point:
            return
        for point in range(self._point, end):
            step = self._history.steps[point]
            if isinstance(step, Move) and step.old and step.old[0] == self._folder:
                self._look(point)
        self._look(end)

    def _look(self, point: int) -> None:
        self._disk.advance(point)
        self._point = point
        self.written.update(self._disk.files_in(self._folder, durable=False))
        self.synced.update(self._disk.files_in(self._folder, durable=True))
