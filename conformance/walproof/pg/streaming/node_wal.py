"""Plays one node's journals, to find what WAL it had written and synced at each place."""

from collections.abc import Sequence

from walproof.crash.disk import Disk
from walproof.crash.history import ROOT, History, Move
from walproof.pg.run.observer import Place
from walproof.pg.streaming.chains import Tree, View
from walproof.pg.streaming.recovery_point import PageWrite, RecoveryPoint


class NodeWal:
    def __init__(self, tree: Tree, lives: Sequence[History], standby: bool) -> None:
        self.written, self.synced = View(tree), View(tree)
        self._lives = lives
        self._recovery_point = RecoveryPoint(tree.layout, lives[0]) if standby else None
        self._pages: list[PageWrite] = []
        self._begin(0)

    def advance(self, place: Place) -> PageWrite | None:
        """Of a standby's pages on the way, gives the newest, or the newest that came too early."""
        self._pages = []
        while self._life < place.life:
            self._play(len(self._history.steps))
            self._begin(self._life + 1)
        self._play(self._history.steps_before(place.offset))
        return max(self._pages, key=lambda at: (at.lsn > at.recovery_point, at.lsn), default=None)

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
            elif self._recovery_point and (lsn := self._recovery_point.newest_page(step)):
                self._disk.advance(point)
                durable = self._recovery_point.durable(self._history, self._disk)
                self._pages.append(PageWrite(lsn, durable))
        self._look(end)

    def _look(self, point: int) -> None:
        self._disk.advance(point)
        self._point = point
        self.written.update(self._disk.files_in(self._folder, durable=False))
        self.synced.update(self._disk.files_in(self._folder, durable=True))
