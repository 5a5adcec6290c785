"""State that the server keeps outside its tables: how to make some, and how to tell it survived.

A row of the table `promised` is committed after the state is made. Where that row has survived a
power loss, so must the state.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from psycopg import sql

from walproof.cluster.node import Connection
from walproof.pg.finding import Finding, Probe

Run = Callable[[str], object]

_PREPARED = "a prepared transaction"
_IS_OR_WAS_A_STANDBY = """SELECT CASE WHEN pg_is_in_recovery() THEN true
    ELSE pg_walfile_name(pg_current_wal_lsn()) NOT LIKE '00000001%' END"""


@dataclass(frozen=True)
class _Promise:
    statements: tuple[str, ...]
    # A query whose only value is true while the promise is kept.
    kept: str
    is_replicated: bool = True


def _prepare(name: str) -> str:
    return f"BEGIN; INSERT INTO noted VALUES ('{name}'); PREPARE TRANSACTION '{name}'"


_PROMISES = {
    _PREPARED: _Promise(
        (_prepare("open"), _prepare("closed")),
        "SELECT EXISTS (SELECT FROM pg_prepared_xacts WHERE gid = 'open')"
        " AND NOT EXISTS (SELECT FROM noted WHERE name = 'open')",
    ),
    "the commit of a prepared transaction": _Promise(
        ("COMMIT PREPARED 'closed'",),
        "SELECT NOT EXISTS (SELECT FROM pg_prepared_xacts WHERE gid = 'closed')"
        " AND EXISTS (SELECT FROM noted WHERE name = 'closed')",
    ),
    "a commit's timestamp": _Promise(
        ("SELECT pg_last_committed_xact()", "INSERT INTO noted VALUES ('timed')"),
        "SELECT pg_xact_commit_timestamp(xmin) IS NOT NULL FROM noted WHERE name = 'timed'",
    ),
    "a replication slot": _Promise(
        ("SELECT pg_create_physical_replication_slot('promised')",),
        "SELECT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = 'promised')",
        is_replicated=False,
    ),
    "the progress of a replication origin": _Promise(
        (
            "SELECT pg_replication_origin_create('promised')",
            "SELECT pg_replication_origin_advance('promised', '7/7')",
        ),
        "SELECT pg_replication_origin_progress('promised', false) = '7/7'",
    ),
    "a setting of ALTER SYSTEM": _Promise(
        ("ALTER SYSTEM SET application_name = 'promised'",),
        "SELECT EXISTS (SELECT FROM pg_file_settings WHERE setting = 'promised')",
        is_replicated=False,
    ),
}


def prepare_transactions(run: Run) -> None:
    run("CREATE TABLE promised (name text); CREATE TABLE noted (name text)")
    _make(run, _PREPARED)


def make_the_rest(run: Run) -> None:
    for name in _PROMISES:
        if name != _PREPARED:
            _make(run, name)


def _make(run: Run, name: str) -> None:
    for statement in _PROMISES[name].statements:
        run(statement)
    run(sql.SQL("INSERT INTO promised VALUES ({})").format(name).as_string())


def broken(connection: Connection) -> list[str]:
    # A scenario may have a table of its own by either name.
    ours = (
        "SELECT FROM pg_attribute WHERE attrelid IN (to_regclass('promised'), to_regclass('noted'))"
    )
    if connection.execute(f"{ours} AND attname = 'name'").rowcount < 2:
        return []
    made = {name for (name,) in connection.execute("SELECT name FROM promised")}
    if connection.execute(_IS_OR_WAS_A_STANDBY).fetchall() == [(True,)]:
        made &= {name for name, promise in _PROMISES.items() if promise.is_replicated}
    return [
        name
        for name, promise in _PROMISES.items()
        if name in made and connection.execute(promise.kept).fetchall() != [(True,)]
    ]


def finding(lost: Sequence[str]) -> Finding:
    probe = Probe(sql=_PROMISES[lost[0]].kept, expected=("t",))
    return Finding("AckedCommitsSurvive", f"lost: {', '.join(lost)}", probe=probe)
