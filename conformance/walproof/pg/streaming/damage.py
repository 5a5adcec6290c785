"""What the servers' tables show, as against what the trace says of their WAL."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from walproof.pg import tables
from walproof.pg.ledger import Contents
from walproof.pg.streaming.clients import ON_PRIMARY_DISK, ON_STANDBY_DISK, Clients
from walproof.pg.streaming.nodes import Postgres


class Damage(NamedTuple):
    property: str
    cause: str


class Inspector:
    def __init__(self, clients: Clients) -> None:
        self.found: list[Damage] = []
        self._clients = clients

    def compare(self, writer: Postgres, standbys: Sequence[Postgres]) -> None:
        with self._noting_damage(writer):
            wanted = self._judged(writer)
            for standby in standbys:
                with self._noting_damage(standby), standby.server.connect() as connection:
                    self._compare(standby.name, tables.read(connection), writer.name, wanted)

    def after_failover(self, promoted: Postgres) -> None:
        with self._noting_damage(promoted), promoted.server.connect() as connection:
            self._judged(promoted)
            tables.check_indexes(connection)

    def _judged(self, node: Postgres) -> Contents:
        with node.server.connect() as connection:
            contents = tables.read(connection)
        levels = ON_PRIMARY_DISK if node.name == "primary" else ON_STANDBY_DISK
        if violation := self._clients.ledger(levels).judge(1, contents):
            where = "the primary" if node.name == "primary" else "the promoted standby"
            self.found.append(Damage(violation.property, f"on {where}: {violation.cause}"))
        return contents

    def _compare(self, name: str, found: Contents, writer: str, wanted: Contents) -> None:
        extra, lacking = {*found.commits} - {*wanted.commits}, {*wanted.commits} - {*found.commits}
        if extra or lacking:
            how = f"has {len(extra)} commits that the {writer} lacks, and lacks {len(lacking)}"
        elif Counter(found.items) != Counter(wanted.items):
            how = f"has the commits of the {writer}, but other rows"
        else:
            return
        self.found.append(Damage("NoDivergence", f"having caught up, the {name} {how}"))

    @contextlib.contextmanager
    def _noting_damage(self, node: Postgres) -> Iterator[None]:
        try:
            yield
        except tables.Damaged as damage:
            self.found.append(Damage("RecoveredIsPrefix", f"on the {node.name}: {damage}"))
