"""Makes a real folder hold an image, by undoing only what differs from the last one."""

import contextlib
import hashlib
import os
import shutil
import stat
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from walproof.crash.content import Content
from walproof.crash.image import Image

# Each file whose content is known gets this time, so any other shows that it was written since.
_UNTOUCHED = 0
# By descriptors and with these flags, the folder's owner cannot redirect what root does in it.
_IN_PLACE = os.O_NOFOLLOW | os.O_NONBLOCK


class Mirror:
    """`owner` is a user id and a group id. The folder may be moved between two calls."""

    def __init__(self, owner: tuple[int, int] | None = None) -> None:
        self._owner = owner
        # By path: the content's digest, and the inode, as a rename keeps a file's time.
        self._known: dict[str, tuple[bytes, int]] = {}

    def update(self, folder: Path, image: Image) -> None:
        """No program may be using the folder."""
        names: defaultdict[str, set[str]] = defaultdict(set)
        for path in (*image.folders, *image.files):
            prefix, slash, name = path.rpartition("/")
            names[prefix + slash].add(name)
        self._update(None, str(folder), "", names, image)

    def digests(self, folder: Path, ignores: Callable[[str], object]) -> dict[str, bytes]:
        """By path, of what each file holds now. A folder's path ends in a slash, and has none."""
        found: dict[str, bytes] = {}
        self._digests(None, str(folder), "", ignores, found)
        return found

    def _digest(self, path: str, status: os.stat_result) -> bytes | None:
        digest, inode = self._known.get(path, (None, 0))
        return digest if status.st_mtime_ns == _UNTOUCHED and status.st_ino == inode else None

    def _digests(
        self,
        parent: int | None,
        name: str,
        prefix: str,
        ignores: Callable[[str], object],
        found: dict[str, bytes],
    ) -> None:
        with _opened(name, os.O_RDONLY | os.O_DIRECTORY, parent) as folder:
            for entry in list(os.scandir(folder)):
                if ignores(path := prefix + entry.name):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    found[f"{path}/"] = b""
                    self._digests(folder, entry.name, f"{path}/", ignores, found)
                    continue
                try:
                    known = self._digest(path, entry.stat(follow_symlinks=False))
                    found[path] = known or self._read(folder, entry.name, path)
                except FileNotFoundError:
                    continue

    def _read(self, folder: int, name: str, path: str) -> bytes:
        with _opened(name, os.O_RDONLY, folder) as file:
            # First, so that a write during the read shows too.
            os.utime(file, ns=(_UNTOUCHED, _UNTOUCHED))
            digest = hashlib.sha256()
            while piece := os.read(file, 1 << 16):
                digest.update(piece)
            self._known[path] = digest.digest(), os.fstat(file).st_ino
        return digest.digest()

    def _update(
        self, parent: int | None, name: str, prefix: str, names: dict[str, set[str]], image: Image
    ) -> None:
        if not os.access(name, os.F_OK, dir_fd=parent):
            os.mkdir(name, 0o700, dir_fd=parent)
        with _opened(name, os.O_RDONLY | os.O_DIRECTORY, parent) as folder:
            self._give(folder)
            stale = set(names[prefix])
            for entry in list(os.scandir(folder)):
                content = image.files.get(path := prefix + entry.name)
                if entry.is_dir(follow_symlinks=False):
                    if content is not None or entry.name not in stale:
                        shutil.rmtree(entry.name, dir_fd=folder)
                    continue
                status = entry.stat(follow_symlinks=False)
                if content is None or not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
                    os.unlink(entry.name, dir_fd=folder)
                elif self._digest(path, status) == content.digest():
                    stale.remove(entry.name)
            for each in stale:
                if (content := image.files.get(prefix + each)) is not None:
                    self._write(folder, each, prefix + each, content)
                else:
                    self._update(folder, each, f"{prefix}{each}/", names, image)

    def _write(self, folder: int, name: str, path: str, content: Content) -> None:
        """In place, as it costs the kernel more to free and to allot pages than to compare them."""
        with _opened(name, os.O_RDWR | os.O_CREAT, folder) as file:
            content.save(file)
            self._give(file)
            os.utime(file, ns=(_UNTOUCHED, _UNTOUCHED))
            self._known[path] = content.digest(), os.fstat(file).st_ino

    def _give(self, descriptor: int) -> None:
        if self._owner:
            os.fchown(descriptor, *self._owner)


@contextlib.contextmanager
def _opened(name: str, flags: int, folder: int | None) -> Iterator[int]:
    descriptor = os.open(name, flags | _IN_PLACE, 0o600, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
