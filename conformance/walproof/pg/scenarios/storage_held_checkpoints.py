"""Each step of a checkpoint waits, while the workload goes on and moves through the WAL."""

from walproof.pg.scenarios import _broad
from walproof.pg.workload import Workload

SETTINGS = {**_broad.SETTINGS, "wal_keep_size": "0", "min_wal_size": "2MB", "max_wal_size": "4MB"}
RACES = HOLDS_CHECKPOINTS = True
EXPECTS = ("recycling",)
IMAGES = 1

_ROUNDS = 24


def drive(work: Workload) -> None:
    def go_on() -> None:
        work.run("SELECT pg_switch_wal()")
        work.transact(1, clients=1)

    work.run("SELECT pg_create_physical_replication_slot('held', true)")
    work.run("CREATE TABLE prepared (n int)")
    for _ in range(_ROUNDS):
        work.load("table", 300)
        go_on()
        work.run("BEGIN; INSERT INTO prepared VALUES (1); PREPARE TRANSACTION 'held'")
        work.shrink("table", 40)
        go_on()
        work.run("SELECT pg_replication_slot_advance('held', pg_current_wal_lsn())")
        work.run(f"{work.random.choice(('COMMIT', 'ROLLBACK'))} PREPARED 'held'")
        go_on()
        work.drop("table")
