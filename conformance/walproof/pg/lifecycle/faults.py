"""Faults that strike a life cycle's server in mid-operation."""

import contextlib
import re
import signal
import time
from collections.abc import Iterator

import psycopg

from walproof.cluster import processes
from walproof.cluster.node import StartFailed
from walproof.crash import sampling
from walproof.pg.finding import shows_damage
from walproof.pg.holds.gate import Point, Refuse
from walproof.pg.io import layout
from walproof.pg.lifecycle.administrator import reconfigure
from walproof.pg.lifecycle.server import Broken, Server
from walproof.pg.lifecycle.world import World

# After a failed sync the kernel gives up the writes, and a failed removal is only a warning.
_MAY_FAIL = ("write", "truncate", "rename")
# A new segment's failed rename is only logged, and it is the open after it that panics.
_INJECTED = re.compile('No space left on device|Input/output error|could not open file "pg_wal/')
_SECONDS_FOR_SIGNALS = 0.05


def crash_a_process(world: World, server: Server) -> None:
    """The postmaster lives on, with all that it remembers, and starts the others anew."""
    node = server.node
    with node.connect() as connection:
        reconfigure(connection, "SET restart_after_crash = on")
    heard = len(node.since_start())
    processes.terminate(node.pid or 0, "checkpointer", signal.SIGQUIT)

    def is_back() -> bool:
        """Its lock file says all along that it is ready."""
        if not any("reinitializing" in line for line in node.since_start()[heard:]):
            return False
        with contextlib.suppress(psycopg.OperationalError), node.connect():
            return True
        return False

    if not world.wait(server, is_back):
        raise Broken(f"{server.name} does not come to accept connections: {world.words(server)}")
    node.starts, server.archives_from, world.has_crashed = node.starts + 1, None, True
    node.roles |= processes.roles(node.pid or 0)
    server.began_at_a_shutdown = world.begins_at_a_shutdown(node)


@contextlib.contextmanager
def crashing(world: World, server: Server, after: int | None) -> Iterator[list[bool]]:
    """`world.mishap` strikes at that change to its files. The list then says that it is down."""
    fired: list[bool] = []
    changes, node, mishap = _Changes(after), server.node, world.mishap

    def keep(point: Point) -> bool:
        can_strike = mishap != "error" or point.call in _MAY_FAIL
        if can_strike and not fired and changes.is_the_one(point):
            fired.append(True)
            if mishap == "error":
                node.met_full_disk = True
                raise Refuse
            node.signal(signal.SIGQUIT if mishap == "power" else signal.SIGINT)
            time.sleep(_SECONDS_FOR_SIGNALS * (mishap == "shutdown"))
        while fired and mishap == "power" and processes.exists(point.pid):
            time.sleep(0.005)
        return bool(fired) or not point.is_io

    try:
        with server.gate.kept_by(keep) if after else contextlib.nullcontext():
            yield fired
    except (Broken, StartFailed, psycopg.Error) as error:
        if (
            not fired
            or world.harness.box.cancelled.is_set()
            or not _is_due_to(world, server, error)
        ):
            raise
    if fired:
        world.has_struck = True
        _see_it_down(world, server)


def _is_due_to(world: World, struck: Server, error: Exception) -> bool:
    """Whether the error says no more than that the server has gone, or could not write."""
    if isinstance(error, psycopg.Error):
        # A statement's ordinary error may be the last thing that a dying session says.
        is_harmless = _has_gone(error) or not shows_damage(error)
        is_injected = world.mishap == "error" and bool(_INJECTED.search(str(error)))
        return is_harmless or is_injected or "checkpoint" in str(error)
    return isinstance(error, StartFailed) or str(error).startswith(f"{struck.name} fails")


def _has_gone(error: psycopg.Error) -> bool:
    return not error.sqlstate or error.sqlstate.startswith(("08", "57P"))


def _see_it_down(world: World, server: Server) -> None:
    node = server.node
    if world.mishap == "power":
        world.stop(server, world.random.choice(["immediate", "power", "power, by file"]))
        return
    if world.mishap == "error":
        _checkpoint_if_it_lives(world, server)
    elif node.pid:
        world.stop(server, "fast")
    # It may give up over the error, but over nothing else.
    if node.crashed() and not _is_a_panic_over_the_error(node.last_words()):
        raise Broken(f"{server.name} fails: {node.last_words()}")
    server.is_up = False
    world.stop(server, world.random.choice(["power", "power, by file"]))


def _is_a_panic_over_the_error(words: str) -> bool:
    return words.startswith("PANIC") and bool(_INJECTED.search(words))


def _checkpoint_if_it_lives(world: World, server: Server) -> None:
    """That must make up for the error."""
    with contextlib.suppress(Broken):
        world.wait(server, lambda: False, rest=3)
    try:
        if server.is_open():
            with server.node.connect() as connection:
                connection.execute("CHECKPOINT")
    except psycopg.Error as error:
        if not _has_gone(error):
            cause = f"{server.name} cannot make a checkpoint after a passing I/O error"
            raise Broken(f"{cause}\n{error}") from error


@contextlib.contextmanager
def slow_checkpoint(world: World, server: Server, after: int | None) -> Iterator[None]:
    """One begins, and waits at that change until the block ends, or for a second."""
    if not after or not server.is_open():
        yield
        return
    changes, until = _Changes(after), list[float]()

    def keep(point: Point) -> bool:
        if point.role == "checkpointer" and changes.is_the_one(point):
            until.append(time.monotonic() + 1)
            while time.monotonic() < until[0]:
                time.sleep(0.005)
        return not point.is_io

    with server.gate.kept_by(keep), contextlib.closing(server.node.connect()) as session:
        session.pgconn.send_query(b"CHECKPOINT")
        world.wait(server, lambda: until, rest=5)
        try:
            yield
        finally:
            until[:1] = [0]


class _Changes:
    """Counts the changes to files that matter, and a run of writes as one."""

    def __init__(self, wanted: int | None) -> None:
        self._left, self._last = wanted or 0, ""

    def is_the_one(self, point: Point) -> bool:
        if not point.is_io or layout.is_dispensable(point.subject):
            return False
        change = f"{point.call} {sampling.kind_of(point.subject)}"
        if change == self._last:
            return False
        self._left, self._last = self._left - 1, change
        return self._left == 0
