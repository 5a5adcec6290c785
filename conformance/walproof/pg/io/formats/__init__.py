"""Each module here decodes the private files in which one patch keeps copies of pages."""

import importlib
import pkgutil
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, cast

from walproof.pg import user_files
from walproof.pg.io.layout import Page


class Copy(NamedTuple):
    page: Page
    content: bytes
    # Whether the slot passes the format's own checks. The page's checksum is checked elsewhere.
    intact: bool


class Format(Protocol):
    # Matches the files' paths within the data folder.
    PATH: re.Pattern[str]

    def slots(self, block_size: int) -> tuple[int, int]:
        """Where a file's first slot starts, and the size of each."""

    def read(self, slot: bytes) -> Copy | None:
        """What a slot holds; None if it is empty."""


def known(own: Sequence[Path] = ()) -> list[Format]:
    """The user's own files come first."""
    modules = [user_files.load(file, "--decoder", "PATH", "slots", "read") for file in own]
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    modules += [importlib.import_module(f"{__name__}.{name}") for name in names]
    return cast(list[Format], modules)
