"""A replication slot that recovery has brought back must be of use. Tests RecoverySucceeds."""

from pathlib import Path

from walproof.pg.checkers.catalog import Databases
from walproof.pg.finding import Finding, Probe

_SLOTS = """
    SELECT slot_name, plugin, database, pg_walfile_name(restart_lsn + 1) FROM pg_replication_slots
    WHERE restart_lsn IS NOT NULL AND wal_status <> 'lost'
"""
# No workload of ours limits the WAL that its slots keep. A standby's may meet a conflict instead.
_LOST = r"""
    SELECT slot_name FROM pg_replication_slots slot
    WHERE slot_name LIKE 'random\_%' AND wal_status = 'lost'
      AND current_setting('max_slot_wal_keep_size') = '-1'
      AND coalesce(to_jsonb(slot) ->> 'invalidation_reason', 'wal_removed') = 'wal_removed'
      AND to_jsonb(slot) ->> 'conflicting' IS DISTINCT FROM 'true'
"""
_DECODE = "SELECT count(*) FROM pg_logical_slot_peek_binary_changes(%s, NULL, NULL, VARIADIC %s)"
_PUBLICATIONS = "SELECT string_agg(quote_ident(pubname), ',') FROM pg_publication"


def check(databases: Databases, data: Path) -> list[Finding]:
    found = [
        Finding.of_error(f"the slot {name} has lost its WAL", Probe(sql=_LOST, expected=("",)))
        for (name,) in databases["postgres"].connection.execute(_LOST)
    ]
    for name, plugin, home, segment in databases["postgres"].connection.execute(_SLOTS).fetchall():
        # It may be of an earlier timeline.
        if not any((data / "pg_wal").glob(f"{'?' * 8}{segment[8:]}")):
            cause = f"the slot {name} needs WAL that has been removed\nsegment {segment}"
            there = f"SELECT count(*) > 0 FROM pg_ls_waldir() WHERE name LIKE '%{segment[8:]}'"
            found.append(Finding.of_error(cause, Probe(sql=there, expected=("t",))))
        elif plugin in ("pgoutput", "test_decoding"):
            database = databases[home]
            [(publications,)] = database.connection.execute(_PUBLICATIONS)
            options = ["proto_version", "1", "publication_names", publications or "none"]
            options = options if plugin == "pgoutput" else []
            with database.trying(f"decoding from the slot {name}", found):
                database.connection.execute(_DECODE, [name, options])
    return found
