"""`walproof replay`: checks a saved image again, or else runs the saved scenario again."""

import contextlib
import shlex
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from walproof.cluster import installation, sandbox
from walproof.cluster.sandbox import Sandbox
from walproof.crash.image import Image
from walproof.errors import BadInput
from walproof.pg import job
from walproof.pg.checkers.io_rules import TRACE_FILE
from walproof.pg.harness import Harness
from walproof.pg.io.layout import CONTROL_FILE
from walproof.pg.outcome import known, saved
from walproof.pg.request import Request
from walproof.pg.search import trial
from walproof.results import Output, Result

# pg_control_version and catalog_version_no.
_VERSIONS = slice(8, 16)
_OPTIONS = ("sql", "pgbench", "run", "regress", "tap", "setup", "verify", "decoder")


def run(folder: Path, bin_dir: Path | None, out: Path) -> Output:
    started = time.monotonic()
    if not (folder / saved.CASE_FILE).exists() and (folder / saved.RUN_FILE).exists():
        return job.run(out, _request(folder, bin_dir))
    if (folder / TRACE_FILE).is_file() and not (folder / saved.IMAGE_FILE).exists():
        check = shlex.join(["walproof", "trace", "check", str(folder / TRACE_FILE)])
        raise BadInput(f"{folder} holds a broken rule and no crash image; run `{check}`")
    record, image, reference = saved.load_case(folder)
    build = installation.locate(bin_dir or Path(record.bin))

    def recover(box: Sandbox) -> Result:
        with contextlib.ExitStack() as stack:
            harness = Harness(stack, box, installation.identify(box, build))
            _refuse_other_version(harness, image)
            findings = trial.judge(harness, record.case, image, reference).findings
        version = harness.installed.version
        excuses = [known.match(replace(each, facts=record.facts), version) for each in findings]
        new = [each for each, excuse in zip(findings, excuses, strict=True) if not excuse]
        first, excuse = (
            next(iter(new or findings), None),
            None if new else next(iter(excuses), None),
        )
        other_build = ["--bin", str(build)] if bin_dir else []
        return Result(
            name=record.scenario,
            outcome="violated" if first else "holds",
            seconds=round(time.monotonic() - started, 2),
            expected=excuse and "violated",
            known=excuse and excuse.summary,
            property=first.property if first else None,
            crash_images=1,
            cause=first.cause if first else None,
            repeat=shlex.join(["walproof", "replay", str(folder), *other_build]),
        )

    return Output([sandbox.within(recover)])


def _refuse_other_version(harness: Harness, image: Image) -> None:
    """No server opens the data directory of another major version or catalog version."""
    own, build = harness.empty_cluster.files, harness.installed
    major = bytes(image.files.get("PG_VERSION", b"")).decode(errors="replace").strip()
    if major.isdigit() and int(major) != build.major:
        raise BadInput(
            f"the image is of PostgreSQL {major}, but {build.source} holds {build.version}"
        )
    versions = bytes(image.files.get(CONTROL_FILE, b""))[_VERSIONS]
    if any(versions) and versions != bytes(own[CONTROL_FILE])[_VERSIONS]:
        raise BadInput(f"the image has another catalog or control file version than {build.source}")


def _request(folder: Path, bin_dir: Path | None) -> Request:
    record = saved.load_run(folder)
    both, standby = (
        [f"{name}={value}" for name, value in given.items()]
        for given in (record.settings, record.standby_settings)
    )
    options: dict[str, list[Any]] = {name: [] for name in ("scenario", "budget", *_OPTIONS)}
    for flag, value in zip(record.options[::2], record.options[1::2], strict=False):
        if (name := flag.removeprefix("--")) not in options:
            raise BadInput(f"{folder / saved.RUN_FILE}: there is no option {flag}")
        options[name].append(value if name in ("run", "scenario", "budget") else Path(value))
    own = any(options[name] for name in _OPTIONS[:5])
    scenarios = options.pop("scenario") or ([] if own else [record.scenario])
    # Only the sweep of the user's own workload has that option.
    sweep = bool(options.pop("budget"))
    given: dict[str, Any] = options | {"only_sweeps": sweep, "tried": record.tried}
    return Request(bin_dir or Path(record.bin), both, standby, scenarios, record.seed, **given)
