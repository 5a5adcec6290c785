"""`walproof replay`: recovers a saved crash image again, or runs a streaming scenario again."""

import shlex
import time
from pathlib import Path

from walproof.errors import BadInput
from walproof.pg import installation, job, recovery, sandbox, saved
from walproof.pg.io.review import TRACE_FILE
from walproof.pg.recovery import Failure
from walproof.pg.sandbox import Sandbox
from walproof.pg.streaming import saved_run
from walproof.results import Result


def run(folder: Path, bin_dir: Path | None, out: Path) -> list[Result]:
    started = time.monotonic()
    has_image = (folder / "image.tar.gz").exists()
    if (folder / saved_run.RUN_FILE).exists() and not has_image:
        return _run_again(saved_run.load(folder), bin_dir, out)
    if (folder / TRACE_FILE).is_file() and not has_image:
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


def _run_again(saved: saved_run.Run, bin_dir: Path | None, out: Path) -> list[Result]:
    both, standby = (
        [f"{name}={value}" for name, value in given.items()]
        for given in (saved.settings, saved.standby_settings)
    )
    return job.run(out, bin_dir or Path(saved.bin), both, [saved.scenario], saved.seed, standby)
