-- BRIN, hash and, where contrib is installed, bloom indexes.
CREATE SCHEMA brin_hash;
SET search_path = brin_hash;

-- A key that sorts by n and does not compress, so that a few rows fill a page.
CREATE FUNCTION wide(n int, bytes int) RETURNS text LANGUAGE sql IMMUTABLE
RETURN left(lpad(n::text, 6, '0') || (SELECT string_agg(md5(n || '/' || i), '' ORDER BY i)
                                     FROM generate_series(0, bytes / 32) i), bytes);

-- BRIN: wide summaries of one heap page each, so that they fill several index pages.
CREATE TABLE readings (n int, label text COLLATE "C") WITH (fillfactor = 10);
CREATE INDEX readings_label ON readings USING brin (label) WITH (pages_per_range = 1);
INSERT INTO readings SELECT n, wide(n, 350) FROM generate_series(1, 60) n;
SELECT brin_summarize_new_values('readings_label');

-- A summary that grows stays on its page if it fits, and otherwise moves to an old or a new one.
UPDATE readings SET label = wide(n + 1000, 1500) WHERE n % 2 = 0;

SELECT brin_desummarize_range('readings_label', 3);
SELECT brin_desummarize_range('readings_label', 4);
SELECT brin_summarize_range('readings_label', 3);
CREATE INDEX readings_n ON readings USING brin (n int4_minmax_multi_ops, n int4_bloom_ops)
    WITH (pages_per_range = 4);
INSERT INTO readings SELECT n, nullif(wide(n, 350), wide(65, 350)) FROM generate_series(61, 75) n;
DELETE FROM readings WHERE n % 7 = 0;
VACUUM readings;
UPDATE readings SET n = -n, label = wide(0, 400) WHERE n % 5 = 0;

-- Hash: a low fillfactor splits buckets early. An index on a table that was never vacuumed would
-- start with buckets for thousands of rows.
CREATE TABLE spread (n int);
VACUUM spread;
CREATE INDEX spread_n ON spread USING hash (n) WITH (fillfactor = 10);
INSERT INTO spread SELECT generate_series(1, 400);
DELETE FROM spread WHERE n % 4 = 0;
VACUUM spread;

-- One key fills overflow pages, which its bucket's splits then carry along.
CREATE TABLE skewed (n int, k int);
VACUUM skewed;
CREATE INDEX skewed_k ON skewed USING hash (k);
INSERT INTO skewed SELECT n, 3 FROM generate_series(1, 2000) n;

-- A scan marks dead entries, and an insertion removes them in place of a new overflow page.
DELETE FROM skewed WHERE n <= 50;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SELECT sum(n) FROM skewed WHERE k = 3;
INSERT INTO skewed SELECT n, 3 FROM generate_series(2001, 2100) n;

-- VACUUM squeezes the chain and frees overflow pages, which are then used again.
DELETE FROM skewed WHERE n % 5 = 0;
VACUUM skewed;
INSERT INTO skewed SELECT n, 3 FROM generate_series(2101, 2500) n;
CREATE INDEX skewed_built ON skewed USING hash (n) WHERE n % 20 = 1;

-- Nothing in core writes Generic records.
SELECT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'bloom') AS has_bloom \gset
\if :has_bloom
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS bloom;
CREATE TABLE signed (a int, b text);
INSERT INTO signed SELECT n, n % 7 FROM generate_series(1, 20) n;
CREATE INDEX signed_both ON signed USING bloom (a, b) WITH (length = 2048);
INSERT INTO signed SELECT n, n % 7 FROM generate_series(21, 90) n;
DELETE FROM signed WHERE a % 3 = 0;
VACUUM signed;
INSERT INTO signed SELECT n, n % 7 FROM generate_series(91, 110) n;
\endif
