"""Builds the LD_PRELOAD recorder, and says how to run a program under it."""

from pathlib import Path

from walproof import paths
from walproof.tools import cc

_SOURCES = paths.CONFORMANCE / "recorder"


def build() -> Path:
    flags = (_SOURCES / "compile_flags.txt").read_text("utf-8").split()
    # Where one wrapper calls another, it must reach this library's and not the next one's.
    link = ["-shared", "-Wl,-Bsymbolic", "-ldl"]
    return cc.build("recorder.so", sorted(_SOURCES.glob("*.c")), flags=flags, link=link)


def environment(library: Path, folder: Path, journal: Path) -> dict[str, str]:
    return {
        "LD_PRELOAD": str(library),
        "WALPROOF_FOLDER": str(folder.resolve()),
        "WALPROOF_JOURNAL": str(journal.resolve()),
    }
