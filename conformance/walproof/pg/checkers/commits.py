"""What clients were told must outlast a power loss. Tests AckedCommitsSurvive."""

from walproof.cluster.node import Connection
from walproof.pg.case import ANY_COMMIT, Case
from walproof.pg.finding import Finding, Probe
from walproof.pg.io.layout import lsn_text
from walproof.pg.workloads import other_state, tables, witness

UNLIKE = "differs from what clients saw before the power loss"


def in_wal(case: Case, wal_end: int) -> list[Finding]:
    """For any workload: recovery has replayed the last commit that a client was told of."""
    if not case.told or case.told.lsn < wal_end:
        return []
    others = {0: "a prepared one had ended", ANY_COMMIT: "a transaction had committed"}
    what = others.get(case.told.xid, f"transaction {case.told.xid} had committed")
    cause = f"a client was told that {what}, but the WAL ends at {lsn_text(wal_end)} without it"
    ends_later = f"SELECT redo_lsn > '{lsn_text(case.told.lsn)}' FROM pg_control_checkpoint()"
    return [Finding("AckedCommitsSurvive", cause, probe=Probe(sql=ends_later, expected=("t",)))]


def as_seen(connection: Connection, case: Case) -> list[Finding]:
    """For random SQL: each object is as the live server showed it at the time."""
    for name, states in case.seen.items():
        if (state := witness.state_of(connection, name)) not in (*states, witness.UNKNOWN):
            kind = name.split("_")[1].replace("prepared", "prepared transaction")
            cause = f"the {kind} {name} {UNLIKE}"
            cause += f"\n{state}, not {' or '.join(states)}"
            probe = Probe(sql=witness.query(name), expected=(*states,))
            return [Finding("AckedCommitsSurvive", cause, probe=probe)]
    return []


def of_sequence(connection: Connection, case: Case) -> list[Finding]:
    if case.last_value is None:
        return []
    asked = f"SELECT last_value >= {case.last_value} AND is_called FROM numbers"
    if connection.execute(asked).fetchall() == [(True,)]:
        return []
    cause = f"a sequence will give {case.last_value} again, which a committed transaction has had"
    return [Finding("AckedCommitsSurvive", cause, probe=Probe(sql=asked, expected=("t",)))]


def in_tables(connection: Connection, case: Case, point: int) -> list[Finding]:
    """For the bookkept clients: their tables hold what their commits explain."""
    if not case.ledger:
        lost = other_state.broken(connection)
        return [other_state.finding(lost)] if lost else []
    try:
        contents = tables.read(connection, case.ledger.side_tables())
    except tables.Damaged as damage:
        return [Finding("RecoveredIsPrefix", str(damage), probe=damage.probe)]
    return [wrong] if (wrong := case.ledger.judge(point, contents)) else []
