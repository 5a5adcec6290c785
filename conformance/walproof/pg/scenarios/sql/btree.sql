-- B-trees that grow, shrink and grow again.
CREATE SCHEMA btree;
SET search_path = btree;

-- A key that sorts by n and does not compress, so that a few rows fill a page.
CREATE FUNCTION wide(n int, bytes int) RETURNS text LANGUAGE sql IMMUTABLE
RETURN left(lpad(n::text, 6, '0') || (SELECT string_agg(md5(n || '/' || i), '' ORDER BY i)
                                     FROM generate_series(0, bytes / 32) i), bytes);

-- Splits on both sides and at every level, and new roots.
CREATE TABLE tall (n int, k text COLLATE "C");
CREATE UNIQUE INDEX tall_k ON tall (k);
INSERT INTO tall SELECT n, wide(n, 1200) FROM generate_series(2, 100, 2) n;
INSERT INTO tall SELECT n, wide(n, 1200) FROM generate_series(39, 1, -2) n;

-- Whole branches go, until one leaf is left and becomes the fast root.
DELETE FROM tall WHERE n BETWEEN 20 AND 50;
VACUUM tall;
DELETE FROM tall WHERE n < 100;
VACUUM tall;

-- A deleted page is free once a later transaction has ended and VACUUM has seen it again.
INSERT INTO tall VALUES (101, wide(101, 1200));
VACUUM tall;
INSERT INTO tall SELECT n, wide(n, 1200) FROM generate_series(102, 140) n;

-- Duplicates become posting lists. Rows that take freed heap slots land inside those lists.
CREATE TABLE repeated (n int, k text COLLATE "C");
CREATE INDEX repeated_k ON repeated (k);
INSERT INTO repeated SELECT n, wide(n % 3, 100) FROM generate_series(1, 300) n;
DELETE FROM repeated WHERE n % 4 = 0;
VACUUM repeated;
INSERT INTO repeated SELECT n, wide(n % 3, 100) FROM generate_series(301, 380) n;

-- A scan marks dead entries, and an insertion removes them in place of a split.
CREATE TABLE churned (n int, k text COLLATE "C", version int DEFAULT 0);
CREATE INDEX churned_k ON churned (k);
CREATE INDEX churned_version ON churned (version DESC, n) INCLUDE (k) WHERE n % 2 = 0;
INSERT INTO churned SELECT n, wide(n, 200) FROM generate_series(1, 35) n;
DELETE FROM churned WHERE n <= 15;
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SELECT sum(n) FROM churned WHERE k > '';
RESET enable_seqscan;
RESET enable_bitmapscan;
INSERT INTO churned SELECT n, wide(n, 200) FROM generate_series(36, 50) n;

-- Versions of rows whose key is unchanged are removed bottom-up.
UPDATE churned SET version = 1;
UPDATE churned SET version = 2;
UPDATE churned SET version = 3;

-- Builds from sorted rows, and changes to what they built.
CREATE INDEX repeated_n ON repeated (n) WITH (fillfactor = 10);
REINDEX INDEX churned_k;
CREATE INDEX CONCURRENTLY tall_n ON tall (n);
REINDEX INDEX CONCURRENTLY repeated_n;
INSERT INTO repeated SELECT n, wide(n % 5, 100) FROM generate_series(381, 400) n;
INSERT INTO tall VALUES (1, wide(1, 1200));
