"""Random SQL on a recorded primary: with a witness and perhaps with sabotage, or with a rival."""

from collections.abc import Callable
from random import Random

import psycopg

from walproof.cluster.node import Connection
from walproof.pg.holds.rivalry import Rivalry
from walproof.pg.holds.sabotage import Sabotage
from walproof.pg.run.topology import Topology
from walproof.pg.workloads.random_sql import RandomSql
from walproof.pg.workloads.rival import Rival
from walproof.pg.workloads.witness import Witness

_TERMINATED = "57P01"


class WitnessedSql:
    def __init__(
        self,
        nodes: Topology,
        session: Callable[[], Connection],
        tell: Callable[[str], None],
        striker: Sabotage | Rivalry | None,
        random: Random,
    ) -> None:
        self._node = node = nodes.servers["primary"]
        self._session, self._sabotage = session, striker if isinstance(striker, Sabotage) else None
        self._rivalry = striker if isinstance(striker, Rivalry) else None
        self.witness = Witness(session, node.lives[-1].now, self._strikes)
        # The witness could not tell in which order two statements at once take effect.
        self.sql = RandomSql() if self._rivalry else RandomSql(self.witness.around)
        self.sql.tell = tell
        nodes.callback(self.sql.close)
        if isinstance(striker, Sabotage):
            self.sql.sabotage, node.met_full_disk = striker.during, True
        elif striker:
            rival = Rival(self.sql, striker, random, node, nodes.servers.get("standby"))
            self.sql.rival = rival.against
            nodes.callback(rival.close)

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
        if self._rivalry and not self._rivalry.was_reached:
            return ["no statement came to a place where a rival could cut in"]
        return []

    def _strikes(self) -> int:
        return len(self._sabotage.struck) if self._sabotage else 0
