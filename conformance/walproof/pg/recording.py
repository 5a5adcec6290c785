"""Prepares a cluster, and runs a scenario on it under the recorder."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from random import Random

import psycopg

from walproof.crash import image
from walproof.crash.history import History
from walproof.crash.image import Image
from walproof.errors import BadInput, NoVerdict
from walproof.pg import space, tables
from walproof.pg.installation import Installation
from walproof.pg.ledger import Ledger
from walproof.pg.sandbox import Sandbox
from walproof.pg.scenarios import Scenario
from walproof.pg.server import LOCK_FILE, Server, StartFailed
from walproof.pg.settings import Settings
from walproof.pg.subject import Subject
from walproof.pg.workload import Workload

# On a full disk the recorder ends any process on the spot. These see to it that the postmaster
# makes no shared memory after its start, and its children none at all, that would then stay behind.
TIDY = {"restart_after_crash": "off", "min_dynamic_shared_memory": "8MB"}


class Refused(Exception):
    """The server will not run without data checksums. The message is its own."""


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
    scenario: Scenario
    # If a backup was made during `span`, its label.
    backup: str | None = None
    # Whether this is the recovery from an earlier power loss.
    recovers: bool = False


def prepare(sandbox: Sandbox, installation: Installation, settings: Settings) -> Image:
    """A cluster with the tables loaded, shut down cleanly. Every scenario starts from it."""
    space.require(sandbox.root)
    with sandbox.folder() as folder:
        server = Server(sandbox, installation, folder)
        server.initdb()
        with (
            _blaming(server),
            server.running({"fsync": "off", **settings}),
            server.connect() as connection,
        ):
            # The server takes any name with a dot for an extension's, and says nothing.
            known = {name for (name,) in connection.execute("SELECT lower(name) FROM pg_settings")}
            if unknown := [name for name in settings if "." in name and name not in known]:
                raise BadInput(f'-c: unrecognized configuration parameter "{unknown[0]}"')
            tables.create(connection)
            # They would be two thirds of every crash image.
            for template in ("template0", "template1"):
                connection.execute(f"ALTER DATABASE {template} IS_TEMPLATE false")
                connection.execute(f"DROP DATABASE {template}")
            server.shut_down()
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
        if not scenario.checksums:
            status, said = server.pg_checksums("--disable", "--no-sync")
            if status:
                raise NoVerdict(f"pg_checksums could not turn checksums off:\n{said}")
        with _blaming(server), Subject(sandbox, server, {**TIDY, **settings}) as subject:
            try:
                subject.restart()
            except StartFailed as error:
                if not scenario.checksums and re.search("FATAL: .*checksum", str(error), re.S):
                    raise Refused(str(error)) from error
                raise
            if scenario.prelude:
                with server.connect() as connection:
                    scenario.prelude(connection.execute)
            work = Workload(subject, random)
            began = subject.now()
            scenario.drive(work)
            ended = subject.now()
            glossary = _glossary(server)
            recorded = subject.finish()
    point = recorded.steps_before
    commits = [
        replace(commit, sent=point(commit.sent), acknowledged=point(commit.acknowledged))
        for commit in work.commits
    ]
    # A shrunk program may do its harm without a commit.
    if not commits and scenario.programs is None:
        raise NoVerdict("the scenario committed nothing")
    label = None
    if work.backup:
        began, ended, label = work.backup.began, work.backup.ended, work.backup.label
    span = range(point(began), point(ended) + 1)
    ledger = Ledger(tables.LOADED_KEYS, commits)
    return Recording(settings, recorded, span, ledger, glossary, scenario, label)


def record_recovery(
    sandbox: Sandbox, installation: Installation, before: Recording, crashed: Image
) -> Recording:
    """The recovery of a crash image that is known to recover, and the clean shutdown after it."""
    with sandbox.folder() as folder:
        server = Server(sandbox, installation, folder)
        crashed.write(server.data, sandbox.owner)
        (server.data / LOCK_FILE).unlink(missing_ok=True)
        with (
            _blaming(server, NoVerdict),
            Subject(sandbox, server, {**TIDY, **before.settings}) as subject,
        ):
            subject.restart()
            recorded = subject.finish()
    return replace(
        before,
        history=recorded,
        span=range(len(recorded.steps) + 1),
        ledger=before.ledger.after_power_loss(crashed.point),
        glossary=replace(before.glossary, processes={}),
        recovers=True,
    )


def _glossary(server: Server) -> Glossary:
    with server.connect() as connection:
        processes = connection.execute("SELECT pid, backend_type FROM pg_stat_activity")
        relations = connection.execute(
            "SELECT pg_relation_filepath(oid), oid::regclass::text FROM pg_class"
        )
        [(block_size,)] = connection.execute("SHOW block_size")
        return Glossary(dict(processes.fetchall()), dict(relations.fetchall()), int(block_size))


@contextlib.contextmanager
def _blaming(server: Server, if_it_will_not_start: type[Exception] = BadInput) -> Iterator[None]:
    """For a server that meets no power loss, so that no failure of it is a verdict."""
    try:
        yield
    except StartFailed as error:
        failure = f"the server will not start:\n{error}"
        space.blame_if_short(server.data.parents[1], failure)
        blame = NoVerdict if server.lacked_resources() else if_it_will_not_start
        raise blame(failure) from error
    except psycopg.Error as error:
        said = server.complaint() if error.sqlstate is None else error
        failure = f"the server failed before any power loss:\n{said}"
        space.blame_if_short(server.data.parents[1], failure)
        raise NoVerdict(failure) from error
