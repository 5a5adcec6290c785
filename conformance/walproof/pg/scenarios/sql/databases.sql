-- Tablespaces, databases and relation maps. Needs template0, and leaves databases_kept behind.
CREATE SCHEMA databases;
SET search_path = databases;
\set home :DBNAME

CREATE TABLESPACE databases_near LOCATION '';
CREATE TABLESPACE databases_gone LOCATION '';

-- One strategy copies files between two checkpoints, and so does a move.
CREATE DATABASE databases_dropped TEMPLATE template0 STRATEGY file_copy TABLESPACE databases_gone;
\connect databases_dropped
CREATE TABLE inherited (id int PRIMARY KEY, note text);
INSERT INTO inherited SELECT n, md5(n::text) FROM generate_series(1, 100) n;
CREATE UNLOGGED TABLE fleeting (id int PRIMARY KEY);
INSERT INTO fleeting VALUES (1);
-- The copy must also keep the pages that are empty, and those that have never been used.
CREATE TABLE sparse (n int);
CREATE INDEX ON sparse USING hash (n);
INSERT INTO sparse VALUES (1), (2), (3);
CREATE TABLE holed AS SELECT n FROM generate_series(1, 700) n;
CREATE INDEX ON holed (n);
DELETE FROM holed WHERE n < 600;
VACUUM holed;
\connect :home
ALTER DATABASE databases_dropped SET TABLESPACE databases_near;

-- The other logs every page: over 4 MB, unless they are compressed.
SELECT set_config(name, CASE WHEN 'lz4' = ANY (enumvals) THEN 'lz4' ELSE 'pglz' END, false)
FROM pg_settings WHERE name = 'wal_compression';
CREATE DATABASE databases_kept TEMPLATE databases_dropped STRATEGY wal_log;
RESET wal_compression;
DROP DATABASE databases_dropped;

\connect databases_kept
UPDATE inherited SET note = 'changed' WHERE id % 10 = 0;
-- A mapped catalog's file is named in the database's relation map, or in the cluster's.
REINDEX INDEX pg_class_oid_index;
\connect :home
VACUUM FULL pg_tablespace;

SET search_path = databases;
CREATE TABLE visitor (id int PRIMARY KEY USING INDEX TABLESPACE databases_gone, note text)
    TABLESPACE databases_gone;
INSERT INTO visitor SELECT n, md5(n::text) FROM generate_series(1, 200) n;
VACUUM visitor;
ALTER TABLE visitor SET TABLESPACE pg_default;
ALTER INDEX visitor_pkey SET TABLESPACE databases_near;
-- This takes a checkpoint to remove the files that the moves left.
DROP TABLESPACE databases_gone;

-- No checkpoint follows these moves, which copy every fork.
CREATE TABLE logged (id int PRIMARY KEY, note text);
CREATE UNLOGGED TABLE not_logged (id int PRIMARY KEY, note text);
INSERT INTO logged SELECT * FROM visitor;
INSERT INTO not_logged SELECT * FROM visitor;
ALTER TABLE logged SET TABLESPACE databases_near;
ALTER TABLE not_logged SET TABLESPACE databases_near;
ALTER INDEX not_logged_pkey SET TABLESPACE databases_near;
REINDEX (TABLESPACE databases_near) INDEX logged_pkey;
BEGIN;
ALTER TABLE visitor SET TABLESPACE databases_near;
ROLLBACK;
INSERT INTO not_logged VALUES (0, 'after the move');
INSERT INTO logged VALUES (0, 'after the move');
INSERT INTO visitor VALUES (0, 'after the move');
