"""The verbs that scenarios are written in."""

import contextlib
import re
import select
import shlex
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Literal

import psycopg
from psycopg import sql

from walproof.cluster.node import Connection
from walproof.crash import journal
from walproof.errors import NoVerdict
from walproof.pg.finding import shows_damage
from walproof.pg.holds.rivalry import Rivalry
from walproof.pg.holds.sabotage import Sabotage
from walproof.pg.run import standby
from walproof.pg.run.observer import Place
from walproof.pg.run.topology import Topology
from walproof.pg.workloads import clients, disturber, regress, tables
from walproof.pg.workloads.bookkeeper import CLIENTS, Bookkeeper
from walproof.pg.workloads.commit_watch import CommitWatch
from walproof.pg.workloads.disturber import Disturber
from walproof.pg.workloads.ledger import Commit, SideTable
from walproof.pg.workloads.transcript import Transcript
from walproof.pg.workloads.witnessed_sql import WitnessedSql

_ROLLED_BACK = 0.1
# Clients may come to wait for a lock that a stalled process holds.
_LONGEST_STALL_SECONDS = 5
_SECONDS_FOR_A_RELOAD = 30
_SCRIPTS = Path(__file__).with_name("scenarios") / "sql"
_CHANGES_BOOKKEPT_ROWS = re.compile(
    r"\b(into|update|delete\s+from|truncate|copy|(drop|alter|truncate)\s+table(\s+if\s+exists)?)"
    rf"\s+(only\s+)?(\w+\s*,\s*)*(public\.)?\"?(items|commits|{tables.SIDE_PREFIX}\w+)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Backup:
    # Places in the recording, from pg_backup_start's return to pg_backup_stop's.
    began: int
    ended: int
    label: str


class Workload:
    """Clients that commit random changes, one more session for all else, and any program."""

    def __init__(
        self,
        nodes: Topology,
        books: Bookkeeper,
        watch: CommitWatch,
        random: Random,
        striker: Sabotage | Rivalry | None = None,
    ) -> None:
        self.backup: Backup | None = None
        # What has to happen besides the scenario's own targets, and what did not.
        self.expects: set[str] = set()
        self.doubts: list[str] = []
        # False once a statement may have changed the clients' rows behind their backs.
        self.keeps_books = nodes.scenario.tables
        # By node: where its journal was when the scenario ceased to be unsafe on purpose.
        self.safe_from: dict[str, Place] = {}
        self._nodes, self._books, self._watch, self.random = nodes, books, watch, random
        self._node = nodes.servers["primary"]
        self._journal = self._node.lives[-1].journal
        # What `take_values` has been given, each with the journal's place afterwards.
        self.values: list[tuple[int, int]] = []
        self.transcript = Transcript(nodes.observer.places)
        self._side: dict[str, SideTable] = {}
        self.witnessed = WitnessedSql(
            nodes, lambda: self._admin, self.transcript.add_of_a_session, striker, random
        )
        self._connect()

    def _connect(self) -> None:
        count = CLIENTS + 1 if self._nodes.scenario.tables else 0
        self._connections = {n: self._node.keep_connection() for n in range(count)}

    @property
    def _admin(self) -> Connection:
        if CLIENTS not in self._connections:
            self._connections[CLIENTS] = self._node.keep_connection()
        return self._connections[CLIENTS]

    def _now(self) -> int:
        return journal.now(self._journal)

    def run(self, statement: str) -> None:
        """Runs one statement in a session that is not a client's."""
        if (found := _CHANGES_BOOKKEPT_ROWS.search(statement)) and (
            found.groups()[-1].lower() in ("items", "commits", *self._side)
        ):
            self.keeps_books = False
        self.transcript.add(f"{statement};")
        try:
            self._admin.execute(statement)
        except psycopg.Error as error:
            if shows_damage(error):
                raise
            raise NoVerdict(f"the scenario's statement failed: {statement}\n{error}") from error

    def transact(
        self,
        transactions: int,
        *,
        clients: int = CLIENTS,
        rows: int = 4,
        deleting: float = 0.2,
        keys: range = tables.KEYS,
        meanwhile: str | None = None,
    ) -> None:
        """Each transaction changes `rows` of the `keys`, and deletes about the share `deleting`.

        Another session starts the statement `meanwhile` as the clients begin.
        """
        stamps = self._books.stamps(transactions)
        which = f"Each of the transactions {stamps.start} to {stamps.stop - 1}"
        self.transcript.describe(
            f"{which if len(stamps) > 1 else f'Transaction {stamps.start}'} upserts or deletes "
            f"{rows} of the rows of items, and adds its number to commits."
            + f" They run in {clients} sessions."
            * (min(clients, len(stamps)) > 1)
        )
        randoms = [Random(self.random.random()) for _ in range(clients)]

        def work(client: int) -> None:
            random = randoms[client]
            own = [key for key in keys if key % CLIENTS == client]
            for stamp in stamps[client::clients]:
                chosen = frozenset(random.sample(own, rows))
                deleted = frozenset(key for key in chosen if random.random() < deleting)
                self._books.transact(
                    self._connections[client],
                    Commit(client, stamp, chosen - deleted, deleted, 0, 0),
                    rolls_back=random.random() < _ROLLED_BACK,
                )

        with ThreadPoolExecutor(clients + 1) as pool:
            sessions = [pool.submit(work, client) for client in range(clients)]
            if meanwhile:
                sessions.append(pool.submit(self.run, meanwhile))
            for session in sessions:
                session.result()

    def take_values(self, count: int) -> None:
        """From the sequence `numbers`, each in a transaction that does nothing else."""
        self.run("CREATE SEQUENCE IF NOT EXISTS numbers")
        self.transcript.describe(f"{count} times: SELECT nextval('numbers');")
        for _ in range(count):
            [(value,)] = self._admin.execute("SELECT nextval('numbers')")
            self.values.append((self._now(), value))

    def random_sql(self, topic: str, seed: int, turns: int = 20) -> None:
        """Statements on one of sql_topics.TOPICS. Transactions may stay open afterwards."""
        self.witnessed.run(topic, seed, turns, self.crash_and_restart)

    def evict(self) -> None:
        """Reads push every page out of a pool of up to 512 kB."""
        self.expects.add("eviction")
        self.transcript.add("-- Reads push every page out of the buffer pool.")
        disturber.evict(self._admin)

    def checkpoint(self) -> None:
        """On a connection of its own, which the workload's settings for a session do not affect."""
        self.transcript.add("CHECKPOINT;")
        with self._node.connect() as connection:
            connection.execute("CHECKPOINT")

    def configure(self, name: str, value: str) -> None:
        """Sets it for the server's next start."""
        if self._node.settings.get(name, value) != value:
            self.doubts.append(f"the scenario must set {name} to {value}, which -c overrides")
        self.run(
            sql.SQL("ALTER SYSTEM SET {} = {}").format(sql.Identifier(name), value).as_string()
        )

    def reload(self, name: str, value: str) -> bool:
        """Changes it online. False if SETTINGS or the user's -c fix it."""
        if name in self._node.settings:
            return False
        self.configure(name, value)
        [(before,)] = self._admin.execute("SELECT pg_conf_load_time()")
        self.run("SELECT pg_reload_conf()")
        deadline = time.monotonic() + _SECONDS_FOR_A_RELOAD
        while self._admin.execute("SELECT pg_conf_load_time()").fetchone() == (before,):
            if time.monotonic() > deadline:
                raise NoVerdict("the server does not reload its configuration")
            time.sleep(0.002)
        return True

    def reconnect(self) -> None:
        """Every client gets a new backend."""
        for connection in self._connections.values():
            connection.close()
        self._connect()

    def power_may_fail(self) -> None:
        """Power has held until now, and no I/O rule applied, as the scenario had made it unsafe."""
        if follower := self._nodes.servers.get("standby"):
            standby.catch_up(self._node, follower)
            with follower.connect() as connection:
                connection.execute("CHECKPOINT")
        self.safe_from = self._nodes.observer.places()

    # ---- Other programs, with checkpoints and evictions added between their commits ----

    def script(self, name: str | Path) -> None:
        """A psql script: a file, or one of scenarios/sql by its name."""
        file = name if isinstance(name, Path) else _SCRIPTS / f"{name}.sql"
        self.transcript.add(file.read_text("utf-8-sig", "replace") + "\n;\n\\connect postgres")
        self._program(clients.psql(self._node, file))

    def pgbench(self, script: Path, *options: str) -> None:
        self.program([self._node.installation.program("pgbench"), *options, "--file", script])

    def regress(self, suite: regress.Suite) -> None:
        """A suite whose output differs is crash-tested all the same, but cannot hold."""
        with regress.staged(self._nodes.harness.box, self._node, suite) as (command, copy):
            try:
                self.program(command, as_caller=False)
            except NoVerdict:
                if self._node.failed() or not (differences := regress.differences(copy)):
                    raise
                self.doubts.append(differences)

    def program(self, command: clients.Command, as_caller: bool = True) -> None:
        """It finds the server by PGHOST and the rest."""
        self.transcript.describe(f"The workload is {shlex.join(map(str, command))}")
        self._program(command, as_caller)

    def _program(self, command: clients.Command, as_caller: bool = True) -> None:
        reports = self._watch.reports
        before = len(reports)
        follower, random = self._nodes.servers.get("standby"), Random(self.random.random())
        adding = Disturber(self._node, follower, random, not self._nodes.scenario.redoes_more)
        # A sweep adds its own, and any more would make good what those had missed.
        sweeps = self._nodes.scenario.sweeps
        with contextlib.nullcontext() if sweeps else self._watch.running(adding.after_commit):
            failure = clients.run(self._nodes.harness.box, self._node, command, as_caller)
        if failure:
            raise NoVerdict(failure)
        if not any(report.xid for report in reports[before:]):
            raise NoVerdict("the workload committed no change that writes WAL")
        adding.evict()

    # ---- Side tables, each change a transaction of its own ----

    def load(self, name: str, rows: int) -> None:
        """Creates the table in bulk or, if it exists, truncates and fills it."""
        table = SideTable(tables.SIDE_PREFIX + name, self._books.next_stamp, rows)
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

    def _change(self, table: SideTable, statements: str) -> None:
        [stamp] = self._books.stamps(1)
        self.transcript.describe(f"Transaction {stamp} leaves {table.rows} rows in {table.name}:")
        self.transcript.add(re.sub(r"SELECT key, stamp,[^;]*", "SELECT ...", statements) + ";")
        commit = Commit(CLIENTS, stamp, frozenset(), frozenset(), 0, 0, table)
        self._books.transact(self._admin, commit, statements)
        self._side[table.name] = table

    # ---- Faults ----

    def crash_and_restart(self) -> None:
        """The server's processes end at once. The OS cache stays, with all that is unsynced."""
        self.transcript.describe("The server has an immediate shutdown, and is started again.")
        self._nodes.start("primary")
        self._connect()

    def fail_checkpoint_sync(self, table: str) -> None:
        """A checkpoint's fsync of the table fails. A server that lives on is asked for another."""
        [(path,)] = self._admin.execute("SELECT pg_relation_filepath(%s)", [table])
        with self._failing_sync(path, "fsync"):
            self._admin.execute("CHECKPOINT")
        with contextlib.suppress(psycopg.OperationalError):
            self._admin.execute("CHECKPOINT")
        self.crash_and_restart()

    def fail_wal_sync(self, rows: int = 40) -> None:
        """The fsync of a commit's WAL fails, and the server is started again."""
        self.run("SELECT pg_switch_wal()")
        self.transact(8, rows=1)
        [(name,)] = self._admin.execute("SELECT pg_walfile_name(pg_current_wal_insert_lsn())")
        keys = frozenset(self.random.sample(tables.KEYS[::CLIENTS], rows))
        commit = Commit(0, self._books.stamps(1)[0], keys, frozenset(), 0, 0)
        with self._failing_sync(f"pg_wal/{name}", "fsync and wal_sync_method"):
            self._books.transact(self._connections[0], commit)
        self._books.lose_server()
        self.crash_and_restart()

    @contextlib.contextmanager
    def _failing_sync(self, path: str, settings: str) -> Iterator[None]:
        self.transcript.describe(f"The next fsync of {path} fails.")
        request = journal.fail_next_sync(self._journal, self._node.data / path)
        with contextlib.suppress(psycopg.Error):
            yield
        with contextlib.suppress(FileNotFoundError):
            request.unlink()
            self.doubts.append(
                f"the server made no fsync of {path} that could fail; see {settings}"
            )

    def fill_disk(self, folder: str, statement: str) -> None:
        """No file in that folder can grow during the statement. A server that dies is restarted."""
        self._node.met_full_disk = True
        self.transcript.describe(f"No file in {folder} can grow during: {statement}")
        with journal.out_of_space(self._journal, f"{folder}/") as failures:
            with contextlib.suppress(psycopg.Error):
                self._admin.execute(statement)
            if not failures():
                self.doubts.append(f"no file in {folder} had to grow while the disk was full")
        if self._admin.broken or self._node.failed():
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
        self._admin.execute(f"BEGIN; {uncommitted}")
        with self._stalled_checkpoint("writes", "pg_wal/"):
            self._node.halt()
        self.crash_and_restart()

    @contextlib.contextmanager
    def _stalled_checkpoint(
        self, calls: Literal["writes", "syncs"], prefix: str
    ) -> Iterator[Connection]:
        """Begins once such a call waits, or the checkpoint has ended without one."""
        self.transcript.describe(f"A checkpoint begins, and its {calls} of {prefix} are held up.")
        session = self._node.keep_connection()
        with journal.holding(self._journal, calls, prefix) as held:
            session.pgconn.send_query(b"CHECKPOINT")
            while not held() and session.pgconn.is_busy():
                select.select([session], [], [], 0.005)
                session.pgconn.consume_input()
            if not held():
                self.doubts.append(
                    f"the checkpoint never came to the {calls} of {prefix} that were to be "
                    "held up; see fsync"
                )
            yield session

    @contextlib.contextmanager
    def backing_up(self) -> Iterator[None]:
        """The scenario's images are then copies made during the block, and no crash images."""
        session = self._node.keep_connection()
        self.transcript.describe("An online backup begins.")
        session.execute("SELECT pg_backup_start('walproof', fast => true)")
        began = self._now()
        yield
        [(label,)] = session.execute("SELECT labelfile FROM pg_backup_stop(false)")
        self.backup = Backup(began, self._now(), label)
