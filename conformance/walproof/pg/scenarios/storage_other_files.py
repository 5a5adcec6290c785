"""The files that other scenarios leave alone are written, and a checkpoint passes their WAL."""

from walproof.pg import promises
from walproof.pg.workload import Workload

SETTINGS = {"max_prepared_transactions": "2", "track_commit_timestamp": "on"}
# With this many, the last image is one that loses all unsynced writes.
IMAGES = 14


def prelude(run: promises.Run) -> None:
    # A database can be copied only while nobody else uses it.
    run("CREATE DATABASE copied_by_file TEMPLATE postgres STRATEGY file_copy")
    run("CREATE DATABASE copied_by_wal TEMPLATE postgres STRATEGY wal_log")
    # Stock PostgreSQL 18 can mishandle a new unlogged table, or a newly prepared transaction,
    # if power fails before the next checkpoint ends.
    run("CREATE UNLOGGED TABLE unlogged (key int PRIMARY KEY)")
    run("INSERT INTO unlogged SELECT key FROM items")
    # This puts its rows on disk, where they show if recovery fails to reset the table.
    run("VACUUM FULL unlogged")
    promises.prepare_transactions(run)
    run("CHECKPOINT")


def drive(work: Workload) -> None:
    work.run("INSERT INTO unlogged SELECT -1 - key FROM items")
    work.load("shared", 20)
    promises.make_the_rest(work.run)
    # The old rows are then dead only by the word of a multixact.
    work.run(
        "BEGIN; SELECT FROM side_shared FOR SHARE;"
        "SAVEPOINT other_xid; UPDATE side_shared SET key = key; COMMIT"
    )
    # Only the relation maps say where these catalogs' files are.
    work.run("VACUUM FULL pg_class, pg_authid")
    work.run("CHECKPOINT")
    work.transact(40, clients=1)
