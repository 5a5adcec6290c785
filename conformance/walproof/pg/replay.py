"""`walproof replay`: the server recovers a saved crash image again."""

import shlex
import time
from pathlib import Path

from walproof.errors import BadInput
from walproof.pg import installation, recovery, sandbox, saved
from walproof.pg.io.review import TRACE_FILE
from walproof.pg.recovery import Failure
from walproof.pg.sandbox import Sandbox
from walproof.results import Result


def run(folder: Path, bin_dir: Path | None) -> list[Result]:
    started = time.monotonic()
    if (folder / TRACE_FILE).is_file() and not (folder / "image.tar.gz").exists():
        check = shlex.join(["walproof", "trace", "check", str(folder / TRACE_FILE)])
        raise BadInput(f"{folder} holds a broken rule and no crash image; run `{check}`")
    record, image = saved.load(folder)
    build = installation.locate(bin_dir or Path(record.bin))

    def recover(box: Sandbox) -> Failure | None:
        return recovery.judge(box, installation.identify(box, build), record.case, image)

    failure = sandbox.within(recover)
    other_build = ["--bin", str(build)] if bin_dir else []
    return [
        Result(
            name=record.scenario,
            outcome="violated" if failure else "holds",
            seconds=round(time.monotonic() - started, 2),
            property=failure.violation.property if failure else None,
            crash_images=1,
            cause=failure.violation.cause if failure else None,
            repeat=shlex.join(["walproof", "replay", str(folder), *other_build]),
        )
    ]
