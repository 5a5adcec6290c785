"""What a folder holds after a power loss."""

import io
import os
import tarfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from walproof.crash.content import Content


@dataclass(frozen=True, slots=True)
class Loss:
    """An unsynced step that did not survive whole. Only a write has more than one sector."""

    step: int
    survived: tuple[bool, ...]


@dataclass(frozen=True)
class Image:
    # Power failed after this many steps.
    point: int
    # Parents come before their children.
    folders: list[str]
    files: dict[str, Content]
    losses: list[Loss]

    @property
    def size(self) -> int:
        return sum(map(len, self.files.values()))

    @property
    def size_of_data(self) -> int:
        return sum(each.size_of_data() for each in self.files.values())

    def fingerprint(self, ignores: Callable[[str], object]) -> frozenset[tuple[str, bytes]]:
        """The same for images that differ only at paths that it ignores."""
        folders = ((path, b"") for path in self.folders if not ignores(path))
        files = ((path, each.digest()) for path, each in self.files.items() if not ignores(path))
        return frozenset((*folders, *files))

    def with_files(self, changes: Mapping[str, bytes | None]) -> "Image":
        """None removes a file."""
        kept = {path: content for path, content in self.files.items() if path not in changes}
        added = {path: Content(data) for path, data in changes.items() if data is not None}
        return replace(self, files=kept | added)

    def pack(self, archive: Path, top: str) -> None:
        """Writes a .tar.gz that unpacks into the folder `top`."""
        with tarfile.open(archive, "w:gz", compresslevel=1) as tar:
            for path in [top, *(f"{top}/{folder}" for folder in self.folders)]:
                member = tarfile.TarInfo(path)
                member.type, member.mode = tarfile.DIRTYPE, 0o700
                tar.addfile(member)
            for path, content in self.files.items():
                member = tarfile.TarInfo(f"{top}/{path}")
                member.size, member.mode = len(content), 0o600
                tar.addfile(member, io.BytesIO(bytes(content)))

    def differences(self, folder: Path) -> list[str]:
        """The paths at which a real folder differs from it."""
        real = {str(path.relative_to(folder)): path for path in folder.rglob("*")}
        unlike = real.keys() ^ {*self.files, *self.folders}
        for name in self.files.keys() & real.keys():
            if real[name].is_dir() or not _holds(real[name], self.files[name]):
                unlike.add(name)
        return sorted(unlike)


def _holds(path: Path, content: Content) -> bool:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        return size == len(content) and next(content.unlike(file.fileno()), None) is None


def unpack(archive: Path, top: str, point: int) -> Image:
    """What `pack` wrote. Raises ValueError for a member that it would not have written."""
    image = Image(point, [], {}, [])
    with tarfile.open(archive, "r:gz") as tar:
        for member in tar:
            first, *rest = member.name.split("/")
            path = "/".join(rest)
            if (
                first != top
                or {"", ".", ".."} & set(rest)
                or not (member.isdir() or member.isreg())
            ):
                raise ValueError(f"{member.name!r} is no file or folder in {top}")
            if file := tar.extractfile(member):
                image.files[path] = Content(file.read())
            elif path:
                image.folders.append(path)
    return image


def read(folder: Path) -> Image:
    """A real folder, as it is now."""
    image = Image(0, [], {}, [])
    for path in sorted(folder.rglob("*")):
        name = str(path.relative_to(folder))
        if path.is_dir():
            image.folders.append(name)
        else:
            image.files[name] = Content.of_file(path)
    return image
