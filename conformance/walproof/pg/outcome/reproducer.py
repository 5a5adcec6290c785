"""reproduce.sh: shows a finding's damage without walproof."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from walproof.cluster.node import STUCK
from walproof.cluster.settings import Settings, as_arguments
from walproof.errors import NoVerdict
from walproof.pg.finding import AFTER_A_RESTART, Crash, Finding, Probe
from walproof.pg.harness import Harness

SCRIPT = "reproduce.sh"

_TEMPLATE = Path(__file__).with_name(SCRIPT)
_DAMAGE = 1
_SECONDS_OF_A_HANG = "20"
_EVERY_TABLE = Probe(
    sql="""SELECT format('SELECT count(t::text) FROM ONLY %s t', oid::regclass) FROM pg_class
WHERE relkind IN ('r', 'm') AND relpersistence <> 't' AND relispopulated \\gexec"""
)
_FROM_INITDB = (
    "It runs workload.sql on a new cluster, replays the WAL on a copy from before, and compares "
    "what show.sql gives on the two."
)
_FROM_THE_IMAGE = (
    "It starts the server on image.tar.gz, the data directory that was checked, and runs "
    "show.sql. Only a fix to recovery can undo damage that is already in there."
)


def write(folder: Path, harness: Harness, finding: Finding) -> str | None:
    """Into a folder that has the images. Says how it goes about it, or None if it cannot."""
    if crash := finding.crash:
        probe = finding.probe or _EVERY_TABLE
        ending = "" if probe.sql.rstrip().endswith(("\\gexec", ";")) else "\n;"
        (folder / "show.sql").write_text(f"{probe.sql}{ending}\n", "utf-8")
        for how, variables in _ways(finding, crash, probe):
            _write_script(folder, variables)
            if how == _FROM_INITDB:
                (folder / "setup.sql").write_text(finding.setup or "", "utf-8")
            # A known fault is met too often for that.
            if finding.known or _shows_damage(folder, harness):
                return how
            (folder / "setup.sql").unlink(missing_ok=True)
    _write_script(folder, {"starts_from": ""})
    return None


_Variables = dict[str, str | list[str]]


def _ways(finding: Finding, crash: Crash, probe: Probe) -> Iterator[tuple[str, _Variables]]:
    def variables(start: str, compared: bool, settings: Settings) -> _Variables:
        return {
            "starts_from": start,
            "settings": as_arguments(settings),
            "restarts": "yes" * (crash.when == AFTER_A_RESTART),
            "hangs": _SECONDS_OF_A_HANG * (STUCK in finding.cause),
            "filenode": probe.filenode,
            "database": probe.database,
            "expected": [*probe.expected],
            "compared": "yes" * compared,
            "settings_of_replay": as_arguments(crash.settings_of_replay),
        }

    is_of_redo = not crash.image.losses and crash.settings_of_replay and not crash.case.target
    if is_of_redo and finding.setup is not None and not finding.known:
        yield _FROM_INITDB, variables("initdb", True, {**crash.case.settings, "fsync": "off"})
    yield _FROM_THE_IMAGE, variables("image", probe.compared, crash.settings)


def _write_script(folder: Path, variables: _Variables) -> None:
    lines = (
        f"{name}={shlex.quote(value) if isinstance(value, str) else f'({shlex.join(value)})'}"
        for name, value in variables.items()
    )
    script = folder / SCRIPT
    script.write_text(
        _TEMPLATE.read_text("utf-8").replace("# @FINDING@", "\n".join(lines)), "utf-8"
    )


def _shows_damage(folder: Path, harness: Harness) -> bool:
    command: list[str | Path] = ["bash", folder / SCRIPT, harness.installed.bin]
    try:
        status, _ = harness.box.run(command, harness.installed.environment, None, as_caller=True)
    except NoVerdict:
        # The finding is saved after Ctrl-C too.
        return False
    return status == _DAMAGE
