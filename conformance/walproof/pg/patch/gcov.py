"""Reads the line counts that the processes of an --enable-coverage build write when they exit."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path, PurePath

import msgspec

from walproof import progress

_SECONDS = 120


class _Line(msgspec.Struct):
    line_number: int
    count: int


class _File(msgspec.Struct):
    file: str
    lines: list[_Line]


class _Report(msgspec.Struct):
    files: list[_File]
    current_working_directory: str = ""


def environment(folder: Path) -> dict[str, str]:
    """Sends the counts to the folder, and not to the user's tree."""
    return {"GCOV_PREFIX": str(folder), "GCOV_PREFIX_STRIP": "0"}


def lines(file: str, folder: Path) -> dict[int, bool]:
    """Whether each line with code ran, in the objects that are named after the file."""
    stem = PurePath(file).stem
    ran: dict[int, bool] = {}
    # As make names an object, also in src/common, and as meson does.
    for pattern in (f"*{stem}.gcda", f"{stem}_srv.gcda", f"*{stem}.c.gcda"):
        for counts in folder.rglob(pattern):
            report = _report(counts, Path("/", counts.relative_to(folder)).with_suffix(".gcno"))
            for source in report.files:
                path = os.path.normpath(Path(report.current_working_directory, source.file))
                for line in source.lines if path == file or path.endswith(f"/{file}") else ():
                    ran[line.line_number] = ran.get(line.line_number, False) or line.count > 0
    return ran


def _report(counts: Path, notes: Path) -> _Report:
    command = [*shlex.split(os.environ.get("GCOV") or "gcov"), "--json-format", "--stdout"]
    with tempfile.TemporaryDirectory() as both:
        for file in (counts, notes):
            Path(both, file.name).symlink_to(file)
        try:
            done = subprocess.run(
                [*command, counts.name], cwd=both, capture_output=True, timeout=_SECONDS, check=True
            )
            return msgspec.json.decode(done.stdout, type=_Report)
        except (OSError, subprocess.SubprocessError, msgspec.DecodeError) as error:
            progress.say(f"no line counts from {notes}; GCOV must name the build's gcov: {error}")
            return _Report([])
