"""Lets the real server recover a crash image, and judges what it then serves."""

import re
from dataclasses import dataclass

import psycopg

from walproof.crash.image import Image
from walproof.errors import NoVerdict
from walproof.pg import tables
from walproof.pg.installation import Installation
from walproof.pg.ledger import Violation
from walproof.pg.recording import Recording
from walproof.pg.sandbox import Sandbox
from walproof.pg.server import LOCK_FILE, Connection, Server, StartFailed

# How the server reports a page that fails its checksum or header check, with block and path.
INVALID_PAGE = re.compile(
    r'invalid pages? (?:in block|among blocks) ([0-9]+)[.0-9]* of relation "?([\w/.]+)'
)

# SQLSTATE classes that say nothing about the data: insufficient resources, cancelled statement.
_NO_EVIDENCE = ("53", "57014")


@dataclass(frozen=True)
class Failure:
    image: Image
    violation: Violation
    # Whether the server came up before the violation showed.
    recovered: bool
    log: str


def recover(
    sandbox: Sandbox, installation: Installation, recording: Recording, image: Image
) -> Failure | None:
    with sandbox.folder() as folder:
        server = Server(sandbox, installation, folder)
        image.write(server.data, sandbox.owner)
        # No reboot has happened here, so the process that it names could well exist.
        (server.data / LOCK_FILE).unlink(missing_ok=True)
        recovered = False
        violation: Violation | None
        try:
            # No power loss follows, so syncing would only take time.
            with server.running({"fsync": "off", **recording.settings}):
                recovered = True
                with server.connect() as connection:
                    violation = _inspect(connection, recording, image)
        except StartFailed as error:
            violation = _error_as_violation(str(error))
        except psycopg.Error as error:
            if (error.sqlstate or "").startswith(_NO_EVIDENCE):
                raise NoVerdict(f"the recovered server could not be checked: {error}") from error
            violation = _error_as_violation(server.complaint() or str(error))
        if violation and server.lacked_resources():
            raise NoVerdict(f"the machine ran short during a recovery:\n{server.complaint()}")
        return Failure(image, violation, recovered, server.log()) if violation else None


def _error_as_violation(message: str) -> Violation:
    torn = INVALID_PAGE.search(message)
    return Violation("NoTornPageServed" if torn else "RecoverySucceeds", message)


def _inspect(connection: Connection, recording: Recording, image: Image) -> Violation | None:
    # Scans that a setting has penalised look costly enough to compile.
    connection.execute("SET statement_timeout = 0; SET jit = off")
    try:
        if violation := recording.ledger.judge(image.point, tables.read(connection)):
            return violation
        tables.check_indexes(connection)
    except tables.Damaged as damage:
        return Violation("RecoveredIsPrefix", str(damage))
    _read_harmed_tables(connection, recording, image)
    return None


def _read_harmed_tables(connection: Connection, recording: Recording, image: Image) -> None:
    """Reads every table that lost a write, catalogs too. The server checks each page."""
    paths = sorted({recording.history.steps[loss.step].path for loss in image.losses})
    connection.execute("SET enable_seqscan = on; SET enable_indexscan = off")
    harmed = connection.execute(
        "SELECT oid::regclass::text FROM pg_class "
        "WHERE relkind IN ('r', 't', 'm') AND pg_relation_filepath(oid) = ANY (%s)",
        [paths],
    )
    for (table,) in harmed.fetchall():
        connection.execute(f"SELECT count(ctid) FROM {table}")
