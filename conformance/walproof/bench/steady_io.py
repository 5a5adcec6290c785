"""An I/O trace of any length: a server with full-page writes under a steady load.

No recording is this long, as a trace holds less than 2 GB of WAL.
"""

import itertools
from collections.abc import Iterator
from random import Random
from typing import Any

from walproof.traces.io import IoEvent, PageImage
from walproof.traces.values import Step

_WAL, _DATA, _CONTROL = 1, 2, 3
_PAGES, _POOL = 16, 4
_COMMITS_IN_A_CYCLE = 100
_RECORD_BYTES = 100


def steps(count: int) -> Iterator[Step[IoEvent]]:
    """Init, and `count` steps that keep every rule."""
    return itertools.islice(_Server().run(), count + 1)


class _Server:
    def __init__(self) -> None:
        self._random = Random(0)
        self._at = 0
        self._lsn = self._redo = _RECORD_BYTES
        # By block: the LSN in the data file, and the first and last change that it lacks.
        self._written = dict.fromkeys(range(_PAGES), 1)
        self._dirty: dict[int, tuple[int, int]] = {}

    def run(self) -> Iterator[Step[IoEvent]]:
        yield Step(action="Init", state=IoEvent(lsn=self._lsn, redo=self._redo))
        while True:
            for _ in range(_COMMITS_IN_A_CYCLE):
                yield from self._commit(self._random.randrange(_PAGES))
            yield from self._checkpoint()

    def _commit(self, block: int) -> Iterator[Step[IoEvent]]:
        self._lsn += _RECORD_BYTES
        first, last = self._dirty.get(block, (self._lsn, self._written[block]))
        self._dirty[block] = first, self._lsn
        yield from self._log([PageImage(_page(block), self._lsn)] if last <= self._redo else [])
        if len(self._dirty) > _POOL:
            yield self._write(next(iter(self._dirty)))

    def _checkpoint(self) -> Iterator[Step[IoEvent]]:
        self._redo = self._lsn
        yield from map(self._write, list(self._dirty))
        yield self._step("Sync", file=_DATA, last=self._at, pages=True)
        self._lsn += _RECORD_BYTES
        yield from self._log([])
        yield self._step("WriteControl", file=_CONTROL, lsn=self._redo, redo=self._redo)
        yield self._step("Sync", file=_CONTROL, last=self._at)
        yield self._step("RemoveWal", lsn=self._redo)

    def _log(self, images: list[PageImage]) -> Iterator[Step[IoEvent]]:
        yield self._step("WriteWal", file=_WAL, lsn=self._lsn, images=frozenset(images))
        yield self._step("Sync", file=_WAL, last=self._at)

    def _write(self, block: int) -> Step[IoEvent]:
        (change, lsn), old_lsn = self._dirty.pop(block), self._written[block]
        self._written[block] = lsn
        where = {"file": _DATA, "page": _page(block), "fork": "main", "block": block}
        return self._step("WritePage", **where, lsn=lsn, old_lsn=old_lsn, change=change, sectors=4)

    def _step(self, action: str, **fields: Any) -> Step[IoEvent]:
        self._at += 1
        return Step(action=action, state=IoEvent(at=self._at, **fields))


def _page(block: int) -> str:
    return f"5-16384-main-{block}"
