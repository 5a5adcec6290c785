"""Adds the checkpoints and evictions that a script lacks, between its commits."""

import contextlib
import math
from random import Random

import psycopg

from walproof.cluster.node import Connection, Node

LARGE_CATALOGS = ("pg_proc", "pg_attribute", "pg_description")

# Enough turns of the clock hand to wear out any usage count.
_EVICTING_READS = 6
_LARGEST_CHANCE = 0.25
# The nth commit is followed by an eviction, and by a checkpoint, with a chance of these over n.
_EVICTIONS, _CHECKPOINTS = 6, 1.5


def evict(connection: Connection, catalogs: tuple[str, ...] = ("pg_proc",)) -> None:
    """Reads push every page out of a pool that is smaller than those catalogs together."""
    # They are frozen, so stay clean. A scan by row address uses no ring of buffers.
    blocks = "generate_series(0, (737280 / current_setting('block_size')::int)) block"
    addresses = f"ARRAY(SELECT format('(%s,1)', block)::tid FROM {blocks})"
    for _ in range(_EVICTING_READS):
        for catalog in catalogs:
            connection.execute(f"SELECT count(*) FROM {catalog} WHERE ctid = ANY ({addresses})")


class Disturber:
    def __init__(
        self, primary: Node, standby: Node | None, random: Random, tires: bool = True
    ) -> None:
        self._checkpoints = _CHECKPOINTS if tires else math.inf
        self._primary, self._standby, self._random = primary, standby, random
        self._commits = 0

    def after_commit(self) -> None:
        """Ever more rarely, so that a long workload is not slowed down."""
        self._commits += 1
        evicts, checkpoints = (
            self._random.random() < min(_LARGEST_CHANCE, often / self._commits)
            for often in (_EVICTIONS, self._checkpoints)
        )
        # The workload may have locked a catalog, or be dropping the database.
        with contextlib.suppress(psycopg.Error):
            if evicts or self._commits == 1:
                self.evict()
            if checkpoints:
                self.checkpoint(restartpoint=True)

    def evict(self) -> None:
        with self._primary.connect() as connection:
            connection.execute("SET lock_timeout = 100; SET enable_seqscan = off; SET jit = off")
            evict(connection, LARGE_CATALOGS)

    def checkpoint(self, restartpoint: bool = False) -> None:
        for node in filter(None, (self._primary, self._standby if restartpoint else None)):
            with node.connect() as connection:
                connection.execute("CHECKPOINT")
