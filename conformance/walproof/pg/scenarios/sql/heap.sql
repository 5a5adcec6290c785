-- Tables: every way to write, lock, prune, freeze, shorten and rewrite them.
CREATE SCHEMA heap;
SET search_path = heap;

-- A key that sorts by n and does not compress, so that a few rows fill a page.
CREATE FUNCTION wide(n int, bytes int) RETURNS text LANGUAGE sql IMMUTABLE
RETURN left(lpad(n::text, 6, '0') || (SELECT string_agg(md5(n || '/' || i), '' ORDER BY i)
                                     FROM generate_series(0, bytes / 32) i), bytes);

-- Full pages send new versions to other pages.
CREATE TABLE plain (id int PRIMARY KEY, n int, note text);
INSERT INTO plain SELECT n, 0, wide(n, 200) FROM generate_series(1, 150) n;
UPDATE plain SET n = 1 WHERE id % 3 = 0;
UPDATE plain SET id = -id WHERE id % 10 = 0;
DELETE FROM plain WHERE id % 7 = 0;
INSERT INTO plain SELECT n, 0, 'upserted' FROM generate_series(141, 160) n
    ON CONFLICT (id) DO UPDATE SET n = plain.n + 1;
INSERT INTO plain VALUES (1, 0, 'ignored'), (161, 0, 'added') ON CONFLICT DO NOTHING;
MERGE INTO plain USING generate_series(155, 165) s ON id = s
    WHEN MATCHED AND s % 2 = 0 THEN DELETE
    WHEN MATCHED THEN UPDATE SET note = 'merged'
    WHEN NOT MATCHED THEN INSERT VALUES (s, 0, 'merged');
BEGIN;
INSERT INTO plain SELECT n, 0, wide(n, 200) FROM generate_series(200, 240) n;
UPDATE plain SET n = -1 WHERE id < 10;
ROLLBACK;

-- Changes to pages that are all visible and frozen clear their bits in the visibility map.
VACUUM (FREEZE, ANALYZE) plain;
SELECT id FROM plain WHERE id = 1 FOR UPDATE;
SELECT id FROM plain WHERE id = 41 FOR NO KEY UPDATE;
SELECT id FROM plain WHERE id = 81 FOR SHARE;
SELECT id FROM plain WHERE id = 121 FOR KEY SHARE;
UPDATE plain SET n = 2 WHERE id = 2;
DELETE FROM plain WHERE id = 43;

-- With room on the page, updates are HOT, and readers prune their chains.
CREATE TABLE hot (id int PRIMARY KEY, n int, note text) WITH (fillfactor = 50);
INSERT INTO hot SELECT n, 0, wide(n, 200) FROM generate_series(1, 30) n;
UPDATE hot SET n = n + 1;
UPDATE hot SET n = n + 1;
SELECT sum(n) FROM hot;
UPDATE hot SET n = n + 1 WHERE id % 2 = 0;

-- The first hint bit after a checkpoint logs the page's image.
CHECKPOINT;
SELECT sum(n) FROM hot;
VACUUM hot;

-- Values out of line, compressed, and both.
CREATE TABLE toasted (id int PRIMARY KEY, n int, body text);
INSERT INTO toasted SELECT n, 0, wide(n, 6000) FROM generate_series(1, 6) n;
INSERT INTO toasted VALUES (7, 0, repeat('short', 2000)), (8, 0, repeat(wide(8, 800), 400));
UPDATE toasted SET n = 1 WHERE id <= 2;
UPDATE toasted SET body = wide(-id, 9000) WHERE id IN (2, 3, 7);
DELETE FROM toasted WHERE id = 4;
VACUUM toasted;
UPDATE toasted SET body = body || 'more' WHERE id = 5;

-- COPY writes many rows in a record, to new pages and to old ones, and can freeze them.
CREATE TABLE copied (id int PRIMARY KEY, note text DEFAULT repeat('c', 100));
BEGIN;
TRUNCATE copied;
\copy copied (id) FROM PROGRAM 'seq 1 150' WITH (FREEZE)
COMMIT;
\copy copied (id) FROM PROGRAM 'seq 151 400'

-- VACUUM gives the empty tail back, and the table grows over it again.
DELETE FROM copied WHERE id > 100;
VACUUM copied;
INSERT INTO copied SELECT generate_series(101, 200);

-- A long COPY adds more pages than it fills. They are in no WAL, but the free space map has them.
CREATE TABLE extended (id int, note text DEFAULT repeat('e', 100)) WITH (vacuum_truncate = off);
\copy extended (id) FROM PROGRAM 'seq 1 2100'
VACUUM extended;
CHECKPOINT;
DELETE FROM extended WHERE id < 50;
VACUUM extended;

-- Each of these makes new files, and a rollback keeps the old ones.
CREATE TABLE rewritten AS SELECT * FROM plain WHERE id BETWEEN 1 AND 60;
ALTER TABLE rewritten ADD PRIMARY KEY (id);
VACUUM FULL rewritten;
CLUSTER rewritten USING rewritten_pkey;
ALTER TABLE rewritten ALTER n TYPE bigint;
BEGIN;
TRUNCATE rewritten;
ROLLBACK;
CREATE MATERIALIZED VIEW summary AS SELECT n, count(*) FROM plain GROUP BY n;
REFRESH MATERIALIZED VIEW summary;
CREATE TABLE dropped AS SELECT * FROM hot;
DROP TABLE dropped;

-- Rows that move between partitions, and a foreign key's locks.
CREATE TABLE parted (id int REFERENCES hot, side int) PARTITION BY LIST (side);
CREATE TABLE parted_0 PARTITION OF parted FOR VALUES IN (0);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES IN (1);
INSERT INTO parted SELECT n, n % 2 FROM generate_series(1, 20) n;
UPDATE parted SET side = 1 - side WHERE id <= 6;
