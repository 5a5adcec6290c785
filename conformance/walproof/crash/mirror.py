"""Makes a real folder hold an image, by undoing only what differs from the last one."""

import contextlib
import os
import shutil
import stat
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from walproof.crash.content import Content, digest_of, pieces_of
from walproof.crash.image import Image

# Each file whose content is known gets this time, so any other shows that it was written since.
_UNTOUCHED = 0
# By descriptors and with these flags, the folder's owner cannot redirect what root does in it.
_IN_PLACE = os.O_NOFOLLOW | os.O_NONBLOCK


class Mirror:
    """`owner` is a user id and a group id. The folder may be moved between two calls."""

    def __init__(self, owner: tuple[int, int] | None = None) -> None:
        self._owner = owner
        # The content's digest by inode, not by path, as a rename keeps a file's time.
        self._known: dict[int, bytes] = {}
        self._before: dict[int, bytes] = {}

    def update(self, folder: Path, image: Image) -> None:
        """No program may be using the folder."""
        names: defaultdict[str, set[str]] = defaultdict(set)
        for path in (*image.folders, *image.files):
            prefix, slash, name = path.rpartition("/")
            names[prefix + slash].add(name)
        self._before, self._known = self._known, {}
        self._update(None, str(folder), "", names, image)

    def digests(self, folder: Path, ignores: Callable[[str], object]) -> dict[str, bytes]:
        """By path, of what each file holds now. A folder's path ends in a slash, and has none."""
        found: dict[str, bytes] = {}
        self._digests(None, str(folder), "", ignores, found)
        return found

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
                    known = _digest(self._known, entry.stat(follow_symlinks=False))
                    found[path] = known or self._read(folder, entry.name)
                except FileNotFoundError:
                    continue

    def _read(self, folder: int, name: str) -> bytes:
        with _opened(name, os.O_RDONLY, folder) as file:
            # First, so that a write during the read shows too.
            os.utime(file, ns=(_UNTOUCHED, _UNTOUCHED))
            status = os.fstat(file)
            self._known[status.st_ino] = digest_of(status.st_size, pieces_of(file))
        return self._known[status.st_ino]

    def _update(
        self, parent: int | None, name: str, prefix: str, names: dict[str, set[str]], image: Image
    ) -> None:
        if not os.access(name, os.F_OK, dir_fd=parent):
            os.mkdir(name, 0o700, dir_fd=parent)
        with _opened(name, os.O_RDONLY | os.O_DIRECTORY, parent) as folder:
            self._give(folder)
            stale = set(names[prefix])
            for entry in list(os.scandir(folder)):
                content = image.files.get(prefix + entry.name)
                if entry.is_dir(follow_symlinks=False):
                    if content is not None or entry.name not in stale:
                        shutil.rmtree(entry.name, dir_fd=folder)
                    continue
                status = entry.stat(follow_symlinks=False)
                if content is None or not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
                    os.unlink(entry.name, dir_fd=folder)
                elif _digest(self._before, status) == content.digest():
                    self._known[status.st_ino] = content.digest()
                    stale.remove(entry.name)
            for each in stale:
                if (content := image.files.get(prefix + each)) is not None:
                    self._write(folder, each, content)
                else:
                    self._update(folder, each, f"{prefix}{each}/", names, image)

    def _write(self, folder: int, name: str, content: Content) -> None:
        """In place, as it costs the kernel more to free and to allot pages than to compare them."""
        with _opened(name, os.O_RDWR | os.O_CREAT, folder) as file:
            content.save(file)
            self._give(file)
            os.utime(file, ns=(_UNTOUCHED, _UNTOUCHED))
            self._known[os.fstat(file).st_ino] = content.digest()

    def _give(self, descriptor: int) -> None:
        if self._owner:
            os.fchown(descriptor, *self._owner)


def _digest(known: dict[int, bytes], status: os.stat_result) -> bytes | None:
    return known.get(status.st_ino) if status.st_mtime_ns == _UNTOUCHED else None


@contextlib.contextmanager
def _opened(name: str, flags: int, folder: int | None) -> Iterator[int]:
    descriptor = os.open(name, flags | _IN_PLACE, 0o600, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
