"""A server must equal a clean replay of its WAL from the start. Tests RecoveredIsPrefix.

For the live server this is the redo checker, and for a crash image the recovery checker.
"""

import re
from collections.abc import Iterable, Mapping

from psycopg import sql

from walproof.cluster.node import Connection, Node
from walproof.pg.case import Case
from walproof.pg.checkers import catalog, pages, rows, slrus
from walproof.pg.checkers.catalog import Database, Relation
from walproof.pg.checkers.rmgrs import Rmgrs
from walproof.pg.finding import Finding, Probe
from walproof.pg.search.reference import Reference

_SUBJECTS = {
    "crash": "the recovered server differs from a clean replay of its WAL",
    "live": "the live server differs from a replay of all its WAL",
    "promoted": "the promoted standby differs from a replay of the primary's WAL",
}


class Replay:
    """Make it before anyone connects to the server, as even a read may prune a page."""

    def __init__(
        self, rmgrs: Rmgrs, case: Case, node: Node, files: Mapping[str, bytes], reference: Reference
    ) -> None:
        """`files` are the digests of the node's."""
        self._case, self._reference, live = case, reference, case.origin == "live"
        self._same = {path for path, _ in files.items() & reference.files.items()}
        comparison = pages.Comparison(rmgrs, case.touched, case.block_size)
        self._pages = list(
            comparison.differences(node.data, reference.node.data, live, self._same.__contains__)
        )
        self._torn = {
            each
            for each in self._pages
            if case.checksums and pages.is_torn(node.data, each, case.block_size)
        }
        self._increments = comparison.increments
        # Other settings may have turned commit timestamps off, which removes them.
        timestamps = case.other_settings is None and case.has_the_same_timestamps
        is_exact = live and not case.has_crashed
        self._slrus = list(
            slrus.differences(node.data, reference.node.data, case.block_size, timestamps, is_exact)
        )

    def changed_databases(self) -> set[int]:
        return {int(each.key.split("/")[1]) for each in self._pages}

    def of_cluster(self, connection: Connection) -> list[Finding]:
        found = []
        (here, ours), (there, wanted) = catalog.of_cluster(connection), self._reference.of_cluster
        prepared = "SELECT array_agg(gid ORDER BY gid) FROM pg_prepared_xacts"
        if here - there:
            found.append((f"it has the prepared transaction {min(here - there)} too", prepared))
        if there - here:
            found.append((f"it lacks the prepared transaction {min(there - here)}", prepared))
        if ours != wanted:
            names = "SELECT array_agg(datname ORDER BY 1) FROM pg_database WHERE datconnlimit <> -2"
            found.append((f"its databases are {', '.join(ours)}, not {', '.join(wanted)}", names))
        for what, path in self._slrus:
            xid = re.search("transaction ([0-9]+)", what)
            status = xid and f"SELECT pg_xact_status('{xid[1]}') = 'committed'"
            found.append((what, status or _read_file(f"'{path}'", 0, 1 << 18)))
        return self._findings("postgres", found)

    def of_rows(
        self, database: Database, tables: Iterable[Relation], ours: Mapping[int, rows.Digest]
    ) -> list[Finding]:
        logged = [table for table in tables if table.persistence == "p" and table.oid in ours]
        wanted = self._reference.rows(database.name, logged)
        found = [
            (
                f"{database.named(table)} gives {rows.described(ours[table.oid], None)}, "
                f"and the replay {rows.described(wanted.get(table.oid), ours[table.oid])}",
                rows.query(table),
            )
            for table in logged
            if ours[table.oid] != wanted.get(table.oid)
        ]
        return self._findings(database.name, found)

    def of_pages(self, database: Database) -> list[Finding]:
        """A file that no relation uses, such as an aborted transaction's, may hold anything."""
        by_key = {each.key: each for each in database.relations.values()}
        torn, found = [], []
        for each in self._pages:
            if relation := by_key.get(each.key):
                where = f"in {database.named(relation)} ({each.path})"
                query = _read_file(_path_of(relation, each.path), each.offset, 1)
                if each in self._torn:
                    block = each.offset // self._case.block_size
                    cause = f"{where}, block {block} is still torn on disk after recovery"
                    probe = Probe(database.name, query, compared=True)
                    torn.append(Finding("NoTornPageServed", cause, probe=probe))
                else:
                    found.append((f"{where}, {each.what}", query))
        for key in self._increments.keys() & by_key.keys():
            asked = "SELECT seqincrement FROM pg_sequence WHERE seqrelid = %s"
            if database.connection.execute(asked, [by_key[key].oid]).fetchone() != (
                self._increments[key],
            ):
                what = f"{database.named(by_key[key])} is not log_cnt values behind its WAL"
                found.append((what, f"SELECT last_value FROM {by_key[key].name}"))
        return self._findings(database.name, found) + torn

    def _findings(self, database: str, differences: Iterable[tuple[str, str]]) -> list[Finding]:
        """Each comes with a query that shows it."""
        subject = _SUBJECTS[self._case.origin]
        return [
            Finding(
                "RecoveredIsPrefix",
                f"{subject}: {what}",
                probe=Probe(database, query, compared=True),
            )
            for what, query in differences
        ]


def _path_of(relation: Relation, path: str) -> str:
    """In SQL, and by its name, as it may have another file in another run."""
    suffix = path.removeprefix(relation.path)
    return f"pg_relation_filepath({sql.quote(relation.name)}) || '{suffix}'"


def _read_file(path: str, offset: int, length: int) -> str:
    read = f"pg_read_binary_file({path}, {offset}, {length}, true)"
    return f"CHECKPOINT;\nSELECT {read if length == 1 else f'md5({read})'}"
