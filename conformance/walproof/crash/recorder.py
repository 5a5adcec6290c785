"""Builds the LD_PRELOAD recorder, and says how to run a program under it."""

from pathlib import Path

from walproof import paths
from walproof.tools import cc

_SOURCES = paths.CONFORMANCE / "recorder"


def build() -> Path:
    return cc.preload_library(_SOURCES)


def environment(library: Path, folder: Path, journal: Path) -> dict[str, str]:
    return {
        "LD_PRELOAD": str(library),
        "WALPROOF_FOLDER": str(folder.resolve()),
        "WALPROOF_JOURNAL": str(journal.resolve()),
    }
