-- Slots, logical decoding, origins, and the markers that backups leave in the WAL.
-- It drops its slots, which would hold back VACUUM and the reuse of index pages.
CREATE SCHEMA logical;
SET search_path = logical;

CREATE TABLE keyed (id int PRIMARY KEY, note text);
CREATE TABLE whole (id int, note text);
ALTER TABLE whole REPLICA IDENTITY FULL;
CREATE TABLE lookup (id int PRIMARY KEY, note text) WITH (user_catalog_table = true);
CREATE PUBLICATION logical FOR TABLE keyed, whole;

-- A new logical slot would wait for ever for a transaction that was left prepared.
SELECT NOT EXISTS (SELECT FROM pg_prepared_xacts) AS decoding \gset
\if :decoding
SELECT slot_name FROM pg_create_logical_replication_slot('logical_main', 'pgoutput', false, true);
\endif
SELECT slot_name FROM pg_create_physical_replication_slot('logical_physical', true);

INSERT INTO keyed SELECT n, md5(n::text) FROM generate_series(1, 50) n;
INSERT INTO whole SELECT * FROM keyed;
UPDATE keyed SET id = -id WHERE id % 10 = 0;
UPDATE whole SET note = 'changed' WHERE id % 10 = 0;
DELETE FROM keyed WHERE id % 7 = 0;
DELETE FROM whole WHERE id % 7 = 0;
TRUNCATE whole;
-- More than the decoder may keep in memory, so that it spills to files.
INSERT INTO whole SELECT n, repeat('w', 800) FROM generate_series(1, 100) n;

BEGIN;
ALTER TABLE keyed ADD extra int DEFAULT 0;
INSERT INTO keyed VALUES (100, 'prepared', 1);
SELECT pg_logical_emit_message(true, 'logical', 'with its transaction') IS NOT NULL;
PREPARE TRANSACTION 'logical_prepared';
COMMIT PREPARED 'logical_prepared';
SELECT pg_logical_emit_message(false, 'logical', 'on its own') IS NOT NULL;

-- Rewriting a catalog logs where its rows went, for the slots that may still read them.
INSERT INTO lookup SELECT n, 'first' FROM generate_series(1, 10) n;
UPDATE lookup SET note = 'second' WHERE id <= 5;
VACUUM FULL lookup;
VACUUM FULL pg_publication_rel;
INSERT INTO keyed VALUES (101, 'after the rewrites', 2);

-- An origin's progress moves with a commit, or by hand.
SELECT pg_replication_origin_create('logical_kept'), pg_replication_origin_create('logical_gone');
SELECT pg_replication_origin_session_setup('logical_kept');
BEGIN;
SELECT pg_replication_origin_xact_setup('0/1000', '2020-01-01 00:00+00');
INSERT INTO keyed VALUES (102, 'from elsewhere', 3);
COMMIT;
SELECT pg_replication_origin_session_reset();
SELECT pg_replication_origin_advance('logical_gone', '0/2000');

\if :decoding
SET logical_decoding_work_mem = '64kB';
SELECT slot_name FROM pg_copy_logical_replication_slot('logical_main', 'logical_copy');
SELECT count(*) FROM pg_logical_slot_get_binary_changes('logical_main', NULL, NULL,
    'proto_version', '3', 'publication_names', 'logical', 'messages', 'on', 'two_phase', 'on');
SELECT slot_name FROM pg_replication_slot_advance('logical_copy', pg_current_wal_lsn());
\endif
SELECT slot_name FROM pg_replication_slot_advance('logical_physical', pg_current_wal_lsn());

-- The backup's checkpoint saves the slots and origins. Its start and end each switch segments.
SELECT pg_backup_start('logical', true) IS NOT NULL;
UPDATE keyed SET extra = 4 WHERE id = 1;
SELECT lsn IS NOT NULL FROM pg_backup_stop(false);
SELECT pg_create_restore_point('logical') IS NOT NULL;

SELECT pg_replication_origin_advance('logical_kept', '0/3000');
SELECT pg_replication_origin_drop('logical_gone');
SELECT count(pg_drop_replication_slot(slot_name)) FROM pg_replication_slots
WHERE slot_name IN ('logical_main', 'logical_copy', 'logical_physical');
INSERT INTO keyed VALUES (103, 'last', 5);
