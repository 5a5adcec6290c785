"""Random SQL on a recorded primary: with a witness, and perhaps with sabotage."""

from collections.abc import Callable

import psycopg

from walproof.cluster.node import Connection, Node
from walproof.pg.holds.sabotage import Sabotage
from walproof.pg.workloads.random_sql import RandomSql
from walproof.pg.workloads.witness import Witness

_TERMINATED = "57P01"


class WitnessedSql:
    def __init__(
        self, node: Node, session: Callable[[], Connection], sabotage: Sabotage | None
    ) -> None:
        self.witness = Witness(session, node.lives[-1].now, self._strikes)
        self.sql = RandomSql(self.witness.around)
        self._node, self._session, self._sabotage = node, session, sabotage
        if sabotage:
            self.sql.sabotage, node.met_full_disk = sabotage.during, True

    def run(self, topic: str, seed: int, turns: int, restart: Callable[[], None]) -> None:
        strikes = self._strikes()
        try:
            self.sql.run(self._node, topic, seed, turns)
            self._session().execute("SELECT")
        except psycopg.Error as error:
            if self._strikes() == strikes:
                raise
            # In a critical section an error is a PANIC. A session may end later than its statement.
            if self._node.failed():
                restart()
            elif error.sqlstate not in (None, _TERMINATED):
                raise
            self.witness.after_crash()

    def doubts(self) -> list[str]:
        errors = [line for line in self.sql.transcript if line.startswith("-- ERROR")]
        if 2 * len(errors) > sum(line.startswith("/*") for line in self.sql.transcript):
            return [f"most statements of the random SQL failed, the last with {errors[-1][3:-1]}"]
        if self._sabotage and not self._sabotage.was_reached:
            return ["no statement came to a place where it could be made to fail"]
        return []

    def _strikes(self) -> int:
        return len(self._sabotage.struck) if self._sabotage else 0
