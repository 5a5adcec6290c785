"""Prepares a cluster, and runs a scenario on it under the recorder."""

import contextlib
import functools
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import psycopg

from walproof.crash import disk, history, image, journal, recorder
from walproof.crash.history import History
from walproof.crash.image import Image
from walproof.errors import BadInput, NoVerdict
from walproof.pg import tables, workload
from walproof.pg.installation import Installation
from walproof.pg.ledger import Ledger
from walproof.pg.sandbox import Sandbox
from walproof.pg.scenarios import Scenario
from walproof.pg.server import Server, StartFailed
from walproof.pg.settings import Settings


@dataclass(frozen=True)
class Glossary:
    """PostgreSQL's words for the journal's pids, paths and offsets."""

    processes: Mapping[int, str]
    relations: Mapping[str, str]
    block_size: int


@dataclass(frozen=True)
class Recording:
    settings: Settings
    history: History
    # The points at which power may fail: from the clients' start to their end.
    span: range
    ledger: Ledger
    glossary: Glossary


def prepare(sandbox: Sandbox, installation: Installation, settings: Settings) -> Image:
    """A cluster with the tables loaded, shut down cleanly. Every scenario starts from it."""
    with sandbox.folder() as folder:
        server = Server(sandbox, installation, folder)
        server.initdb()
        with _serving(server, {"fsync": "off", **settings}), server.connect() as connection:
            # The server takes any name with a dot for an extension's, and says nothing.
            known = {name for (name,) in connection.execute("SELECT lower(name) FROM pg_settings")}
            if unknown := [name for name in settings if "." in name and name not in known]:
                raise BadInput(f'-c: unrecognized configuration parameter "{unknown[0]}"')
            tables.create(connection)
            # They would be two thirds of every crash image.
            for template in ("template0", "template1"):
                connection.execute(f"ALTER DATABASE {template} IS_TEMPLATE false")
                connection.execute(f"DROP DATABASE {template}")
        return image.read(server.data)


def record(
    sandbox: Sandbox,
    installation: Installation,
    cluster: Image,
    scenario: Scenario,
    settings: Settings,
    random: Random,
) -> Recording:
    settings = {**scenario.settings, **settings}
    with sandbox.folder() as folder:
        server = Server(sandbox, installation, folder)
        cluster.write(server.data, sandbox.owner)
        start = history.snapshot(server.data)
        journal_file = folder / "journal"
        now = functools.partial(journal.now, journal_file)
        with (
            _serving(server, settings, _install_recorder(sandbox, server.data, journal_file)),
            workload.connect(server, now, random) as work,
        ):
            began = now()
            scenario.drive(work)
            ended = now()
            glossary = _glossary(server)
        recorded = history.load(start, journal_file)
        disk.check_replay(recorded, server.data)
    point = recorded.steps_before
    commits = [
        replace(commit, sent=point(commit.sent), acknowledged=point(commit.acknowledged))
        for commit in work.commits
    ]
    if not commits:
        raise NoVerdict("the scenario committed nothing")
    span = range(point(began), point(ended) + 1)
    return Recording(settings, recorded, span, Ledger(tables.LOADED_KEYS, commits), glossary)


def _glossary(server: Server) -> Glossary:
    with server.connect() as connection:
        processes = connection.execute("SELECT pid, backend_type FROM pg_stat_activity")
        relations = connection.execute(
            "SELECT pg_relation_filepath(oid), oid::regclass::text FROM pg_class"
        )
        [(block_size,)] = connection.execute("SHOW block_size")
        return Glossary(dict(processes.fetchall()), dict(relations.fetchall()), int(block_size))


def _install_recorder(sandbox: Sandbox, data: Path, journal_file: Path) -> dict[str, str]:
    # The cache may be closed to the server's user.
    library = shutil.copyfile(recorder.build(), journal_file.with_name("recorder.so"))
    journal.create(journal_file)
    sandbox.give(library)
    sandbox.give(journal_file)
    return recorder.environment(library, data, journal_file)


@contextlib.contextmanager
def _serving(
    server: Server, settings: Settings, environment: Mapping[str, str] | None = None
) -> Iterator[None]:
    """A server that meets no power loss, so that no failure of it is a verdict."""
    try:
        with server.running(settings, environment):
            yield
            server.shut_down()
    except StartFailed as error:
        blame = NoVerdict if server.lacked_resources() else BadInput
        raise blame(f"the server will not start:\n{error}") from error
    except psycopg.Error as error:
        said = server.complaint() if error.sqlstate is None else error
        raise NoVerdict(f"the server failed before any power loss:\n{said}") from error
