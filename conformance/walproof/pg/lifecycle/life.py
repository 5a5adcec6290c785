"""The verbs that life cycles are written in. Each does something sensible in any state.

A server goes by a number: 0 is the primary of the moment, 1 and 2 are its standbys, and 3 is
its subscriber.
`crash_at` makes power fail at that change to the server's files, if the verb makes so many.
"""

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import Literal

from walproof.cluster.node import Connection
from walproof.pg.finding import RENAMING
from walproof.pg.io.layout import lsn_text
from walproof.pg.lifecycle import faults, readers, target
from walproof.pg.lifecycle.administrator import Administrator, ask, despite_conflicts
from walproof.pg.lifecycle.server import Broken, Server
from walproof.pg.lifecycle.subscriber import Subscriber
from walproof.pg.lifecycle.work import STATEMENTS, Work
from walproof.pg.lifecycle.world import STANDBY, Stop, World
from walproof.pg.workloads import edges, tables
from walproof.pg.workloads.sql_topics import TOPICS

_MOST_SERVERS = _SUBSCRIBER = 3
_TURNS = 16
_WAITS_FOR_A_BACKUP = re.compile("(DROP|ALTER) DATABASE|DROP TABLESPACE")
# With its epoch.
_NEXT_XID = "SELECT txid_snapshot_xmax(txid_current_snapshot())"
# It changes every page, and no row that the ledger knows.
_DIVERGING = """UPDATE items SET stamp = stamp
                WHERE key IN (SELECT key FROM items FOR UPDATE SKIP LOCKED)"""


class Life:
    """It begins with a primary, and a standby that has caught up."""

    def __init__(self, world: World) -> None:
        self.work, self._world = Work(world.random, self._note_told), world
        self._admin, self._readers = Administrator(world), world.enter_context(readers.Readers())
        self._mark: target.Target | None = None
        self._subscriber: Subscriber | None = None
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
            world.sql.run(world.primary.node, topic, seed, _TURNS)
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

            world.sql.run(world.primary.node, topic, seed, _TURNS, check)

    def _await_replay(self, standby: Server) -> None:
        replayed = functools.partial(self.has_replayed, standby, self._flush())
        if not self._world.wait(standby, replayed, rest=10):
            self._admin.bring_up(standby)

    def end_transactions(self) -> None:
        self._admin.bring_up(self._world.primary)
        self._world.sql.end_transactions(self._world.primary.node)

    def _flush(self) -> int:
        """What open transactions and asynchronous commits have done is then in the WAL."""
        emit = "SELECT pg_logical_emit_message(true, 'walproof', '') - '0/0'"
        [lsn] = ask(self._world.primary.node, emit)
        self._note_told(lsn)
        return lsn

    def read(self, number: int) -> None:
        if (node := self._server(number).node).is_ready():
            with node.connect() as connection:
                self.work.read(connection)

    def to_edge(self, of: Literal["wal", "xids", "multixacts"], *where: str | int) -> None:
        self._admin.bring_up(self._world.primary)
        with self._client() as connection:
            getattr(edges, f"of_{of}")(connection, *where)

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

    def restart(
        self, number: int, how: Stop | Literal["process"], crash_at: int | None = None
    ) -> None:
        """Here it is the recovery that may crash."""
        server, before, xid = self._server(number), readers.Reading(), 0
        is_clean = how.startswith("fast") and not crash_at
        read = functools.partial(self._readers.read, server, readers.EVERYTHING, is_clean)
        if not number and server.is_up:
            [xid] = ask(server.node, _NEXT_XID)
            self._flush()
            before = read()
        if how != "process":
            self.stop(number, how)
        elif server.node.is_ready() and not (number and self._world.sql.may_have_overflowed()):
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
        elif server.node.is_ready():
            ask(server.node, "SELECT count(pg_wal_replay_pause())")

    def stall_archivers(self) -> None:
        self._world.stall_archivers(True)

    # ---- Administration ----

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
                wrong = ledger.judge(0, despite_conflicts(server.node, read))
            except tables.Damaged as damage:
                raise Broken(f"on {server.name}: {damage}", "RecoveredIsPrefix") from damage
            if wrong:
                raise Broken(f"on {server.name}: {wrong.cause}", wrong.property, promised=True)
        # WAL that this had cost would have been missed by now.
        self._world.facts.discard(RENAMING)

    def _compare_standbys(self, standbys: list[Server]) -> None:
        wanted = self._readers.read(self._world.primary, readers.REPLICATED)
        locks = self._readers.ask(self._world.primary, readers.EXCLUSIVE_LOCKS) or set()
        for server in standbys:
            cause = "a standby that has caught up differs from the primary"
            got = self._readers.read(server, readers.REPLICATED)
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

    def back_up(self) -> None:
        self._admin.bring_up(self._world.primary)
        self._admin.backups.take_full()

    def configure(self, name: str, value: str) -> None:
        """For each server's next start, unless the user has set it."""
        if name not in self._world.harness.settings:
            self._world.changed[name] = value

    def mark(self, by: target.Kind) -> None:
        """Notes a recovery target after the last backup, and what clients see there."""
        if not self._admin.backups.full:
            self.back_up()
        world, backup = self._world, self._admin.backups.full
        assert backup
        self._admin.bring_up(world.primary)
        self._flush()
        reading = self._readers.read(world.primary, readers.REPLICATED)
        with self._client() as connection:
            self._mark = target.mark(connection, by, backup, reading, world.random)
        self._flush()

    def go_back(self, number: int, old: Stop) -> None:
        """The primary stops, and that standby's place is taken by a recovery to the last mark."""
        world, new = self._world, self._server(number or 1)
        # Slots alone keep no WAL for a backup.
        mark = self._mark
        if not mark or mark.backup != self._admin.backups.full or world.keeping == "slots":
            return
        world.stop(world.primary, old)
        self._admin.restore_to(new, mark.backup, mark.settings)
        self.work.lose_server(self._admin.take_over(new))
        mark.check(self._readers, new)

    def clone(
        self,
        source: int,
        incremental: bool = False,
        meanwhile: str | None = None,
        crash_at: int | None = None,
        alone: Stop | None = None,
    ) -> None:
        """Adds a standby of that server, or makes the last one anew.

        With `meanwhile`, the backup stalls for random SQL on that topic, and a checkpoint. With
        `alone`, its first start has no upstream, and ends in that way or at `crash_at`.
        """
        world, upstream = self._world, self._server(source)
        if len(world.servers) < _MOST_SERVERS:
            server = world.add(upstream)
        else:
            leaves = [s for s in world.standbys if all(t.upstream is not s for t in world.servers)]
            server = next((s for s in leaves if s is not upstream), leaves[0])
            upstream = world.primary if server is upstream else upstream
        incremental &= world.settings.get("summarize_wal") == "on"

        def work() -> None:
            assert meanwhile
            avoided, world.sql.avoids = world.sql.avoids, _WAITS_FOR_A_BACKUP
            world.sql.run(world.primary.node, meanwhile, world.random.getrandbits(16), _TURNS)
            world.sql.avoids = avoided
            for each in dict.fromkeys([world.primary, server.upstream or upstream]):
                with each.node.connect() as connection:
                    connection.execute("CHECKPOINT")

        self._admin.clone(server, upstream, incremental, work if meanwhile else None)
        if alone:
            world.disconnect(server)
            with faults.crashing(world, server, crash_at):
                world.start(server)
                world.wait(server, lambda: False, rest=3)
            world.stop(server, alone)
        self._admin.launch(server)

    def abandon_promotion(self, number: int, crash_at: int) -> None:
        """The primary lives on. If the standby is still one after its crash, it must follow."""
        world, server = self._world, self._server(number or 1)
        # Others would hear of its timeline.
        if world.archive or any(each.upstream is server for each in world.servers):
            return
        self._admin.bring_up(server)
        with faults.crashing(world, server, crash_at):
            self._admin.promote(server)
        if (server.node.data / "standby.signal").exists():
            self._admin.bring_up(server)
        self._admin.clone(server, world.primary)

    def fail_over(
        self,
        number: int,
        old: Stop,
        by: Literal["promotion", "recovery", "early recovery", "backup"] = "promotion",
        crash_at: int | None = None,
        restartpoint_at: int | None = None,
        split: str | None = None,
    ) -> None:
        """The primary stops, and that server takes over. It may be the primary itself.

        `restartpoint_at` holds a restartpoint at that change to the files during the promotion.
        With `split`, the old primary stops only after it, and after one more of STATEMENTS.
        """
        world, admin, new = self._world, self._admin, self._server(number)
        if number and restartpoint_at:
            self.checkpoint(0)
        if not number or restartpoint_at or not new.caught_up_to:
            admin.bring_up(new)
        backup = admin.backups.full if by == "backup" and number else None
        had = 0 if backup or by == "early recovery" else new.caught_up_to
        if split and number:
            admin.bring_up(world.primary)
        else:
            world.stop(world.primary, old)
        if not number:
            world.reinstall(new, changes=STANDBY)
        if by != "promotion":
            admin.restore(new, backup, by == "early recovery")
        elif restartpoint_at:
            with faults.slow_checkpoint(world, new, restartpoint_at):
                admin.promote(new)
        else:
            with faults.crashing(world, new, crash_at) as fired:
                admin.promote(new)
            if fired:
                # Nobody was told that it is a primary, so it is asked again.
                world.reinstall(new, changes=STANDBY)
                admin.promote(new)
        if split and number:
            self._diverge(new, split)
            world.stop(world.primary, old)
        fork = admin.take_over(new)
        # A primary that takes over from itself has lost nothing.
        self.work.lose_server(fork if number else None)
        if number and fork < had:
            cause = f"{new.name} had replayed to {lsn_text(had)}, but forks at {lsn_text(fork)}"
            raise Broken(cause, "AckedCommitsSurvive")

    def _diverge(self, new: Server, last: str) -> None:
        """The old primary's other standbys and its archive get changes that must all be undone."""
        world = self._world
        topic = world.random.choice([each for each in TOPICS if each != "databases"])
        world.sql.run(world.primary.node, topic, world.random.getrandbits(16), _TURNS)
        with self._client() as connection:
            for statement in (_DIVERGING, *STATEMENTS[last]):
                connection.execute(statement)
        for server in world.standbys:
            if server is not new and server.node.is_ready():
                world.wait(server, lambda: False, rest=3)
