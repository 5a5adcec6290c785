"""The data directory that a scenario starts from, shut down cleanly."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psycopg

from walproof.cluster import space
from walproof.cluster.installation import Installation
from walproof.cluster.node import Connection, Node, StartFailed
from walproof.cluster.sandbox import Sandbox
from walproof.cluster.settings import Settings
from walproof.crash import image
from walproof.crash.image import Image
from walproof.errors import BadInput, NoVerdict
from walproof.pg.io import layout
from walproof.pg.io.layout import CONTROL_FILE, Layout
from walproof.pg.run import ageing
from walproof.pg.workloads import clients, edges, tables

# A tablespace elsewhere would be neither recorded nor the standby's own.
IN_PLACE = {"allow_in_place_tablespaces": "on"}


@dataclass(frozen=True)
class BaseCluster:
    image: Image
    layout: Layout
    # By path, the names of those in the database postgres.
    relations: Mapping[str, str] = field(default_factory=dict)

    def logs_images(self) -> bool:
        """A patch's own setting may stop them, as full_page_writes = off does."""
        return layout.logs_images(bytes(self.image.files[CONTROL_FILE]))


def relations(connection: Connection) -> dict[str, str]:
    """By path."""
    connection.execute("SET lock_timeout = 1000")
    named = "SELECT pg_relation_filepath(oid), oid::regclass::text FROM pg_class"
    return {path: name for path, name in connection.execute(named) if path}


def create(box: Sandbox, installed: Installation) -> Image:
    """As initdb leaves it."""
    space.require(box.root)
    with Node(box, installed) as node:
        node.initdb()
        return image.read(node.data)


def known_settings(
    box: Sandbox, installed: Installation, empty: Image
) -> dict[str, list[str] | None]:
    """An enum has its values."""
    with Node(box, installed) as node, _blaming(box, node, "-c"):
        node.install(empty)
        node.start({"fsync": "off"})
        with node.connect() as connection:
            return dict(connection.execute("SELECT name, enumvals FROM pg_settings").fetchall())


def try_settings(
    box: Sandbox, installed: Installation, empty: Image, settings: Settings, flag: str
) -> None:
    """Starts a server with them, so that a misspelt name cannot pass for a refusal."""
    with Node(box, installed) as node, _blaming(box, node, flag):
        node.install(empty)
        node.start({"fsync": "off", **settings})
        with node.connect() as connection:
            # The server takes any name with a dot for an extension's, and says nothing.
            known = {name for (name,) in connection.execute("SELECT lower(name) FROM pg_settings")}
    if unknown := [name for name in settings if "." in name and name not in known]:
        raise BadInput(f'{flag}: unrecognized configuration parameter "{unknown[0]}"')


def prepare(
    box: Sandbox,
    installed: Installation,
    empty: Image,
    settings: Settings,
    setup: Sequence[Path] = (),
    *,
    with_tables: bool = True,
    templates: bool = False,
    checksums: bool = True,
    segment_edge: bool = False,
    aged: bool = False,
) -> BaseCluster:
    with Node(box, installed) as node, _blaming(box, node, "-c"):
        node.install(empty)
        # So that few recycled segments are left in every image.
        loading = {"fsync": "off", "min_wal_size": "2MB", "max_wal_size": "8MB"}
        node.start({**loading, **IN_PLACE, **settings}, patience=None if setup else 120)
        if with_tables:
            with node.connect() as connection:
                tables.create(connection)
        for script in setup:
            if failure := clients.run(box, node, clients.psql(node, script)):
                raise BadInput(f"--setup {script}: {failure}")
        with node.connect() as connection:
            for template in () if templates else ("template0", "template1"):
                connection.execute(f"ALTER DATABASE {template} IS_TEMPLATE false")
                connection.execute(f"DROP DATABASE {template}")
            names = relations(connection)
        if aged:
            ageing.age(box, node)
        if segment_edge:
            with node.connect() as connection:
                path, size = edges.table_of_a_segment(connection)
            os.truncate(node.data / path, size)
        node.shut_down()
        if links := [path for path in node.data.glob("pg_tblspc/*") if path.is_symlink()]:
            raise BadInput(f"--setup: give the tablespace in {links[0].readlink()} LOCATION ''")
        if not checksums:
            status, said = node.tool("pg_checksums", "--disable", "--no-sync")
            if status:
                raise NoVerdict(f"pg_checksums could not turn checksums off:\n{said}")
        cluster = image.read(node.data)
        _, report = node.tool("pg_controldata")
        sizes = layout.read(report, bytes(cluster.files[CONTROL_FILE]))
        return BaseCluster(cluster, sizes, names)


@contextlib.contextmanager
def _blaming(box: Sandbox, node: Node, flag: str) -> Iterator[None]:
    """For a server that meets no power loss, so that no failure of it is a verdict."""
    try:
        yield
    except StartFailed as error:
        failure = f"the server will not start:\n{error}"
        space.blame_if_short(box.root, failure)
        if node.lacked_resources():
            raise NoVerdict(failure) from error
        raise BadInput(failure if flag == "-c" else f"{flag}: {failure}") from error
    except psycopg.Error as error:
        said = node.last_words() if error.sqlstate is None else error
        failure = f"the server failed before any power loss:\n{said}"
        space.blame_if_short(box.root, failure)
        raise NoVerdict(failure) from error
