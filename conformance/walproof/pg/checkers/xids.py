"""Recovery must not give out an xid that a row already has. Tests RecoveredIsPrefix."""

from collections.abc import Mapping

from walproof.pg.checkers import rows
from walproof.pg.checkers.catalog import Database
from walproof.pg.finding import Finding, Probe

# More than a transaction's subtransactions that a snapshot can list.
COMMIT_SOME = """DO $$ BEGIN FOR n IN 1..200 LOOP
    SET LOCAL synchronous_commit = off; PERFORM pg_catalog.txid_current(); COMMIT;
END LOOP; END $$"""


def check(database: Database, before: Mapping[int, rows.Digest]) -> list[Finding]:
    """After COMMIT_SOME, which changes no row."""
    found: list[Finding] = []
    own = [each for oid in before if not (each := database.relations[oid]).is_catalog]
    for oid, now in rows.digests(database, own, found).items():
        if now != (then := before[oid]) and isinstance(then, tuple) and not found:
            table = database.relations[oid]
            cause = (
                f"an xid is given out again: {database.named(table)} gave {then[0]} rows, and "
                f"{rows.described(now, then)} once some empty transactions had committed"
            )
            shown = f"{COMMIT_SOME};\n{rows.query(table)}"
            probe = Probe(database.name, shown, (f"{then[0]}|{then[1]}",))
            found.append(Finding("RecoveredIsPrefix", cause, probe=probe))
    return found
