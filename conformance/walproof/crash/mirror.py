"""Makes a real folder hold an image, by rewriting only what differs from the last one."""

import os
import shutil
from collections import defaultdict
from pathlib import Path

from walproof.crash.image import Image

# Each file gets this time, so any other shows that a program has written it since.
_UNTOUCHED = 0


class Mirror:
    """`owner` is a user id and a group id."""

    def __init__(self, owner: tuple[int, int] | None = None) -> None:
        self._owner = owner
        # By path: the version that was written, and the inode, as a rename keeps a file's time.
        self._written: dict[str, tuple[object, int]] = {}

    def update(self, folder: Path, image: Image) -> None:
        """The folder may have been moved since the last time. No program may be using it."""
        names: defaultdict[str, set[str]] = defaultdict(set)
        for path in (*image.folders, *image.files):
            prefix, slash, name = path.rpartition("/")
            names[prefix + slash].add(name)
        self._update(None, str(folder), "", names, image)

    def version(self, folder: Path, path: str) -> object | None:
        """That of the content which the file was given, if nothing has written it since."""
        return self._version(path, os.lstat(f"{folder}/{path}"))

    def _version(self, path: str, status: os.stat_result) -> object | None:
        version, inode = self._written.get(path, (None, 0))
        return version if (status.st_mtime_ns, status.st_ino) == (_UNTOUCHED, inode) else None

    def _update(
        self, parent: int | None, name: str, prefix: str, names: dict[str, set[str]], image: Image
    ) -> None:
        """By descriptors, so that the owner cannot redirect root's writes with a link."""
        if not os.access(name, os.F_OK, dir_fd=parent):
            os.mkdir(name, 0o700, dir_fd=parent)
        folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        try:
            self._give(folder)
            missing = set(names[prefix])
            for entry in list(os.scandir(folder)):
                content = image.files.get(path := prefix + entry.name)
                if entry.is_dir(follow_symlinks=False):
                    if content is not None or entry.name not in missing:
                        shutil.rmtree(entry.name, dir_fd=folder)
                elif content is not None and content.version is self._version(
                    path, entry.stat(follow_symlinks=False)
                ):
                    missing.remove(entry.name)
                else:
                    os.unlink(entry.name, dir_fd=folder)
            for each in missing:
                if prefix + each in image.files:
                    self._write(folder, each, prefix + each, image)
                else:
                    self._update(folder, each, f"{prefix}{each}/", names, image)
        finally:
            os.close(folder)

    def _write(self, folder: int, name: str, path: str, image: Image) -> None:
        file = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        try:
            image.files[path].save(file)
            self._give(file)
            os.utime(file, ns=(_UNTOUCHED, _UNTOUCHED))
            self._written[path] = image.files[path].version, os.fstat(file).st_ino
        finally:
            os.close(file)

    def _give(self, descriptor: int) -> None:
        if self._owner:
            os.fchown(descriptor, *self._owner)
