"""Whatever follows from an asynchronous commit or a nextval must wait for its WAL."""

from walproof.pg.workload import Workload

SETTINGS = {"shared_buffers": "512kB", "wal_writer_delay": "10s", "autovacuum": "off"}
# With checksums, the first hint on a page writes WAL.
CHECKSUMS = False
LOSES_WAL = True
IMAGES = 24

_AFTERWARDS = (
    # It sets hints and prunes nothing, so it writes no WAL whose flush would cover the commit.
    """SELECT count(*) FROM later WHERE ctid = ANY (ARRAY(
       SELECT format('(%s,%s)', n % 8, n / 8 + 1)::tid FROM generate_series(0, 999) n))""",
    "VACUUM later",
    "CHECKPOINT",
)
_CHANGES = (
    "INSERT INTO later SELECT generate_series(1, 300)",
    "DELETE FROM later WHERE n > 100",
    "UPDATE later SET n = -n",
    "TRUNCATE later; INSERT INTO later VALUES (0)",
)


def drive(work: Workload) -> None:
    work.run("CREATE TABLE later (n int)")
    for change in _CHANGES:
        for statement in _AFTERWARDS:
            work.run(f"BEGIN; SET LOCAL synchronous_commit = off; {change}")
            # Then no flush of the change covers its commit, and no page image undoes a hint.
            work.checkpoint()
            work.run("COMMIT")
            work.run(statement)
            work.evict()
            work.transact(1, clients=1)
        work.take_values(20)
    work.take_values(40)
