"""Faults that strike a life cycle's server in mid-operation."""

import contextlib
import re
import signal
import time
from collections.abc import Iterator

import psycopg

from walproof.cluster import processes
from walproof.crash import sampling
from walproof.pg.holds.gate import Point, Refuse
from walproof.pg.io import layout
from walproof.pg.lifecycle.administrator import reconfigure
from walproof.pg.lifecycle.server import Broken, Server
from walproof.pg.lifecycle.world import World

# After a failed sync the kernel gives up the writes, and a failed removal is only a warning.
_MAY_FAIL = ("write", "truncate", "rename")
_WORSE_THAN_A_PANIC = re.compile(r"\) was terminated by signal (?!6)|^TRAP: |Sanitizer: ", re.M)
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
    node.starts, server.archives_from = node.starts + 1, None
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
        return not point.is_io

    try:
        with server.gate.kept_by(keep) if after else contextlib.nullcontext():
            yield fired
    except Exception:
        if not fired or world.harness.box.cancelled.is_set():
            raise
    world.has_struck |= bool(fired)
    if fired and mishap == "power":
        world.stop(server, world.random.choice(["immediate", "power", "power, by file"]))
    elif fired and mishap == "error":
        _after_an_error(world, server)
    elif fired:
        world.stop(server, "fast, then power")


def _after_an_error(world: World, server: Server) -> None:
    """The server may give up. If it does not, its next checkpoint must make up for the error."""
    node = server.node
    with contextlib.suppress(Broken, psycopg.Error):
        world.wait(server, lambda: False, rest=3)
        with node.connect() as connection:
            connection.execute("CHECKPOINT")
    if _WORSE_THAN_A_PANIC.search("\n".join(node.since_start())):
        raise Broken(f"{server.name} fails: {node.last_words()}")
    server.is_up = False
    world.stop(server, world.random.choice(["power", "power, by file"]))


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
