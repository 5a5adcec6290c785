"""The names in a disk's folders: which are durable, and which a power loss may take."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from walproof.crash.history import Name, Sync

# What one step makes some names refer to. It happens whole or not at all.
Naming = dict[Name, int | None]


class Names:
    def __init__(self, durable: Mapping[Name, int]) -> None:
        self._durable: Naming = dict(durable)
        # By step, in order.
        self._unsynced: dict[int, Naming] = {}
        # Those steps again, since a folder that is never synced gathers thousands.
        self._by_name: defaultdict[Name, set[int]] = defaultdict(set)
        self._by_folder: defaultdict[int, set[int]] = defaultdict(set)
        # By file: the step that created it, and in which folder.
        self._created: dict[int, tuple[int, int]] = {}

    def create(self, step: int, name: Name, file: int) -> None:
        self._created[file] = step, name[0]
        self.change(step, {name: file})

    def change(self, step: int, naming: Naming) -> None:
        self._unsynced[step] = naming
        for name in naming:
            self._by_name[name].add(step)
            self._by_folder[name[0]].add(step)

    def sync(self, sync: Sync) -> None:
        covered = set(self._unsynced if sync.everything else self._by_folder.get(sync.file, ()))
        # Linux makes a new file's name durable with it, and so the new folders that lead to it.
        file = sync.file
        while file in self._created and self._created[file][0] in self._unsynced:
            step, file = self._created[file]
            covered.add(step)
        for step in self._with_earlier(step for step in covered if step < sync.covers.stop):
            self._durable.update(naming := self._unsynced.pop(step))
            for name in naming:
                self._by_name[name].discard(step)
                self._by_folder[name[0]].discard(step)

    def after(self, survives: Callable[[int], bool]) -> tuple[Naming, list[int]]:
        """The names if those unsynced steps survive, and the steps that are then lost."""
        kept = self._with_earlier(filter(survives, self._unsynced))
        names = dict(self._durable)
        for step in kept:
            names.update(self._unsynced[step])
        return names, sorted(self._unsynced.keys() - kept)

    def _with_earlier(self, steps: Iterable[int]) -> list[int]:
        """In order, with the earlier changes to the same names, which they build on."""
        to_visit = list(steps)
        taken = set(to_visit)
        while to_visit:
            step = to_visit.pop()
            for name in self._unsynced[step]:
                earlier = {each for each in self._by_name[name] if each < step} - taken
                taken |= earlier
                to_visit += earlier
        return sorted(taken)
