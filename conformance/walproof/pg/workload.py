"""The verbs that scenarios are written in."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from random import Random

from walproof.pg import tables
from walproof.pg.ledger import Commit
from walproof.pg.server import Connection, Server

_CLIENTS = 4
_ROLLED_BACK = 0.1


class Workload:
    """Clients that commit random changes. `now` gives the recording's current place."""

    def __init__(
        self,
        admin: Connection,
        connections: list[Connection],
        now: Callable[[], int],
        random: Random,
    ) -> None:
        self.commits: list[Commit] = []
        self._admin = admin
        self._connections = connections
        self._now = now
        self._random = random
        self._next_stamp = 1

    def run(self, statement: str) -> None:
        """Runs one statement in a session that is not a client's."""
        self._admin.execute(statement)

    def transact(
        self,
        transactions: int,
        *,
        clients: int = _CLIENTS,
        rows: int = 4,
        deleting: float = 0.2,
        meanwhile: str | None = None,
    ) -> None:
        """Each transaction changes `rows` rows, and deletes about the share `deleting` of them.

        Another session starts the statement `meanwhile` as the clients begin.
        """
        stamps = range(self._next_stamp, self._next_stamp + transactions)
        self._next_stamp = stamps.stop
        randoms = [Random(self._random.random()) for _ in range(clients)]

        def work(client: int) -> None:
            random = randoms[client]
            for stamp in stamps[client::clients]:
                keys = frozenset(random.sample(tables.KEYS[client::_CLIENTS], rows))
                deleted = frozenset(key for key in keys if random.random() < deleting)
                commits = random.random() >= _ROLLED_BACK
                self._transact(client, stamp, keys - deleted, deleted, commits)

        with ThreadPoolExecutor(clients + 1) as pool:
            sessions = [pool.submit(work, client) for client in range(clients)]
            if meanwhile:
                sessions.append(pool.submit(self.run, meanwhile))
            for session in sessions:
                session.result()

    def _transact(
        self,
        client: int,
        stamp: int,
        written: frozenset[int],
        deleted: frozenset[int],
        commits: bool,
    ) -> None:
        connection = self._connections[client]
        # Stricter levels would fail transactions that merely share a page.
        begin = "BEGIN ISOLATION LEVEL READ COMMITTED"
        connection.execute(f"{begin}; {tables.changes(stamp, sorted(written), sorted(deleted))}")
        sent = self._now()
        connection.execute("COMMIT" if commits else "ROLLBACK")
        if commits:
            self.commits.append(Commit(client, stamp, written, deleted, sent, self._now()))


@contextlib.contextmanager
def connect(server: Server, now: Callable[[], int], random: Random) -> Iterator[Workload]:
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(server.connect()) for _ in range(_CLIENTS + 1)]
        yield Workload(connections[0], connections[1:], now, random)
