"""WAL by content: all nodes' records in one tree, which forks where their WAL differs."""

import re
from collections import defaultdict
from collections.abc import Mapping

from walproof.pg.io import wal
from walproof.pg.io.layout import Layout

_SEGMENT = re.compile(r"([0-9A-F]{8})[0-9A-F]{16}(?=(\.partial)?$)")


class Chain:
    """A valid record, standing for itself and all before it."""

    def __init__(self, parent: "Chain | None", start: int, end: int, following: int) -> None:
        self.start, self.end, self.following = start, end, following
        self.children: dict[wal.RawRecord, Chain] = {}
        self.parent: Chain = parent or self
        self.length: int = parent.length + 1 if parent else 0
        # A skew-binary shortcut towards the root, for searches in logarithmic time.
        self._jump: Chain = self.parent
        near = self.parent._jump
        if self.parent.length - near.length == near.length - near._jump.length:
            self._jump = near._jump

    def up_to(self, lsn: int) -> "Chain":
        """The records that end at or before `lsn`."""
        chain = self
        while chain.end > lsn and chain.length:
            chain = chain._jump if chain._jump.end > lsn else chain.parent
        return chain

    def is_prefix_of(self, other: "Chain") -> bool:
        return other.up_to(self.end) is self


class Tree:
    def __init__(self, layout: Layout, redo: int) -> None:
        self.layout = layout
        self.root = Chain(None, 0, 0, redo)
        # Each comes after its parent.
        self.chains: list[Chain] = []
        # A primary that loses WAL gives out the same transaction ids again.
        self.commits: defaultdict[int, list[Chain]] = defaultdict(list)

    def extended(self, chain: Chain, segments: Mapping[int, bytes]) -> Chain:
        limit = max(segments, default=0) + self.layout.segment_size
        while record := wal.gather(self.layout, segments, chain.following, limit):
            if record not in chain.children:
                if (chain.length and record.previous != chain.start) or not record.is_intact():
                    break
                child = Chain(chain, record.start, record.end, record.next(self.layout))
                chain.children[record] = child
                self.chains.append(child)
                if record.commits is not None:
                    self.commits[record.commits].append(child)
            chain = chain.children[record]
        return chain


class View:
    """The WAL that a reader finds in a folder. A segment that goes counts as it last was."""

    def __init__(self, tree: Tree) -> None:
        self.chain = tree.root
        self._tree = tree
        # By timeline and first LSN.
        self._segments: dict[tuple[int, int], bytes] = {}
        self._by_timeline: dict[int, Chain] = {}

    def update(self, files: Mapping[str, bytes | bytearray]) -> None:
        size = self._tree.layout.segment_size
        changed = []
        for key, content in self._keyed(files).items():
            if (old := self._segments.get(key, b"")) != content:
                new = self._segments[key] = bytes(content).ljust(size, b"\0")
                changed.append(key[1] + self._same_length(old, new))
        if changed:
            self._read_again(min(changed))

    def restart(self, files: Mapping[str, bytes | bytearray]) -> None:
        """After a power loss: of the segments that are gone, only the old ones still count."""
        oldest = min((start for _, start in self._keyed(files)), default=0)
        self._segments = {key: old for key, old in self._segments.items() if key[1] < oldest}
        self._read_again(oldest)
        self.update(files)

    def _keyed(
        self, files: Mapping[str, bytes | bytearray]
    ) -> dict[tuple[int, int], bytes | bytearray]:
        keyed = {}
        for name, content in files.items():
            if found := _SEGMENT.match(name):
                start = self._tree.layout.segment_start(f"pg_wal/{found[0]}")
                assert start is not None
                keyed[int(found[1], 16), start] = content
        return keyed

    def _same_length(self, old: bytes, new: bytes) -> int:
        size = self._tree.layout.wal_block_size
        pages = range(0, len(new), size)
        return next((at for at in pages if old[at : at + size] != new[at : at + size]), len(new))

    def _read_again(self, lsn: int) -> None:
        """A newer timeline counts once it has a record of its own."""
        self.chain, earlier, self._by_timeline = self._tree.root, self._by_timeline, {}
        segments: dict[int, bytes] = {}
        for timeline in sorted({timeline for timeline, _ in self._segments}):
            segments |= {at: data for (on, at), data in self._segments.items() if on == timeline}
            kept = earlier.get(timeline, self._tree.root).up_to(lsn)
            chain = self._by_timeline[timeline] = self._tree.extended(kept, segments)
            if not chain.is_prefix_of(self.chain):
                self.chain = chain
