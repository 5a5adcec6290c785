"""A scenario for each of the user's --sql, --pgbench, --run, --regress and --tap."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from walproof.errors import BadInput
from walproof.pg.request import Request
from walproof.pg.scenario import Scenario
from walproof.pg.user_files import must_exist
from walproof.pg.workload import Workload
from walproof.pg.workloads import regress

_SETTINGS = {
    "shared_buffers": "1MB",
    "max_wal_size": "32MB",
    "min_wal_size": "2MB",
    "max_prepared_transactions": "10",
    "checkpoint_warning": "0",
}
# Twenty sessions must find buffers to pin, and a scan of a larger table must start at its start.
_FOR_A_SUITE = {"shared_buffers": "16MB", "synchronize_seqscans": "off", "max_wal_size": "64MB"}
_PGBENCH = ("--no-vacuum", "--client=4", "--transactions=100")
_IMAGES = 24


def scenarios(request: Request) -> list[Scenario]:
    found = [
        *(_of_sql(must_exist(file, "--sql")) for file in request.sql),
        *(_of_pgbench(must_exist(file, "--pgbench"), request.seed) for file in request.pgbench),
        *map(_of_command, request.run),
        *(_of_suite(regress.read(folder)) for folder in request.regress),
        *(_of_test(must_exist(file, "--tap")) for file in request.tap),
    ]
    # A name is part of a folder's, and must tell the results apart.
    names = [re.sub(r"[^\w.-]+", "-", scenario.name)[:60] for scenario in found]
    return [
        replace(
            each, name=f"{name}-{names[: at + 1].count(name)}" if names.count(name) > 1 else name
        )
        for at, (name, each) in enumerate(zip(names, found, strict=True))
    ]


def _scenario(kind: str, name: str, given: str | Path, run: Callable[[Workload], None]) -> Scenario:
    def drive(work: Workload) -> None:
        run(work)
        work.checkpoint()

    return Scenario(
        f"{kind}-{name}",
        _SETTINGS,
        templates=True,
        tables=False,
        standby=True,
        sweep=True,
        drive=drive,
        images=_IMAGES,
        expects=("eviction", "checkpoint"),
        options=(f"--{kind}", str(given)),
    )


def _of_sql(file: Path) -> Scenario:
    return _scenario("sql", file.stem, file, lambda work: work.script(file))


def _of_pgbench(file: Path, seed: int) -> Scenario:
    return _scenario(
        "pgbench",
        file.stem,
        file,
        lambda work: work.pgbench(file, *_PGBENCH, f"--random-seed={seed}"),
    )


def _of_command(command: str) -> Scenario:
    if not command.strip():
        raise BadInput("--run takes a command")
    name = Path(command.split()[0]).name
    return _scenario("run", name, command, lambda work: work.program(["sh", "-c", command]))


def _of_suite(suite: regress.Suite) -> Scenario:
    scenario = _scenario(
        "regress", suite.folder.name, suite.folder, lambda work: work.regress(suite)
    )
    scheduled = _FOR_A_SUITE if suite.arguments[0].startswith("--schedule") else {}
    return replace(
        scenario,
        settings={**_SETTINGS, "synchronize_seqscans": "off", **scheduled, **suite.settings},
    )


def _of_test(file: Path) -> Scenario:
    return Scenario(f"tap-{file.stem}", tap=file, images=_IMAGES, options=("--tap", str(file)))
