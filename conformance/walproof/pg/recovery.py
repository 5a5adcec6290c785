"""Lets the real server recover a crash image, and judges what it then serves."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import msgspec
import psycopg

from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.pg import checksums, space, tables
from walproof.pg.installation import Installation
from walproof.pg.ledger import Ledger, Violation
from walproof.pg.recording import Recording
from walproof.pg.sandbox import Sandbox
from walproof.pg.server import LOCK_FILE, Connection, Server, StartFailed
from walproof.pg.settings import Settings

# How the server reports a page that fails its checksum or header check, with block and path.
INVALID_PAGE = re.compile(
    r'invalid pages? (?:in block|among blocks) ([0-9]+)[.0-9]* of relation "?([\w/.]+)'
)

# SQLSTATE classes that say nothing about the data: insufficient resources, cancelled statement.
_NO_EVIDENCE = ("53", "57014")


@dataclass(frozen=True)
class Case:
    """All that it takes to judge a crash image, beside the image."""

    settings: Settings
    # Settings to try first. A server may refuse to recover under them.
    other_settings: Settings | None
    checksums: bool
    block_size: Annotated[int, msgspec.Meta(ge=1)]
    ledger: Ledger
    # The files that lost a write.
    harmed: tuple[str, ...]


@dataclass(frozen=True)
class Failure:
    image: Image
    violation: Violation
    # Whether the server came up before the violation showed.
    recovered: bool
    log: str
    found_when: str = "and finds the damage"


def case_of(recording: Recording, image: Image) -> Case:
    harmed = sorted({recording.history.steps[loss.step].path for loss in image.losses})
    scenario = recording.scenario
    return Case(
        recording.settings,
        scenario.recovery_settings,
        scenario.checksums,
        recording.glossary.block_size,
        recording.ledger,
        tuple(harmed),
    )


def recover(
    sandbox: Sandbox, installation: Installation, recording: Recording, image: Image
) -> Failure | None:
    return judge(sandbox, installation, case_of(recording, image), image)


def judge(sandbox: Sandbox, installation: Installation, case: Case, image: Image) -> Failure | None:
    with sandbox.folder(fast=True) as folder:
        server = Server(sandbox, installation, folder)
        image.write(server.data, sandbox.owner)
        return judge_folder(server, case, image)


def judge_folder(server: Server, case: Case, image: Image) -> Failure | None:
    """The server's data folder holds the image."""
    # No reboot has happened here, so the process that it names could well exist.
    (server.data / LOCK_FILE).unlink(missing_ok=True)
    trial = _Trial(server, case, image.point)
    violation: Violation | None
    try:
        violation = trial.run()
    except StartFailed as error:
        violation = _error_as_violation(str(error))
    except tables.Damaged as damage:
        violation = Violation("RecoveredIsPrefix", str(damage))
    except psycopg.Error as error:
        if (error.sqlstate or "").startswith(_NO_EVIDENCE):
            raise NoVerdict(f"the recovered server could not be checked: {error}") from error
        violation = _error_as_violation(server.complaint() or str(error))
    if not violation:
        return None
    if server.lacked_resources():
        raise NoVerdict(f"the machine ran short during a recovery:\n{server.complaint()}")
    # A full disk can stop a server, but it cannot tear a page or change a row.
    if violation.property == "RecoverySucceeds":
        failed = f"a recovery failed:\n{violation.cause}"
        space.blame_if_short(server.data.parents[1], failed)
        if not trial.starts and not server.log().endswith("\n"):
            raise NoVerdict(f"the server's log is cut short, as by a full disk, and {failed}")
    when = "after a clean restart" if trial.starts > 1 else "and finds the damage"
    return Failure(image, violation, trial.starts > 0, server.log(), when)


class _Trial:
    """Recovery, then a clean restart, which loses any repair that was only in memory."""

    def __init__(self, server: Server, case: Case, point: int) -> None:
        self.starts = 0
        self._server, self._case, self._point = server, case, point
        self._relations: set[str] = set()

    def run(self) -> Violation | None:
        if self._case.other_settings is not None:
            try:
                return self._run(self._case.other_settings)
            except StartFailed as error:
                # A refusal is fine, if the server then recovers under its own settings.
                if self.starts or _error_as_violation(str(error)).property != "RecoverySucceeds":
                    raise
        return self._run(self._case.settings)

    def _run(self, settings: Settings) -> Violation | None:
        for _ in range(2):
            # No power loss follows, so syncing would only take time.
            with self._server.running({"fsync": "off", **settings}):
                self.starts += 1
                with self._server.connect() as connection:
                    if violation := self._inspect(connection):
                        return violation
                self._server.shut_down()
        if not self._case.checksums:
            return None
        bad = checksums.first_bad(self._server, self._relations, self._case.block_size)
        return Violation("NoTornPageServed", bad) if bad else None

    def _inspect(self, connection: Connection) -> Violation | None:
        # Scans that a setting has penalised look costly enough to compile.
        connection.execute("SET statement_timeout = 0; SET jit = off")
        if violation := self._case.ledger.judge(self._point, tables.read(connection)):
            return violation
        tables.check_indexes(connection)
        _read_tables(connection, self._case.harmed)
        self._relations = checksums.protected_files(connection)
        return None


def _error_as_violation(message: str) -> Violation:
    torn = INVALID_PAGE.search(message)
    return Violation("NoTornPageServed" if torn else "RecoverySucceeds", message)


def _read_tables(connection: Connection, paths: Sequence[str]) -> None:
    """Reads the tables in those files, catalogs too. The server checks each page."""
    connection.execute("SET enable_seqscan = on; SET enable_indexscan = off")
    harmed = connection.execute(
        "SELECT oid::regclass::text FROM pg_class "
        "WHERE relkind IN ('r', 't', 'm') AND pg_relation_filepath(oid) = ANY (%s)",
        [list(paths)],
    )
    for (table,) in harmed.fetchall():
        connection.execute(f"SELECT count(ctid) FROM {table}")
