"""What a folder holds after a power loss."""

import io
import os
import tarfile
from dataclasses import dataclass
from pathlib import Path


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
    files: dict[str, bytes]
    losses: list[Loss]

    def write(self, folder: Path, owner: tuple[int, int] | None = None) -> None:
        """Creates the folder. `owner` is a user id and a group id."""
        folders = [folder, *(folder / path for path in self.folders)]
        for made in folders:
            made.mkdir(0o700)
        for path, content in self.files.items():
            # A bare descriptor, as this runs for each file of each crash image.
            file = os.open(f"{folder}/{path}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            try:
                rest = memoryview(content)
                while rest:
                    rest = rest[os.write(file, rest) :]
                if owner:
                    os.fchown(file, *owner)
            finally:
                os.close(file)
        if owner:
            # Folders are given away last, so that their owner cannot redirect the writes above.
            for made in reversed(folders):
                os.chown(made, *owner)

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
                tar.addfile(member, io.BytesIO(content))

    def differences(self, other: "Image") -> list[str]:
        """The paths at which the two differ."""
        paths = self.files.keys() | other.files.keys()
        files = {path for path in paths if self.files.get(path) != other.files.get(path)}
        return sorted(files | (set(self.folders) ^ set(other.folders)))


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
                image.files[path] = file.read()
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
            image.files[name] = path.read_bytes()
    return image
