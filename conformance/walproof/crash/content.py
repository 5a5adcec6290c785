"""A file's bytes, in chunks that its versions share with each other and with the journal."""

import hashlib
import os
from collections.abc import Iterator

Bytes = bytes | memoryview

_CHUNK = 8192
_CHUNKS_IN_A_PIECE = 8


class Content:
    __slots__ = ("_chunks", "_digest", "_size")

    def __init__(self, data: Bytes = b"") -> None:
        view = memoryview(data)
        # A short chunk ends in zeros.
        self._chunks: list[Bytes] = [view[at : at + _CHUNK] for at in range(0, len(view), _CHUNK)]
        self._size = len(view)
        # Holds the digest once it is known. Copies share it, until one of them changes.
        self._digest: list[bytes] = []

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
        twin._chunks, twin._size, twin._digest = self._chunks.copy(), self._size, self._digest
        return twin

    def digest(self) -> bytes:
        if not (known := self._digest):
            digest = hashlib.sha256()
            for piece in self.pieces():
                digest.update(piece)
            known.append(digest.digest())
        return known[0]

    def read(self, offset: int, length: int) -> bytes:
        length = min(length, self._size - offset)
        chunks = self._chunks[offset // _CHUNK : -(-(offset + length) // _CHUNK)]
        padded = b"".join(c if len(c) == _CHUNK else bytes(c).ljust(_CHUNK, b"\0") for c in chunks)
        return padded[offset % _CHUNK :][: max(0, length)]

    def pieces(self) -> Iterator[bytes]:
        step = _CHUNK * _CHUNKS_IN_A_PIECE
        return (self.read(at, step) for at in range(0, self._size, step))

    def write(self, offset: int, data: Bytes, zeros: int = 0) -> None:
        """Writes the data, and then that many zeros. A gap reads as zeros."""
        view, end = memoryview(data), offset + len(data) + zeros
        self._digest = []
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
        self._size, self._digest = size, []

    def save(self, descriptor: int) -> None:
        """Writes only the pieces that the file does not hold yet."""
        os.ftruncate(descriptor, self._size)
        end = 0
        for piece in self.pieces():
            end += len(piece)
            if os.pread(descriptor, len(piece), end - len(piece)) != piece:
                while piece:
                    piece = piece[os.pwrite(descriptor, piece, end - len(piece)) :]
