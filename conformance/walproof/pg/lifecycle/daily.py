"""The verbs of a life cycle in which each server keeps its role. life.py has the others."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Literal

from walproof.cluster.node import Connection, conninfo
from walproof.pg.finding import RENAMING
from walproof.pg.io import layout
from walproof.pg.io.layout import lsn_text
from walproof.pg.lifecycle import archive, faults, readers
from walproof.pg.lifecycle.administrator import Administrator, ask, read_from
from walproof.pg.lifecycle.server import Broken, Server
from walproof.pg.lifecycle.subscriber import Subscriber
from walproof.pg.lifecycle.work import STATEMENTS, Work
from walproof.pg.lifecycle.world import Stop, World
from walproof.pg.workloads import edges, tables

_SUBSCRIBER = 3
TURNS = 16
# With its epoch.
_NEXT_XID = "SELECT txid_snapshot_xmax(txid_current_snapshot())"
# It takes no xid and changes no page. It ends by itself, so that the servers can come to rest.
_KEEPS_WRITING = b"""DO $$ BEGIN FOR i IN 1..1000 LOOP
    PERFORM pg_logical_emit_message(false, 'walproof', ''), pg_sleep(0.001); COMMIT;
END LOOP; END $$"""


class Daily:
    """It begins with a primary, and a standby that has caught up."""

    def __init__(self, world: World) -> None:
        self.work, self._world = Work(world.random, self._note_told), world
        self._admin, self._readers = Administrator(world), world.enter_context(readers.Readers())
        self._subscriber: Subscriber | None = None
        # Where the last flush has left the WAL, and its message.
        self._flushed: tuple[Server, int, int] | None = None
        self._last_message = 0
        self._admin.bring_up(world.add(world.add(None)))

    @property
    def timeline(self) -> int:
        return self._admin.timeline

    def _note_told(self, lsn: int) -> None:
        life = (primary := self._world.primary).node.lives[-1]
        primary.told.setdefault(life, []).append((life.now(), lsn))

    def _server(self, number: int) -> Server:
        if number == _SUBSCRIBER and self._subscriber:
            return self._subscriber.server
        standbys = self._world.standbys
        return standbys[(number - 1) % len(standbys)] if number else self._world.primary

    def name_of(self, number: int) -> str:
        return self._server(number).name

    @contextlib.contextmanager
    def _crashing(self, server: Server, at: int | None) -> Iterator[list[bool]]:
        with faults.crashing(self._world, server, at) as fired:
            yield fired
        if fired and not server.upstream:
            self.work.lose_server()

    def _kinds(self, kinds: tuple[str, ...]) -> tuple[str, ...]:
        """To turn commit timestamps off on any server removes them."""
        name, world = "track_commit_timestamp", self._world
        are_kept = world.settings.get(name) == "on" and name not in world.changed
        return (*kinds, readers.COMMIT_TIME) if are_kept else kinds

    def _client(self) -> Connection:
        return self._world.primary.node.connect()

    # ---- Work ----

    def transact(self, transactions: int) -> None:
        self._admin.bring_up(self._world.primary)
        with self._client() as connection:
            for _ in range(transactions):
                self.work.transact(connection)

    def run(self, name: str, crash_at: int | None = None, on: int = 0) -> None:
        """One of STATEMENTS, or a method of Work. With `on`, it is that standby which crashes."""
        self._admin.bring_up(self._world.primary)
        server = self._server(on)
        with self._crashing(server, crash_at), self._client() as connection:
            for statement in STATEMENTS.get(name, ()):
                connection.execute(statement)
            if name not in STATEMENTS:
                getattr(self.work, name.replace(" ", "_"))(connection)
            if on and server.node.is_ready():
                self._world.wait(server, lambda: False, rest=3)

    def random_sql(self, topic: str, seed: int, crash_at: int | None = None, on: int = 0) -> None:
        world, server = self._world, self._server(on)
        self._admin.bring_up(world.primary)
        with self._crashing(server, crash_at):
            world.sql.run(world.primary.node, topic, seed, TURNS)
            self._flush()
            if on and server.node.is_ready():
                world.wait(server, lambda: False, rest=3)

    def watch(self, number: int, topic: str, seed: int) -> None:
        """After each statement, that standby is read with an old snapshot and with a new one."""
        world, standby = self._world, self._server(number or 1)
        self._admin.bring_up(standby)
        # Those of transactions that a crash has ended may stay for a while.
        stale = self._readers.ask(standby, readers.EXCLUSIVE_LOCKS)
        with readers.OldSnapshot(standby) as old:

            def check() -> None:
                is_idle = self._readers.ask(world.primary, readers.RUNNING) == set()
                self._await_replay(standby)
                old.check(self._readers.ask(world.primary, readers.SCHEMA))
                self._compare_standbys([standby])
                held = self._readers.ask(standby, readers.EXCLUSIVE_LOCKS)
                if is_idle and held and stale is not None and held - stale:
                    cause = "a standby keeps an exclusive lock after its transaction has ended"
                    where = f"on {standby.name}: relation {min(held - stale)[0]}"
                    raise Broken(f"{cause}\n{where}", "RecoveredIsPrefix")

            world.sql.run(world.primary.node, topic, seed, TURNS, check)

    def _await_replay(self, standby: Server) -> None:
        replayed = functools.partial(self.has_replayed, standby, self._flush())
        if not self._world.wait(standby, replayed, rest=10):
            self._admin.bring_up(standby)

    def keep_writing(self, by: Literal["backend", "walsender"]) -> None:
        """During the next steps. A shutdown stops the two in different ways."""
        self._admin.bring_up(primary := self._world.primary)
        replication = "database" if by == "walsender" else "off"
        where = conninfo(primary.node.folder)
        session = Connection.connect(where, dbname="postgres", replication=replication)
        self._world.callback(session.close)
        session.pgconn.send_query(_KEEPS_WRITING)

    def end_transactions(self) -> None:
        self._admin.bring_up(self._world.primary)
        self._world.sql.end_transactions(self._world.primary.node)

    def _flush(self) -> int:
        """What open transactions and asynchronous commits have done is then in the WAL."""
        primary = self._world.primary
        with self._client() as connection:
            # A second commit would only move the WAL off an edge.
            if self._flushed != (primary, primary.node.starts, edges.inserted(connection)):
                self._last_message = edges.flush(connection)
                self._flushed = primary, primary.node.starts, edges.inserted(connection)
                self._note_told(self._last_message)
        self._check_archiving()
        return self._last_message

    def _check_archiving(self) -> None:
        world, primary = self._world, self._world.primary
        if world.archive:
            [flushed] = ask(primary.node, "SELECT pg_current_wal_flush_lsn() - '0/0'")
            base = bytes(world.base.image.files[layout.CONTROL_FILE])
            own = range(primary.promoted_at or layout.checkpoint_and_redo(base)[1], flushed)
            archive.check_primary(world.archive, primary, self.timeline, own, world.base.layout)
            primary.archives_from = primary.archives_from or flushed

    def read(self, number: int) -> None:
        if (server := self._server(number)).is_open():
            with server.node.connect() as connection:
                self.work.read(connection)

    def to_edge(self, of: Literal["wal", "xids", "multixacts"], *where: str | int) -> None:
        self._admin.bring_up(self._world.primary)
        with self._client() as connection:
            getattr(edges, f"of_{of}")(connection, *where)
        if of == "wal":
            self._flush()

    def resize(self, blocks: int) -> None:
        """The table `segments` gets so many past its first file."""
        self._admin.bring_up(self._world.primary)
        with self._client() as connection:
            edges.resize_segments(connection, blocks)

    def checkpoint(self, number: int, crash_at: int | None = None) -> None:
        """A restartpoint follows a checkpoint of the primary."""
        server = self._server(number)
        if number:
            self.checkpoint(0)
        self._admin.bring_up(server)
        with self._crashing(server, crash_at), server.node.connect() as connection:
            connection.execute("CHECKPOINT")

    # ---- Mishaps ----

    def stop(self, number: int, how: Stop, crash_at: int | None = None) -> None:
        server = self._server(number)
        with self._crashing(server, crash_at if server.is_up else None):
            self._world.stop(server, how)
        if not number:
            self.work.lose_server()
        elif (primary := self._world.primary.node).is_ready():
            [server.stopped_below] = ask(primary, "SELECT pg_current_wal_insert_lsn() - '0/0'")

    def restart(
        self, number: int, how: Stop | Literal["process"], crash_at: int | None = None
    ) -> None:
        """Here it is the recovery that may crash."""
        server, before, xid = self._server(number), readers.Reading(), 0
        is_clean = how.startswith("fast") and not crash_at
        read = functools.partial(
            self._readers.read, server, self._kinds(readers.EVERYTHING), is_clean
        )
        if not number and server.is_up:
            [xid] = ask(server.node, _NEXT_XID)
            self._flush()
            before = read()
        if how != "process":
            self.stop(number, how)
        elif server.is_open() and not (number and self._world.sql.may_have_overflowed()):
            faults.crash_a_process(self._world, server)
            if not number:
                self.work.lose_server()
            crash_at = None
        else:
            self.stop(number, "immediate")
        if server.fork == "certain":
            return
        with self._crashing(server, crash_at):
            if number:
                self._admin.launch(server)
                self._world.wait(server, lambda: not server.node.pid, rest=3)
            else:
                self._admin.bring_up(server)
        if before:
            self._admin.bring_up(server)
            cause = "the primary differs from what clients saw before its restart"
            readers.compare(before, read(), cause, "AckedCommitsSurvive", lasts=not is_clean)
            if (now := ask(server.node, _NEXT_XID)[0]) < xid:
                cause = f"the primary's xids have gone back in its restart\nfrom {xid} to {now}"
                raise Broken(cause, "RecoveredIsPrefix")

    def lag(self, number: int, how: Literal["disconnect", "pause"]) -> None:
        """Until it is next asked to catch up."""
        server = self._server(number or 1)
        if how == "disconnect":
            self._world.disconnect(server)
        elif self._world.primary.node.is_ready() and server.is_open():
            # Inside a transaction that has locked a catalog, nobody could tell it to resume.
            self._await_replay(server)
            ask(server.node, "SELECT count(pg_wal_replay_pause())")

    def stall_archivers(self) -> None:
        self._world.stall_archivers(True)

    # ---- Following ----

    def catch_up(self) -> None:
        """Every server comes up, and must have the rows that the clients' commits explain."""
        primary = self._world.primary
        self._admin.bring_up(primary)
        self._flush()
        if self._subscriber:
            self._subscriber.compare()
        # To come up, a standby may need the primary's transactions to end.
        for server in self._world.standbys:
            self._admin.bring_up(server)
        self._compare_standbys(self._world.standbys)
        for server in [primary, *self._world.standbys]:
            ledger = self.work.ledger(promising=True)
            try:
                read = functools.partial(tables.read, side_tables=ledger.side_tables())
                wrong = ledger.judge(0, read_from(server.node, read))
            except tables.Damaged as damage:
                raise Broken(f"on {server.name}: {damage}", "RecoveredIsPrefix") from damage
            if wrong:
                raise Broken(f"on {server.name}: {wrong.cause}", wrong.property, promised=True)
        # WAL that this had cost would have been missed by now.
        self._world.facts.discard(RENAMING)

    def _compare_standbys(self, standbys: list[Server]) -> None:
        kinds = self._kinds(readers.REPLICATED)
        wanted = self._readers.read(self._world.primary, kinds)
        locks = self._readers.ask(self._world.primary, readers.EXCLUSIVE_LOCKS) or set()
        for server in standbys:
            cause = "a standby that has caught up differs from the primary"
            got = self._readers.read(server, kinds)
            readers.compare(wanted, got, f"{cause}\non {server.name}", "RecoveredIsPrefix")
            held = self._readers.ask(server, readers.EXCLUSIVE_LOCKS)
            if held is not None and (lacking := locks - held):
                prepared = self._readers.ask(self._world.primary, readers.PREPARED_LOCKS) or set()
                holder = "a prepared transaction" if lacking <= prepared else "the primary"
                cause = f"a standby lacks an exclusive lock that {holder} holds"
                where = f"on {server.name}: relation {min(lacking)[0]}"
                since = "\nIts redo began at a shutdown checkpoint." * server.began_at_a_shutdown
                raise Broken(f"{cause}\n{where}{since}", "RecoveredIsPrefix")

    def has_replayed(self, server: Server, lsn: int) -> bool:
        """The record that starts there."""
        asked = f"SELECT pg_last_wal_replay_lsn() > '{lsn_text(lsn)}'"
        return self._readers.ask(server, asked) == {(True,)}

    def subscribe(self, options: str) -> None:
        """With those of CREATE SUBSCRIPTION. It must be the first verb, and no failover follow."""
        self._subscriber = Subscriber(self._world, self._admin, options)

    def publish(self) -> None:
        if self._subscriber:
            self._subscriber.add_table()
