"""The verbs that streaming scenarios are written in."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from random import Random
from typing import Any, Literal

import psycopg

from walproof.cluster.node import SEGMENT_SIZE, Node, conninfo
from walproof.crash import journal
from walproof.crash.disk import nothing_survives
from walproof.errors import NoVerdict
from walproof.pg.finding import Finding, shows_damage
from walproof.pg.io.layout import parse_lsn
from walproof.pg.run.topology import Topology
from walproof.pg.streaming import clients, plain_client
from walproof.pg.streaming.clients import Clients
from walproof.pg.streaming.inspector import Inspector
from walproof.pg.streaming.watcher import BRIEF_REST, LONG_REST, Watcher
from walproof.pg.workloads.bookkeeper import Bookkeeper
from walproof.traces.replication import Awaited, Level

_NUDGES = 20
# The filler in an unflushed tail, and room for that tail with its page images.
_TAIL_BYTES = 120_000
_ROOM_FOR_TAIL = SEGMENT_SIZE // 2
_SHORT_OF_SEGMENT_END = 24_000


class Stalled(NoVerdict):
    """The scenario cannot go on. The trace says whether a server is to blame."""


class Pair:
    """A running primary, and whatever the scenario starts beside it. Nodes go by name."""

    def __init__(
        self,
        nodes: Topology,
        books: Bookkeeper,
        pool: Executor,
        random: Random,
        found: list[Finding],
    ) -> None:
        self._nodes, self._observer, self._books = nodes, nodes.observer, books
        self._watcher = Watcher(nodes)
        self._clients = Clients(self._observer, books, pool, random, self._watcher.look)
        self._inspector = Inspector(books, found)
        # What was not put to the test, though the scenario went on.
        self._doubts: list[str] = []
        self._disconnected: set[str] = set()
        # The primary or, after a failover, the promoted standby.
        self._writer = nodes.servers["primary"]

    def begin(self) -> None:
        """For the runner, before the scenario's own verbs."""
        self._start_server("primary")
        if int(str(self._writer.ask("SHOW max_wal_senders"))) < 2:
            raise NoVerdict("max_wal_senders is too low to stream; give --scenario 'storage-*'")
        if slot := self._nodes.scenario.slot:
            self._writer.ask("SELECT 1 FROM pg_create_physical_replication_slot(%s, true)", slot)

    def end(self) -> list[str]:
        """For the runner. Gives what the scenario did not put to the test."""
        self._watcher.look()
        idle = [name for name, proxy in self._nodes.proxies.items() if not any(proxy.furthest[1:])]
        return [*self._doubts, *(f"the {name} never streamed" for name in idle)]

    def start(self, name: str) -> None:
        """Starts `standby`, `cascade` or `receivewal`, or a server that is down."""
        if name == "receivewal":
            self._nodes.add_receivewal()
        else:
            self._start_server(name)
        for follower, proxy in self._nodes.proxies.items():
            if follower not in self._disconnected:
                proxy.mend()
        self._settle()

    def _start_server(self, name: str) -> None:
        node = self._nodes.start(name)
        session = node.keep_connection()
        session.execute("SET synchronous_commit = local")
        node.session = session

    def run(self, statement: str, on: str = "primary") -> None:
        try:
            self._nodes.servers[on].run(statement)
        except psycopg.Error as error:
            if shows_damage(error):
                raise
            raise NoVerdict(f"the scenario's statement failed: {statement}\n{error}") from error

    # ---- Work ----

    def commit(self, transactions: int = 1, level: Level = "local", rows: int = 4) -> None:
        self.begin_commit(transactions, level, rows)
        self.finish_commits()

    def begin_commit(
        self, transactions: int = 1, level: Level = "local", rows: int = 4, filler: int = 0
    ) -> None:
        """Goes as far as the servers let it."""
        self._clients.begin(self._writer, transactions, level, rows, filler)
        self._wait(lambda: self._clients.are_done() or self._spinning(), BRIEF_REST)

    def finish_commits(self, alone: bool = False) -> None:
        if not self._await(self._clients.are_done, "commit", alone):
            raise Stalled("a commit does not return")

    def catch_up(self, alone: bool = False) -> bool:
        """Waits for the standbys to apply all that is flushed now."""
        flushed = self._writer.lsn("pg_current_wal_flush_lsn()")
        names = frozenset(node.name for node in self._standbys())

        def done() -> bool:
            return all(self._watcher.applied.get(name, 0) >= flushed for name in names)

        self._watcher.look()
        return self._await(done, "replay", alone, flushed, nodes=names)

    def next_segment(self) -> None:
        self._writer.run(f"{clients.filler(1)}; SELECT pg_switch_wal()")

    # ---- Holding things up ----

    @contextlib.contextmanager
    def holding(
        self, name: str, calls: Literal["writes", "syncs", "replay"]
    ) -> Iterator[Callable[[], object]]:
        """That server's WAL writes, WAL syncs or replay wait. Yields a test of whether any does."""
        node = self._nodes.servers[name]
        with _holding(node, calls) as reached:
            self._observer.note("Hold", name, calls=calls)
            yield reached
            if not self._wait(reached, LONG_REST):
                self._doubts.append(f"the {name} never came to the {calls} that were to be held up")
        if node.pid:
            self._observer.note("Release", name, calls=calls)

    @contextlib.contextmanager
    def unflushed(self, across_segments: bool = False) -> Iterator[None]:
        """In the block the primary has commits that it has not flushed, and could have sent."""
        room = -self._writer.lsn("pg_current_wal_insert_lsn()") % SEGMENT_SIZE
        if across_segments:
            self._writer.run(clients.filler(max(1, room - _SHORT_OF_SEGMENT_END)))
        elif room < _ROOM_FOR_TAIL:
            self.next_segment()
        self.catch_up()
        with self.holding("primary", "syncs") as reached:
            self.begin_commit(3, "off", filler=_TAIL_BYTES // 3)
            # One that waits for a flush lets other processes know how far WAL is inserted.
            self.begin_commit(1, "local")
            self._wait(reached, LONG_REST)
            self.wake_senders()
            yield
        self.finish_commits()

    def wake_senders(self) -> None:
        """Each sender gets a reply, and so a chance to send what it would."""
        for proxy in self._nodes.proxies.values():
            proxy.wake_sender()
        self._settle()

    # ---- Mishaps ----

    def disconnect(self, name: str = "standby") -> None:
        self._disconnected.add(name)
        self._nodes.proxies[name].cut()
        self._settle()

    def reconnect(self, name: str = "standby") -> None:
        self._disconnected.remove(name)
        self._nodes.proxies[name].mend()
        self._wait(lambda: self._nodes.proxies[name].streaming, LONG_REST)
        self._settle()

    def crash(self, name: str) -> None:
        """The server's processes end at once. The OS cache stays, with all that is unsynced."""
        self._go_down(name, "Crash")

    def lose_power(self, name: str) -> None:
        """All that the server has not synced is lost."""
        self._go_down(name, "PowerLoss")
        self._nodes.lose_unsynced(name, nothing_survives)

    def shut_down_primary(self) -> None:
        """A fast shutdown, in which the primary and then the standby are slow to sync."""
        primary = self._nodes.servers["primary"]
        connected = frozenset(node.name for node in self._standbys())
        # The checkpoint's must be the next flush.
        self._nudge()
        self.catch_up()
        self._observer.note("BeginShutdown", "primary")

        def finishes(rest: int) -> bool:
            if finished := self._wait(lambda: not primary.pid, rest):
                primary.shut_down()
                self._go_down("primary", "FinishShutdown", nodes=connected)
            return finished

        with self.holding("standby", "syncs"):
            with self.holding("primary", "syncs") as reached:
                with self._observer.lock:
                    primary.begin_shutdown()
                self._wait(reached, LONG_REST)
                self.wake_senders()
            if finishes(BRIEF_REST):
                return
        if not finishes(LONG_REST):
            self._observer.note("Rest", "primary", awaited="shutdown")
            raise Stalled("the primary does not shut down")

    def fail_over(self) -> None:
        """With the primary down, promotes the standby and checks its tables."""
        assert not self._writer.session
        standby = self._nodes.servers["standby"]
        followers = frozenset(self._nodes.servers.keys() & {"cascade"})
        self._observer.note("BeginPromotion", "standby", nodes=followers)
        standby.recovering, standby.promoted = False, True
        standby.run("SELECT pg_promote(wait => false)")
        if not self._wait(lambda: not standby.ask("SELECT pg_is_in_recovery()"), LONG_REST):
            self._observer.note("Rest", "standby", awaited="promotion")
            raise Stalled("the standby is not promoted")
        self._observer.note("Promote", "standby", _switch_point(standby))
        self._writer = standby
        self._inspector.after_failover(standby)

    # ---- Checks beside the trace's ----

    def compare(self) -> None:
        """The writer must have the clients' commits, and each standby the same rows as it."""
        self._nudge()
        if not (caught_up := self.catch_up()):
            self._doubts.append("a standby did not catch up, so its rows were not compared")
        self._inspector.compare(self._writer, self._standbys() if caught_up else [])

    def await_handed_on(self) -> None:
        """Waits for pg_receivewal to have all flushed WAL, and the archive each full segment."""
        flushed = self._writer.lsn("pg_current_wal_flush_lsn()")
        last_full = self._writer.ask(
            "SELECT pg_walfile_name(%s::pg_lsn - %s)", f"0/{flushed:X}", SEGMENT_SIZE
        )
        receivewal = self._nodes.proxies.get("receivewal")

        def done() -> bool:
            return (
                receivewal.furthest[2] >= flushed
                if receivewal
                else last_full in self._watcher.archived
            )

        if not self._wait_with_nudges(done):
            raise Stalled(
                f"{'pg_receivewal' if receivewal else 'the archive'} does not get the WAL"
            )

    def recycle(self) -> None:
        """A checkpoint, which must remove some WAL."""
        oldest = self._watcher.oldest_segment(self._writer)
        self.run("CHECKPOINT")
        self._watcher.look()
        if self._watcher.oldest_segment(self._writer) == oldest:
            raise NoVerdict("the primary removed no WAL, so the slot was not put to the test")

    def read_as_plain_client(self) -> None:
        """Streams the current segment, knowing only the documented protocol."""
        flushed = self._writer.lsn("pg_current_wal_flush_lsn()")
        name = self._writer.ask("SELECT pg_walfile_name(%s::pg_lsn)", f"0/{flushed:X}")
        with plain_client.streaming(conninfo(self._writer.folder), flushed - 1) as client:
            if not self._wait(lambda: client.has(flushed), LONG_REST):
                raise Stalled("a replication client does not get the WAL")
            client.compare(self._writer.data / "pg_wal" / str(name), flushed)
        if client.fault:
            cause = f"a client that knows the documented protocol fails: {client.fault}"
            self._inspector.found.append(Finding("StreamFollowsProtocol", cause))

    # ---- Waiting ----

    def _standbys(self) -> list[Node]:
        """Those that can be expected to keep up."""
        up = [node for node in self._nodes.servers.values() if node.session and node.recovering]
        return [node for node in up if node.name not in self._disconnected]

    def _go_down(self, name: str, action: str, **details: Any) -> None:
        node = self._nodes.servers[name]
        for proxy in self._nodes.lines_of(name):
            proxy.cut()
        with self._observer.lock:
            node.session = None
        node.halt()
        if node is self._writer:
            self._clients.lose_server()
        self._observer.note(action, name, **details)
        self._settle()

    def _await(
        self, done: Callable[[], object], awaited: Awaited, alone: bool, *lsns: int, **details: Any
    ) -> bool:
        """Unless `alone`, other commits follow, and only a stall that outlasts them is noted."""
        if alone and not self._wait(done, LONG_REST):
            self._observer.note("Rest", "primary", *lsns, awaited=awaited, **details)
        if not (finished := self._wait_with_nudges(done)):
            self._observer.note("Rest", "primary", *lsns, awaited=awaited, **details)
        return finished

    def _wait_with_nudges(self, done: Callable[[], object]) -> bool:
        for _ in range(_NUDGES):
            if self._wait(done, BRIEF_REST):
                return True
            self._nudge()
        return self._wait(done, LONG_REST)

    def _nudge(self) -> None:
        self._writer.run(clients.filler(1))

    def _settle(self) -> None:
        self._wait(self._spinning, BRIEF_REST)
        self._watcher.look()

    def _spinning(self) -> bool:
        return any(proxy.spinning for proxy in self._nodes.proxies.values())

    def _wait(self, done: Callable[[], object], rest: int) -> bool:
        return self._watcher.wait(done, rest, lambda: self._books.returned)


@contextlib.contextmanager
def _holding(
    node: Node, calls: Literal["writes", "syncs", "replay"]
) -> Iterator[Callable[[], object]]:
    if calls != "replay":
        with journal.holding(node.lives[-1].journal, calls, "pg_wal/0") as held:
            yield held
        return
    node.run("SELECT pg_wal_replay_pause()")
    yield lambda: node.ask("SELECT pg_get_wal_replay_pause_state() = 'paused'")
    node.run("SELECT pg_wal_replay_resume()")


def _switch_point(node: Node) -> int:
    [history] = (node.data / "pg_wal").glob("*.history")
    return parse_lsn(history.read_text("utf-8").split()[1])
