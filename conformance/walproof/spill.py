"""A list that may outgrow memory, for what is kept of each step of a long recording."""

import functools
import os
import pickle
import tempfile
import threading
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar, overload

Item = TypeVar("Item")

PAGE = 256
PAGES_IN_MEMORY = 512


def _as_it_is(_index: int, item: Any) -> Any:
    return item


class Spilled(Sequence[Item]):
    """It only grows. All but a few of its pages wait in a temporary file.

    `pack` turns the item at an index into something that pickles, and `unpack` turns it back.
    """

    def __init__(
        self,
        items: Iterable[Item] = (),
        pack: Callable[[int, Item], Any] = _as_it_is,
        unpack: Callable[[int, Any], Item] = _as_it_is,
    ) -> None:
        self._pack, self._unpack = pack, unpack
        self._full: dict[int, list[Item]] = {}
        self._last: list[Item] = []
        self._length = 0
        # Of the pages in the file, which are the first so many.
        self._offsets = array("Q", [0])
        self._lock = threading.Lock()
        self.extend(items)

    def append(self, item: Item) -> None:
        self._last.append(item)
        if len(self._last) == PAGE:
            with self._lock:
                self._keep(self._length // PAGE, self._last)
                self._last = []
        self._length += 1

    def extend(self, items: Iterable[Item]) -> None:
        for item in items:
            self.append(item)

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Item]: ...
    def __getitem__(self, index: int | slice) -> Item | Sequence[Item]:
        if isinstance(index, slice):
            return _Slice(self, range(self._length)[index])
        number, at = divmod(index if 0 <= index < self._length else range(len(self))[index], PAGE)
        return (self._full.get(number) or self._page(number))[at]

    def __iter__(self) -> Iterator[Item]:
        return self.between(0, self._length)

    def between(self, start: int, stop: int) -> Iterator[Item]:
        for number in range(start // PAGE, -(-stop // PAGE)):
            yield from self._page(number)[max(0, start - number * PAGE) : stop - number * PAGE]

    def _page(self, number: int) -> list[Item]:
        with self._lock:
            if number in self._full:
                return self._full[number]
            if number + 1 >= len(self._offsets):
                return self._last
            start, end = self._offsets[number : number + 2]
            packed = pickle.loads(os.pread(self._file, end - start, start))
            page = [self._unpack(*each) for each in enumerate(packed, number * PAGE)]
            self._keep(number, page)
            return page

    def _keep(self, number: int, page: list[Item]) -> None:
        self._full[number] = page
        if len(self._full) > PAGES_IN_MEMORY:
            oldest = next(iter(self._full))
            if oldest + 1 == len(self._offsets):
                items = enumerate(self._full[oldest], oldest * PAGE)
                with open(self._file, "ab", closefd=False) as file:
                    pickle.dump([self._pack(*each) for each in items], file)
                    self._offsets.append(file.tell())
            del self._full[oldest]

    @functools.cached_property
    def _file(self) -> int:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file.fileno()


class _Slice(Sequence[Item]):
    def __init__(self, whole: Spilled[Item], indexes: range) -> None:
        self._whole, self._indexes = whole, indexes

    def __len__(self) -> int:
        return len(self._indexes)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _Slice(self._whole, self._indexes[index])
        return self._whole[self._indexes[index]]

    def __iter__(self) -> Iterator[Item]:
        if self._indexes.step == 1:
            return self._whole.between(self._indexes.start, self._indexes.stop)
        return map(self._whole.__getitem__, self._indexes)
