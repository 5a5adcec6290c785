"""A server must equal a clean replay of its WAL from the start. Tests RecoveredIsPrefix.

For the live server this is the redo checker, and for a crash image the recovery checker.
"""

import functools
from collections.abc import Iterable, Mapping

from walproof.cluster.node import Connection, Node
from walproof.pg.case import Case
from walproof.pg.checkers import catalog, pages, rows, slrus
from walproof.pg.checkers.catalog import Database, Databases, Relation
from walproof.pg.checkers.rmgrs import Rmgrs
from walproof.pg.finding import Finding

_SUBJECTS = {
    "crash": "the recovered server differs from a clean replay of its WAL",
    "live": "the live server differs from a replay of all its WAL",
    "promoted": "the promoted standby differs from a replay of the primary's WAL",
}
_PREPARED = "SELECT gid FROM pg_prepared_xacts"


class Replay:
    """Make it before anyone connects to either server, as even a read may prune a page."""

    def __init__(self, rmgrs: Rmgrs, case: Case, node: Node, reference: Node) -> None:
        self._case, self._databases = case, Databases(reference)
        comparison = pages.Comparison(rmgrs, case.touched, case.block_size)
        live, shared = case.origin == "live", functools.partial(node.shares_file_with, reference)
        self._pages = list(comparison.differences(node.data, reference.data, live, shared))
        self._increments = comparison.increments
        # Other settings may have turned commit timestamps off, which removes them.
        timestamps = case.other_settings is None
        self._slrus = list(
            slrus.differences(node.data, reference.data, case.block_size, timestamps, live)
        )

    def changed_databases(self) -> set[int]:
        return {int(each.key.split("/")[1]) for each in self._pages}

    def of_cluster(self, connection: Connection) -> list[Finding]:
        found = []
        other = self._databases["postgres"].connection
        here, there = ({gid for (gid,) in each.execute(_PREPARED)} for each in (connection, other))
        if here - there:
            found.append(f"it has the prepared transaction {min(here - there)} too")
        if there - here:
            found.append(f"it lacks the prepared transaction {min(there - here)}")
        ours, wanted = (sorted(catalog.databases(each).values()) for each in (connection, other))
        if ours != wanted:
            found.append(f"its databases are {', '.join(ours)}, not {', '.join(wanted)}")
        return self._findings([*found, *self._slrus])

    def of_rows(
        self, database: Database, tables: Iterable[Relation], ours: Mapping[int, rows.Digest]
    ) -> list[Finding]:
        logged = [table for table in tables if table.persistence == "p" and table.oid in ours]
        errors: list[Finding] = []
        wanted = rows.digests(self._databases[database.name], logged, errors)
        return self._findings(
            f"{database.named(table)} gives {rows.described(ours[table.oid], None)}, "
            f"and the replay {rows.described(wanted.get(table.oid), ours[table.oid])}"
            for table in logged
            if ours[table.oid] != wanted.get(table.oid)
        )

    def of_pages(self, database: Database) -> list[Finding]:
        """A file that no relation uses, such as an aborted transaction's, may hold anything."""
        by_key = {each.key: each for each in database.relations.values()}
        found = [
            f"in {database.named(by_key[each.key])} ({each.path}), {each.what}"
            for each in self._pages
            if each.key in by_key
        ]
        for key in self._increments.keys() & by_key.keys():
            asked = "SELECT seqincrement FROM pg_sequence WHERE seqrelid = %s"
            if database.connection.execute(asked, [by_key[key].oid]).fetchone() != (
                self._increments[key],
            ):
                found.append(f"{database.named(by_key[key])} is not log_cnt values behind its WAL")
        return self._findings(found)

    def _findings(self, differences: Iterable[str]) -> list[Finding]:
        subject = _SUBJECTS[self._case.origin]
        return [Finding("RecoveredIsPrefix", f"{subject}: {each}") for each in differences]
