"""A target of point-in-time recovery, with a commit on either side of it."""

from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Literal

from walproof.cluster.node import Connection
from walproof.pg.lifecycle import readers
from walproof.pg.lifecycle.server import Broken, Server

Kind = Literal["name", "xid", "lsn", "time"]

_SHARE_PREPARED = 0.4


@dataclass(frozen=True)
class Target:
    # The last one before it.
    backup: Path
    name: str
    settings: dict[str, str]
    # What clients saw there.
    reading: readers.Reading

    def check(self, clients: readers.Readers, recovered: Server) -> None:
        sides = clients.ask(recovered, f"SELECT side FROM targets WHERE name = '{self.name}'")
        if sides not in (None, {("before",)}):
            missed = "goes past" if sides else "stops short of"
            raise Broken(f"a recovery {missed} its target\n{self.settings}", "RecoveredIsPrefix")
        cause = "a recovery to a target differs from what clients saw there"
        got = clients.read(recovered, readers.REPLICATED)
        readers.compare(self.reading, got, cause, "RecoveredIsPrefix")
        # The recovery may have stopped between the two records of the commit after the target.
        if clients.ask(recovered, "SELECT FROM pg_prepared_xacts WHERE gid = 'target'"):
            with recovered.node.connect() as connection:
                connection.execute("ROLLBACK PREPARED 'target'")


def mark(
    connection: Connection, by: Kind, backup: Path, reading: readers.Reading, random: Random
) -> Target:
    name, inclusive = f"point_{random.getrandbits(32)}", random.choice(["on", "off"])
    connection.execute("CREATE TABLE IF NOT EXISTS targets (name text, side text)")
    note = "INSERT INTO targets VALUES (%s, %s) RETURNING xmin::text"

    def commit(side: str) -> str:
        """Its record may be that of a COMMIT PREPARED."""
        is_prepared = random.random() < _SHARE_PREPARED
        connection.execute("BEGIN")
        [(xid,)] = connection.execute(note, [name, side])
        connection.execute("PREPARE TRANSACTION 'target'" if is_prepared else "COMMIT")
        if is_prepared:
            connection.execute("COMMIT PREPARED 'target'")
        return str(xid)

    before = commit("before")
    [(lsn,)] = connection.execute("SELECT pg_create_restore_point(%s)::text", [name])
    [(now,)] = connection.execute("SELECT to_char(now(), 'YYYY-MM-DD HH24:MI:SS.USOF')")
    after = commit("after")
    place = {"name": name, "xid": before if inclusive == "on" else after, "lsn": lsn, "time": now}
    settings = {f"recovery_target_{by}": place[by], "recovery_target_inclusive": inclusive}
    return Target(backup, name, settings, reading)
