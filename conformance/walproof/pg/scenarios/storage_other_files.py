"""The files that other scenarios leave alone are written, and a checkpoint passes their WAL."""

from walproof.pg.workload import Workload
from walproof.pg.workloads import other_state

SETTINGS = {"max_prepared_transactions": "2", "track_commit_timestamp": "on"}
IMAGES = 14
SWEEP = True


def prelude(run: other_state.Run) -> None:
    # A database can be copied only while nobody else uses it.
    run("CREATE DATABASE copied_by_file TEMPLATE postgres STRATEGY file_copy")
    run("CREATE DATABASE copied_by_wal TEMPLATE postgres STRATEGY wal_log")


def drive(work: Workload) -> None:
    work.run("CREATE UNLOGGED TABLE unlogged (key int PRIMARY KEY)")
    work.run("INSERT INTO unlogged SELECT key FROM items")
    # This puts its rows on disk, where they show if recovery fails to reset the table.
    work.run("VACUUM FULL unlogged")
    other_state.prepare_transactions(work.run)
    work.run("CHECKPOINT")
    work.run("INSERT INTO unlogged SELECT -1 - key FROM items")
    work.load("shared", 20)
    other_state.make_the_rest(work.run)
    # The old rows are then dead only by the word of a multixact.
    work.run(
        "BEGIN; SELECT FROM side_shared FOR SHARE;"
        "SAVEPOINT other_xid; UPDATE side_shared SET key = key; COMMIT"
    )
    # Only the relation maps say where these catalogs' files are.
    work.run("VACUUM FULL pg_class, pg_authid")
    work.run("CHECKPOINT")
    work.transact(40, clients=1)
