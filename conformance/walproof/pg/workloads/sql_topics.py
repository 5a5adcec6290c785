"""The statements of random SQL, by topic. workloads/random_sql.py fills their holes.

All tables have the same columns, so that any statement fits any of them. A statement may fail.
"""

from random import Random

COLUMNS = """
    id int, n int DEFAULT 0, tags int[] DEFAULT '{1}', p point DEFAULT '(0,0)',
    word text DEFAULT 'copied', body text
"""
# Text that does not compress. Wide keys make an index deep after a few rows.
NOISE = "(SELECT string_agg(md5(g || '/' || i), '') FROM generate_series(0, {} / 32) i)"
ROWS = """
    SELECT g AS id, g % {keys} AS n, ARRAY[g % 3, g % {keys}, g] AS tags,
           point(g % 97, g % {keys}) AS p, to_char(g, 'FM0000') || {word} AS word, NULL AS body
    FROM generate_series({low}, {high}) g
"""

# Between them they can use every kind of index.
PROBES = ("id > 0", "n = 0", "n >= 0", "tags @> '{1}'", "p <@ box '(0,0),(50,1000)'", "word > '0'")

# A hole that is not listed here names something that exists, or is worked out from these.
CHOICES = {
    "count": (1, 5, 40, 40, 150, 400),
    "keys": (1, 4, 1000),
    "width": (0, 0, 100, 600),
    "some": (
        "true",
        "id % 2 = 0",
        "id % 9 = 0",
        "id % 9 <> 0",
        "id > {low}",
        "id < {low}",
        "id BETWEEN {low} AND {high}",
        "ctid >= '(1,0)'",
    ),
    "few": ("id % 50 = 1", "ctid <= '(0,3)'", "ctid = (SELECT max(ctid) FROM {table})"),
    "strength": ("UPDATE", "NO KEY UPDATE", "SHARE", "KEY SHARE"),
    "persistence": ("", "", "", "UNLOGGED"),
    "fill": (100, 100, 50, 10),
    "on": ("on", "off"),
    "concurrently": ("", "", "CONCURRENTLY"),
    "isolation": ("READ COMMITTED", "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"),
    "strategy": ("file_copy", "wal_log"),
    "catalog": ("pg_class", "pg_type", "pg_index", "pg_database", "pg_authid", "pg_tablespace"),
    "event": ("ddl_command_end", "login"),
    "order": ("", "ORDER BY id DESC", "ORDER BY word DESC", "ORDER BY p <-> point(9, 9)"),
    "space": ("pg_default", "{tablespace}", "{tablespace}"),
    "probe": tuple(each.replace("{", "{{").replace("}", "}}") for each in PROBES),
}

_INSERT = "INSERT INTO {table} (id, n, tags, p, word, body) {rows}"
_COPY = "COPY {table} (id) FROM PROGRAM 'seq {low} {high}'"
_DELETE = "DELETE FROM {table} WHERE {some}"
_CREATE = "CREATE {persistence} TABLE {new_table} ({columns}) WITH (fillfactor = {fill})"
# No index serves the second count, and one statement has one snapshot.
SEARCH = """DO $search$ DECLARE indexed int; scanned int; plan json; BEGIN
    SET LOCAL enable_seqscan = off;
    SELECT (SELECT count(*) FROM (SELECT FROM {table} WHERE {probe} {order}) found),
           (SELECT count(CASE WHEN {probe} THEN ctid END) FROM {table}) INTO indexed, scanned;
    IF indexed <> scanned THEN
        EXPLAIN (FORMAT json) SELECT FROM {table} WHERE {probe} {order} INTO plan;
        RAISE index_corrupted USING MESSAGE = format(
            'an index of {table} finds too %s rows, %s for %s%s',
            CASE WHEN indexed > scanned THEN 'many' ELSE 'few' END, indexed, scanned,
            (SELECT concat(': ', node ->> 'Node Type', ' of the ', amname, ' index ', relname)
             FROM jsonb_path_query(plan::jsonb, 'strict $.** ? (exists (@."Index Name"))') node,
                  pg_class JOIN pg_am a ON a.oid = relam
             WHERE relname = node ->> 'Index Name' LIMIT 1));
    END IF;
    RESET enable_seqscan; END $search$"""
_SUBTRANSACTIONS = """DO $$ BEGIN FOR g IN 1..least({count}, 150) LOOP BEGIN
    INSERT INTO {table} (id) VALUES ({low} + g); PERFORM 1 / (g % 10);
    EXCEPTION WHEN division_by_zero OR unique_violation THEN END; END LOOP; END $$"""
# As an apply worker of logical replication does.
_COMMIT_OF_AN_ORIGIN = """DO $commits$ BEGIN
    PERFORM pg_replication_origin_create('random_origin_0')
    WHERE pg_replication_origin_oid('random_origin_0') IS NULL; COMMIT;
    PERFORM pg_replication_origin_session_setup('random_origin_0');
    PERFORM pg_replication_origin_xact_setup('0/{high}', now());
    PERFORM pg_logical_emit_message(true, '', ''); COMMIT;
    PERFORM pg_replication_origin_session_reset(); END $commits$"""

# Any topic's statements are mixed with these.
BASICS = (
    _CREATE,
    *[_INSERT] * 3,
    _COPY,
    "UPDATE {table} SET n = n + 1 WHERE {some}",
    _DELETE,
    "VACUUM {table}",
    SEARCH,
    "BEGIN ISOLATION LEVEL {isolation}",
    *["COMMIT"] * 3,
    "ROLLBACK",
)


# In place of a topic: each session writes, and leaves its transaction open or prepared.
# With the second, all of them commit.
LEFT_OPEN, COMMITS = "open transactions", "commits"


def left_open(random: Random) -> list[str]:
    """One transaction, in which a subtransaction may have ended and another may still run."""
    work = (
        *[_INSERT, _SUBTRANSACTIONS, _DELETE] * 2,
        "SELECT FROM {table} WHERE {some} FOR {strength} SKIP LOCKED",
        "CREATE TABLE {new_table} AS {rows}",
        "TRUNCATE {table}",
    )
    between = "SAVEPOINT here", "SAVEPOINT here", "RELEASE here", "ROLLBACK TO here"
    steps = [random.choice(each) for each in (work, between[:1], work, between, work)]
    ending = ["PREPARE TRANSACTION '{new_prepared}'"] * (random.random() < 0.4)
    return [_CREATE, "BEGIN", *steps[: random.choice((1, 3, 5))], *ending]


def _index(*definitions: str, upkeep: tuple[str, ...] = ()) -> tuple[str, ...]:
    """Its pages fill, empty and are used again. The first statement makes a topic's object."""
    made = [f"CREATE INDEX {{concurrently}} ON {{table}} {each}" for each in definitions]
    churn = _INSERT, _INSERT, _DELETE, "VACUUM (INDEX_CLEANUP on) {table}", SEARCH
    return *made, *churn, *churn, "REINDEX INDEX {concurrently} {index}", *upkeep


TOPICS = {
    "rows": (
        "CREATE UNIQUE INDEX ON {table} (id)",
        _INSERT + " ON CONFLICT DO NOTHING",
        "INSERT INTO {keyed} (id, n, tags, p, word, body) {rows} "
        "ON CONFLICT (id) DO UPDATE SET n = excluded.n + 1",
        "UPDATE {table} SET id = -id WHERE {some}",
        "UPDATE {table} SET word = word || 'longer' WHERE {some}",
        "UPDATE {table} SET body = (SELECT {toasted} FROM int4(id + n) g) WHERE {few}",
        "UPDATE {table} SET body = repeat(word, 900) WHERE {few}",
        "UPDATE {table} SET body = NULL WHERE {some}",
        "DELETE FROM {table} WHERE {few}",
        "MERGE INTO {table} USING generate_series({low}, {high}) g ON id = g "
        "WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT (id) VALUES (g)",
        "SET LOCAL synchronous_commit = off; " + _INSERT,
    ),
    "locks": (
        *["SELECT FROM {table} WHERE {some} FOR {strength} SKIP LOCKED"] * 3,
        "SELECT FROM {table} WHERE {some} FOR KEY SHARE",
        "UPDATE {table} SET n = n + 1 WHERE {few}",
        *["BEGIN"] * 2,
        "SAVEPOINT here",
        "VACUUM (FREEZE) {table}",
        "VACUUM (FREEZE, SKIP_LOCKED)",
        "LOCK TABLE {table}",
    ),
    "vacuum": (
        *["VACUUM {table}", "VACUUM (FREEZE) {table}"] * 2,
        "VACUUM (INDEX_CLEANUP off, TRUNCATE {on}) {table}",
        "VACUUM (DISABLE_PAGE_SKIPPING, ANALYZE) {table}",
        *["DELETE FROM {table} WHERE ctid >= '(1,0)'", _DELETE],
        "UPDATE {table} SET n = n + 1 WHERE {few}",
        "SELECT FROM {table} WHERE {few} FOR {strength}",
        "SELECT count(*) FROM {table}",
        # It extends the table by more pages than it fills.
        "COPY {table} (id) FROM PROGRAM 'seq 1 2100'",
    ),
    "btree": _index(
        "(word)", "(n)", "(word, id) INCLUDE (n) WITH (fillfactor = {fill})", "(id) WHERE n = 0"
    ),
    "hash": _index("USING hash (n)", "USING hash (id) WITH (fillfactor = {fill})"),
    "gin": _index(
        "USING gin (tags) WITH (fastupdate = {on}, gin_pending_list_limit = 64)",
        "USING gin ((ARRAY[word])) WITH (fastupdate = {on})",
        upkeep=(
            "SELECT gin_clean_pending_list('{gin}')",
            "INSERT INTO {table} (id) SELECT generate_series(1, 4000)",
        ),
    ),
    "gist": _index(
        "USING gist (p)",
        "USING gist (p) INCLUDE (word) WITH (buffering = {on})",
        "USING gist (int4range(id, id + 2)) INCLUDE (word)",
    ),
    "spgist": _index("USING spgist (word)", "USING spgist (p) INCLUDE (word)"),
    "brin": _index(
        "USING brin (word) WITH (pages_per_range = 1)",
        "USING brin (n int4_minmax_multi_ops, id int4_bloom_ops) WITH (pages_per_range = 2)",
        upkeep=(
            "SELECT brin_summarize_new_values('{brin}')",
            "SELECT brin_desummarize_range('{brin}', {count} / 40)",
            "UPDATE {table} SET word = 'z' || word || 'z' WHERE {few}",
        ),
    ),
    "rewrites": (
        "CREATE {persistence} TABLE {new_table} AS {rows}",
        *["TRUNCATE {table}", "BEGIN"] * 2,
        "TRUNCATE {table}; " + _COPY + " WITH (FREEZE)",
        "VACUUM FULL {table}",
        "CLUSTER {table} USING {btree}",
        "CREATE INDEX ON {table} (id)",
        "REINDEX TABLE {table}",
        "ALTER TABLE {table} ALTER n TYPE int USING n + 1",
        "ALTER TABLE {table} ALTER id TYPE int",
        "CREATE MATERIALIZED VIEW {new_view} AS {rows}",
        "REFRESH MATERIALIZED VIEW {view}",
        "DROP TABLE {table}",
        "DROP INDEX {concurrently} {index}",
        "SET LOCAL synchronous_commit = off; TRUNCATE {table}",
        *["SAVEPOINT here", "ROLLBACK TO here"],
    ),
    "unlogged": (
        "CREATE UNLOGGED TABLE {new_table} ({columns})",
        *["ALTER TABLE {table} SET UNLOGGED", "ALTER TABLE {table} SET LOGGED"] * 2,
        "CREATE INDEX ON {table} USING hash (n)",
        "CREATE INDEX ON {table} USING gin (tags)",
        "CREATE INDEX ON {table} USING gist (p)",
        "CREATE INDEX ON {table} USING spgist (word)",
        "CREATE INDEX ON {table} USING brin (n)",
        "CREATE INDEX ON {table} (id)",
        "REINDEX TABLE {table}",
        "TRUNCATE {table}",
        "VACUUM FULL {table}",
        "DROP TABLE {table}",
    ),
    "tablespaces": (
        "CREATE TABLESPACE {new_tablespace} LOCATION ''",
        _CREATE + " TABLESPACE {space}",
        *["ALTER TABLE {table} SET TABLESPACE {space}"] * 2,
        "CREATE INDEX ON {table} (id) TABLESPACE {space}",
        "ALTER INDEX {index} SET TABLESPACE {space}",
        "ALTER TABLE ALL IN TABLESPACE {tablespace} SET TABLESPACE pg_default",
        "DROP TABLE {table}",
        "DROP TABLESPACE {tablespace}",
    ),
    "catalogs": (
        *["VACUUM FULL {catalog}", "VACUUM (FREEZE) {catalog}", "REINDEX TABLE {catalog}"],
        "ANALYZE {table}",
        "ALTER TABLE {table} ADD extra int DEFAULT {low}",
        "ALTER TABLE {table} DROP IF EXISTS extra",
        "ALTER TABLE {table} RENAME TO {new_table}",
        "ALTER TABLE {table} REPLICA IDENTITY FULL",
        "ALTER TABLE {table} SET (user_catalog_table = {on})",
        "GRANT SELECT ON {table} TO public",
        "CREATE INDEX ON {table} (id)",
        "CREATE TEMPORARY TABLE IF NOT EXISTS fleeting AS {rows}",
        "SELECT lo_put(lo_from_bytea(0, 'large'), {high} * 20, 'object')",
        "SELECT count(lo_unlink(oid)) FROM pg_largeobject_metadata",
        "NOTIFY random",
        "VACUUM (FREEZE, SKIP_LOCKED)",
        # Each of these sets a flag in a catalog, or clears it, in place.
        "CREATE TABLE IF NOT EXISTS heir () INHERITS ({table}); DROP TABLE heir",
        "CREATE TRIGGER idle BEFORE UPDATE ON {table} FOR EACH ROW WHEN (false) "
        "EXECUTE FUNCTION suppress_redundant_updates_trigger()",
        "CREATE OR REPLACE FUNCTION idle() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END'; "
        "CREATE EVENT TRIGGER idle ON {event} EXECUTE FUNCTION idle()",
        "DROP EVENT TRIGGER IF EXISTS idle; DROP TRIGGER IF EXISTS idle ON {table}",
    ),
    "sequences": (
        "CREATE SEQUENCE {new_sequence} CACHE {keys}",
        # An error then tells by its name that it is unlogged.
        "CREATE UNLOGGED SEQUENCE random_unlogged_0 CACHE {keys}",
        *["SELECT max(nextval('{sequence}')) FROM generate_series(1, {count})"] * 3,
        "INSERT INTO {table} (id) VALUES (nextval('{sequence}'))",
        "SELECT setval('{sequence}', {high}, '{on}')",
        "ALTER SEQUENCE {sequence} RESTART {high}",
        "ALTER SEQUENCE {sequence} INCREMENT {count}",
        "DROP SEQUENCE {sequence}",
    ),
    "subtransactions": (
        *["BEGIN", "SAVEPOINT here", _SUBTRANSACTIONS] * 2,
        "ROLLBACK TO here",
        "RELEASE here",
        "CREATE TABLE {new_table} AS {rows}",
        "TRUNCATE {table}",
        "SELECT FROM {table} WHERE {few} FOR {strength}",
    ),
    "prepared": (
        *["BEGIN", "PREPARE TRANSACTION '{new_prepared}'"] * 3,
        *["COMMIT PREPARED '{prepared}'"] * 2,
        "ROLLBACK PREPARED '{prepared}'",
        "SAVEPOINT here",
        _SUBTRANSACTIONS,
        "SELECT FROM {table} WHERE {some} FOR SHARE SKIP LOCKED",
        "CREATE {persistence} TABLE {new_table} AS {rows}",
        "TRUNCATE {table}",
        "DROP TABLE {table}",
    ),
    "slots": (
        "CREATE PUBLICATION random",
        "SELECT pg_create_logical_replication_slot('{new_slot}', 'pgoutput', false, '{on}')",
        "SELECT pg_create_physical_replication_slot('{new_slot}', '{on}')",
        "SELECT pg_copy_logical_replication_slot('{slot}', '{new_slot}')",
        "ALTER TABLE {table} REPLICA IDENTITY FULL; ALTER PUBLICATION random ADD TABLE {table}",
        *[
            "SET LOCAL logical_decoding_work_mem = '64kB'; SELECT count(*) FROM "
            "pg_logical_slot_get_binary_changes('{slot}', NULL, NULL, "
            "'proto_version', '1', 'publication_names', 'random')"
        ]
        * 2,
        "SELECT pg_replication_slot_advance('{slot}', pg_current_wal_lsn())",
        "SELECT pg_drop_replication_slot('{slot}')",
        "VACUUM FULL {catalog}",
        "SELECT pg_switch_wal()",
        "SELECT pg_replication_origin_advance('random_origin_0', '0/{low}')",
        _COMMIT_OF_AN_ORIGIN,
    ),
    "databases": (
        # As the manual warns, redo of file_copy takes in any later change to the template.
        *["CREATE DATABASE {new_database} TEMPLATE template0 STRATEGY {strategy} "
          "TABLESPACE {space}"] * 2,
        *["CREATE DATABASE {new_database} TEMPLATE template1 STRATEGY wal_log"] * 2,
        # Its files get the paths of an earlier database's.
        "CREATE DATABASE {new_database} TEMPLATE template0 STRATEGY {strategy} OID 99999",
        *["\\connect {database}"] * 2,
        "\\connect template1",
        "\\connect postgres",
        "CREATE TABLESPACE {new_tablespace} LOCATION ''",
        *["ALTER DATABASE {database} SET TABLESPACE {space}"] * 2,
        *["DROP DATABASE {database}"] * 2,
        "DROP TABLESPACE {tablespace}",
    ),
}  # fmt: skip
