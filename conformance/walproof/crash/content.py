"""A file's bytes, in chunks that its versions share with each other and with the journal."""

import os
from collections.abc import Iterator

Bytes = bytes | memoryview

_CHUNK = 8192
_CHUNKS_IN_A_WRITE = 128


class Content:
    __slots__ = ("_chunks", "_size", "version")

    def __init__(self, data: Bytes = b"") -> None:
        view = memoryview(data)
        # A short chunk ends in zeros.
        self._chunks: list[Bytes] = [view[at : at + _CHUNK] for at in range(0, len(view), _CHUNK)]
        self._size = len(view)
        # Shared by copies, until one of them changes.
        self.version = object()

    def __len__(self) -> int:
        return self._size

    def __bytes__(self) -> bytes:
        return self.read(0, self._size)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Content)
            and self._size == other._size
            and all(a == b for a, b in zip(self.pieces(), other.pieces(), strict=True))
        )

    def copy(self) -> "Content":
        twin = Content.__new__(Content)
        twin._chunks, twin._size, twin.version = self._chunks.copy(), self._size, self.version
        return twin

    def read(self, offset: int, length: int) -> bytes:
        length = min(length, self._size - offset)
        chunks = self._chunks[offset // _CHUNK : -(-(offset + length) // _CHUNK)]
        padded = b"".join(c if len(c) == _CHUNK else bytes(c).ljust(_CHUNK, b"\0") for c in chunks)
        return padded[offset % _CHUNK :][: max(0, length)]

    def pieces(self) -> Iterator[bytes]:
        step = _CHUNK * _CHUNKS_IN_A_WRITE
        return (self.read(at, step) for at in range(0, self._size, step))

    def write(self, offset: int, data: Bytes, zeros: int = 0) -> None:
        """Writes the data, and then that many zeros. A gap reads as zeros."""
        view, end = memoryview(data), offset + len(data) + zeros
        self.version = object()
        if end > self._size:
            self.resize(end)
        for index in range(offset // _CHUNK, -(-end // _CHUNK)):
            start = index * _CHUNK
            first, last = max(offset, start), min(end, start + _CHUNK)
            part, old = view[first - offset : last - offset], self._chunks[index]
            if first == start and last - start >= len(old):
                self._chunks[index] = part or b""
            else:
                before = bytes(old[: first - start]).ljust(first - start, b"\0")
                middle = bytes(part).ljust(last - first, b"\0")
                self._chunks[index] = before + middle + old[last - start :]

    def resize(self, size: int) -> None:
        count = -(-size // _CHUNK)
        del self._chunks[count:]
        self._chunks += [b""] * (count - len(self._chunks))
        if size < self._size and size % _CHUNK:
            self._chunks[-1] = self._chunks[-1][: size % _CHUNK]
        self._size, self.version = size, object()

    def save(self, descriptor: int) -> None:
        for piece in self.pieces():
            rest = memoryview(piece)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
