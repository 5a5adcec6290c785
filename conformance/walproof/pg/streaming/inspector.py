"""What the servers' tables show, as against what the trace says of their WAL."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence

import psycopg

from walproof.cluster.node import Node
from walproof.pg.checkers import indexes
from walproof.pg.checkers.catalog import Database
from walproof.pg.finding import Finding, is_no_evidence
from walproof.pg.workloads import tables
from walproof.pg.workloads.bookkeeper import ON_PRIMARY_DISK, ON_STANDBY_DISK, Bookkeeper
from walproof.pg.workloads.ledger import Contents


class Inspector:
    def __init__(self, books: Bookkeeper, found: list[Finding]) -> None:
        self.found = found
        self._books = books

    def compare(self, writer: Node, standbys: Sequence[Node]) -> None:
        with self._noting_damage(writer):
            wanted = self._judged(writer)
            for standby in standbys:
                with self._noting_damage(standby), standby.connect() as connection:
                    self._compare(standby.name, tables.read(connection), writer.name, wanted)

    def after_failover(self, promoted: Node) -> None:
        with self._noting_damage(promoted):
            self._judged(promoted)
            database = Database(promoted, "postgres")
            # There is no standby left to wait for.
            database.connection.execute("SET synchronous_commit = local")
            own = [each for each in database.relations.values() if not each.is_catalog]
            self.found += indexes.check(database, own).values()

    def _judged(self, node: Node) -> Contents:
        with node.connect() as connection:
            contents = tables.read(connection)
        levels = ON_PRIMARY_DISK if node.name == "primary" else ON_STANDBY_DISK
        if wrong := self._books.ledger_now(levels).judge(1, contents):
            self.found.append(Finding(wrong.property, f"on {_named(node)}: {wrong.cause}"))
        return contents

    def _compare(self, name: str, found: Contents, writer: str, wanted: Contents) -> None:
        extra, lacking = {*found.commits} - {*wanted.commits}, {*wanted.commits} - {*found.commits}
        if extra or lacking:
            how = f"has {len(extra)} commits that the {writer} lacks, and lacks {len(lacking)}"
        elif Counter(found.items) != Counter(wanted.items):
            how = f"has the commits of the {writer}, but other rows"
        else:
            return
        self.found.append(Finding("NoDivergence", f"having caught up, the {name} {how}"))

    @contextlib.contextmanager
    def _noting_damage(self, node: Node) -> Iterator[None]:
        try:
            yield
        except tables.Damaged as damage:
            self.found.append(Finding("RecoveredIsPrefix", f"on {_named(node)}: {damage}"))
        except psycopg.Error as error:
            has_replayed = node.name != "primary" or node.starts > 1
            if not has_replayed or is_no_evidence(error) or node.failed():
                raise
            self.found.append(Finding.of_error(f"a query fails on {_named(node)}: {error}"))


def _named(node: Node) -> str:
    return f"the {'promoted ' if node.promoted else ''}{node.name}"
