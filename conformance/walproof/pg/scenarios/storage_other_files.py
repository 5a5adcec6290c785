"""The files that other scenarios leave alone are written, and a checkpoint passes their WAL."""

from walproof.pg import promises
from walproof.pg.workload import Workload

SETTINGS = {"max_prepared_transactions": "2", "track_commit_timestamp": "on"}

# A database can be copied only while nobody else uses it. And stock PostgreSQL 18 may fail to start
# if power fails between the making of an unlogged table and the next checkpoint.
PRELUDE = (
    "CREATE DATABASE copied_by_file TEMPLATE postgres STRATEGY file_copy",
    "CREATE DATABASE copied_by_wal TEMPLATE postgres STRATEGY wal_log",
    "CREATE UNLOGGED TABLE unlogged (key int PRIMARY KEY)",
    promises.TABLES,
    "CHECKPOINT",
)


def drive(work: Workload) -> None:
    work.run("INSERT INTO unlogged SELECT key FROM items")
    work.load("shared", 20)
    promises.make_all(work.run)
    # The old rows are then dead only by the word of a multixact.
    work.run(
        "BEGIN; SELECT FROM side_shared FOR SHARE;"
        "SAVEPOINT other_xid; UPDATE side_shared SET key = key; COMMIT"
    )
    # Only the relation maps say where these catalogs' files are.
    work.run("VACUUM FULL pg_class, pg_authid")
    work.run("CHECKPOINT")
    work.transact(40, clients=1)
