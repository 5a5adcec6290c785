"""A file's bytes, in chunks that its versions share with each other and with the journal."""

import errno
import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

Bytes = bytes | memoryview

_CHUNK = 8192
_CHUNKS_IN_A_PIECE = 8
_PIECE = _CHUNK * _CHUNKS_IN_A_PIECE
_READ_AT_ONCE = 16 << 20
_ZEROS = bytes(_PIECE)

# Each with its offset. What they leave out is zeros, so a sparse file costs only what it holds.
Pieces = Iterable[tuple[int, bytes]]


def pieces_of(descriptor: int) -> Pieces:
    at = 0
    while True:
        try:
            at = os.lseek(descriptor, at, os.SEEK_DATA) // _PIECE * _PIECE
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise
        yield at, os.pread(descriptor, _PIECE, at)
        at += _PIECE


def digest_of(size: int, pieces: Pieces) -> bytes:
    """The same whether zeros are stored or not."""
    digest = hashlib.sha256(size.to_bytes(8))
    for at, piece in pieces:
        if not _ZEROS.startswith(piece):
            digest.update(at.to_bytes(8))
            digest.update(piece)
    return digest.digest()


class Content:
    __slots__ = ("_chunks", "_digest", "_size")

    def __init__(self, data: Bytes = b"") -> None:
        view = memoryview(data)
        # A short chunk ends in zeros.
        self._chunks: list[Bytes] = [view[at : at + _CHUNK] for at in range(0, len(view), _CHUNK)]
        self._size = len(view)
        # Holds the digest once it is known. Copies share it, until one of them changes.
        self._digest: list[bytes] = []

    @classmethod
    def of_file(cls, path: Path) -> "Content":
        content = cls()
        with path.open("rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            if size <= _READ_AT_ONCE:
                return cls(file.read())
            content.resize(size)
            for at, piece in pieces_of(file.fileno()):
                content.write(at, piece)
        return content

    def __len__(self) -> int:
        return self._size

    def __bytes__(self) -> bytes:
        return self.read(0, self._size)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Content) and self.digest() == other.digest()

    def size_of_data(self) -> int:
        """Without its holes."""
        return sum(map(len, self._chunks))

    def copy(self) -> "Content":
        twin = Content.__new__(Content)
        twin._chunks, twin._size, twin._digest = self._chunks.copy(), self._size, self._digest
        return twin

    def digest(self) -> bytes:
        if not (known := self._digest):
            known.append(digest_of(self._size, self.pieces()))
        return known[0]

    def read(self, offset: int, length: int) -> bytes:
        length = min(length, self._size - offset)
        chunks = self._chunks[offset // _CHUNK : -(-(offset + length) // _CHUNK)]
        padded = b"".join(c if len(c) == _CHUNK else bytes(c).ljust(_CHUNK, b"\0") for c in chunks)
        return padded[offset % _CHUNK :][: max(0, length)]

    def pieces(self) -> Iterator[tuple[int, bytes]]:
        starts = filter(self._has_data, range(0, self._size, _PIECE))
        return ((at, self.read(at, _PIECE)) for at in starts)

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
        for at in list(self.unlike(descriptor)):
            piece = self.read(at, _PIECE)
            while piece:
                written = os.pwrite(descriptor, piece, at)
                at, piece = at + written, piece[written:]

    def unlike(self, descriptor: int) -> Iterator[int]:
        """Where the pieces begin that a file of the same size does not hold."""
        holes = set(range(0, self._size, _PIECE))
        for at, piece in pieces_of(descriptor):
            holes.discard(at)
            if piece != self.read(at, _PIECE):
                yield at
        for at in holes:
            if self._has_data(at) and not _ZEROS.startswith(self.read(at, _PIECE)):
                yield at

    def _has_data(self, at: int) -> bool:
        return any(self._chunks[at // _CHUNK : at // _CHUNK + _CHUNKS_IN_A_PIECE])
