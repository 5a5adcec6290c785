"""The verbs that scenarios are written in."""

import contextlib
import select
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from random import Random
from typing import Literal

import psycopg

from walproof.crash import journal
from walproof.errors import NoVerdict
from walproof.pg import tables
from walproof.pg.ledger import Commit, SideTable
from walproof.pg.server import Connection
from walproof.pg.subject import Subject

_CLIENTS = 4
_ROLLED_BACK = 0.1
# Clients may come to wait for a lock that a stalled process holds.
_LONGEST_STALL_SECONDS = 5
# Enough turns of the clock hand to wear out any usage count.
_EVICTING_READS = 6


@dataclass(frozen=True)
class Backup:
    # Places in the recording, from pg_backup_start's return to pg_backup_stop's.
    began: int
    ended: int
    label: str


class Workload:
    """Clients that commit random changes, and one more session for all else."""

    def __init__(self, subject: Subject, random: Random) -> None:
        self.commits: list[Commit] = []
        self.backup: Backup | None = None
        self._subject = subject
        self._random = random
        self._next_stamp = 1
        self._side: dict[str, SideTable] = {}
        self._connect()

    def _connect(self) -> None:
        self._connections = [self._subject.connect() for _ in range(_CLIENTS + 1)]

    @property
    def _admin(self) -> Connection:
        return self._connections[_CLIENTS]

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
        keys: range = tables.KEYS,
        meanwhile: str | None = None,
    ) -> None:
        """Each transaction changes `rows` of the `keys`, and deletes about the share `deleting`.

        Another session starts the statement `meanwhile` as the clients begin.
        """
        stamps = self._stamps(transactions)
        randoms = [Random(self._random.random()) for _ in range(clients)]

        def work(client: int) -> None:
            random = randoms[client]
            own = [key for key in keys if key % _CLIENTS == client]
            for stamp in stamps[client::clients]:
                chosen = frozenset(random.sample(own, rows))
                deleted = frozenset(key for key in chosen if random.random() < deleting)
                commits = random.random() >= _ROLLED_BACK
                self._transact(Commit(client, stamp, chosen - deleted, deleted, 0, 0), "", commits)

        with ThreadPoolExecutor(clients + 1) as pool:
            sessions = [pool.submit(work, client) for client in range(clients)]
            if meanwhile:
                sessions.append(pool.submit(self.run, meanwhile))
            for session in sessions:
                session.result()

    def evict(self) -> None:
        """Reads push every page out of a pool of up to 512 kB."""
        # pg_proc is larger than that, and frozen. A scan by row address uses no ring of buffers.
        for _ in range(_EVICTING_READS):
            self.run(
                "SELECT count(*) FROM pg_proc WHERE ctid = ANY "
                "(ARRAY(SELECT format('(%s,1)', block)::tid FROM generate_series(0, 90) block))"
            )

    def configure(self, name: str, value: str) -> None:
        """Sets it for the server's next start. SETTINGS and the user's settings win over it."""
        self.run(f"ALTER SYSTEM SET {name} = '{value}'")

    # ---- Side tables, each change a transaction of its own ----

    def load(self, name: str, rows: int) -> None:
        """Creates the table in bulk or, if it exists, truncates and fills it."""
        table = SideTable(tables.SIDE_PREFIX + name, self._next_stamp, rows)
        self._change(table, tables.filling(table, table.name in self._side))

    def shrink(self, name: str, rows: int) -> None:
        """Deletes all but the first rows, and has VACUUM cut the file."""
        table = replace(self._side[tables.SIDE_PREFIX + name], rows=rows)
        self._change(table, f"DELETE FROM {table.name} WHERE key >= {rows}")
        self.run(f"VACUUM {table.name}")

    def drop(self, name: str) -> None:
        table = replace(self._side[tables.SIDE_PREFIX + name], rows=0)
        self._change(table, f"DROP TABLE {table.name}")
        del self._side[table.name]

    # ---- Mishaps ----

    def crash_and_restart(self) -> None:
        """The server's processes end at once. The OS cache stays, with all that is unsynced."""
        self._subject.restart()
        self._connect()

    def fail_checkpoint_sync(self, table: str) -> None:
        """A checkpoint's fsync of the table fails. A server that lives on is asked for another."""
        [(path,)] = self._admin.execute("SELECT pg_relation_filepath(%s)", [table])
        with self._subject.failing_sync(path), contextlib.suppress(psycopg.Error):
            self.run("CHECKPOINT")
        with contextlib.suppress(psycopg.OperationalError):
            self.run("CHECKPOINT")
        self.crash_and_restart()

    @contextlib.contextmanager
    def slow_checkpoint(self) -> Iterator[None]:
        """During the block, a checkpoint that has synced its data waits to sync pg_control."""
        # To make a new segment, the clients would need the control file's lock.
        self.run("SELECT pg_switch_wal()")
        with contextlib.ExitStack() as stall:
            session = stall.enter_context(self._stalled_checkpoint("syncs", "global/pg_control"))
            timer = threading.Timer(_LONGEST_STALL_SECONDS, stall.close)
            timer.start()
            try:
                yield
            finally:
                timer.cancel()
                timer.join()
        while result := session.pgconn.get_result():
            if result.error_message:
                raise NoVerdict(f"a checkpoint failed:\n{result.get_error_message()}")

    def crash_in_checkpoint(self, uncommitted: str) -> None:
        """The server crashes while a checkpoint waits to write the WAL of those statements."""
        self.run(f"BEGIN; {uncommitted}")
        with self._stalled_checkpoint("writes", "pg_wal/"):
            self._subject.close()
        self.crash_and_restart()

    @contextlib.contextmanager
    def _stalled_checkpoint(
        self, calls: Literal["writes", "syncs"], prefix: str
    ) -> Iterator[Connection]:
        """Begins once such a call waits, or the checkpoint has ended without one."""
        session = self._subject.connect()
        with journal.holding(self._subject.folder.journal, calls, prefix) as held:
            session.pgconn.send_query(b"CHECKPOINT")
            while not held() and session.pgconn.is_busy():
                select.select([session], [], [], 0.005)
                session.pgconn.consume_input()
            yield session

    @contextlib.contextmanager
    def backing_up(self) -> Iterator[None]:
        """The scenario's images are then copies made during the block, and no crash images."""
        session = self._subject.connect()
        session.execute("SELECT pg_backup_start('walproof', fast => true)")
        began = self._subject.now()
        yield
        [(label,)] = session.execute("SELECT labelfile FROM pg_backup_stop(false)")
        self.backup = Backup(began, self._subject.now(), label)

    def _stamps(self, count: int) -> range:
        self._next_stamp += count
        return range(self._next_stamp - count, self._next_stamp)

    def _change(self, table: SideTable, statements: str) -> None:
        [stamp] = self._stamps(1)
        self._transact(Commit(_CLIENTS, stamp, frozenset(), frozenset(), 0, 0, table), statements)
        self._side[table.name] = table

    def _transact(self, commit: Commit, statements: str, commits: bool = True) -> None:
        connection = self._connections[commit.client]
        changes = tables.changes(commit.stamp, sorted(commit.written), sorted(commit.deleted))
        # Stricter levels would fail transactions that merely share a page.
        connection.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {statements}; {changes}")
        sent = self._subject.now()
        connection.execute("COMMIT" if commits else "ROLLBACK")
        if commits:
            self.commits.append(replace(commit, sent=sent, acknowledged=self._subject.now()))
