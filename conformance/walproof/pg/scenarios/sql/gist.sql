-- GiST and SP-GiST.
CREATE SCHEMA gist;
SET search_path = gist;

-- A key that sorts by n and does not compress, so that a few rows fill a page.
CREATE FUNCTION wide(n int, bytes int) RETURNS text LANGUAGE sql IMMUTABLE
RETURN left(lpad(n::text, 6, '0') || (SELECT string_agg(md5(n || '/' || i), '' ORDER BY i)
                                     FROM generate_series(0, bytes / 32) i), bytes);

-- Scans go through the indexes, and so mark the entries of dead rows.
SET enable_seqscan = off;
SET enable_bitmapscan = off;

-- GiST: splits of leaves and of the root.
CREATE TABLE places (n int, p point, note text);
CREATE INDEX places_p ON places USING gist (p) INCLUDE (note);
INSERT INTO places SELECT n, point(n, n), wide(n, 500) FROM generate_series(1, 120) n;

-- An insertion removes dead entries in place of a split.
DELETE FROM places WHERE n <= 30 AND n % 3 > 0;
SELECT sum(n) FROM places WHERE p <@ box '(0,0),(31,31)';
INSERT INTO places SELECT n, point(n / 2.0, n / 2.0), wide(n, 500) FROM generate_series(3, 42) n;

-- Empty leaves are deleted, and used again once a later transaction has ended.
DELETE FROM places WHERE n BETWEEN 40 AND 100;
VACUUM places;
UPDATE places SET p = point(0, 0) WHERE n = 110;
DELETE FROM places WHERE n = 111;
VACUUM (INDEX_CLEANUP on) places;
INSERT INTO places SELECT n, point(n, -n), wide(n, 500) FROM generate_series(121, 170) n;

-- The sorted build, the buffered build, and an exclusion constraint.
CREATE TABLE bookings (n int, p point, during int4range, EXCLUDE USING gist (during WITH &&));
INSERT INTO bookings
SELECT n, point(n % 17, n % 19), int4range(n * 10, n * 10 + 5) FROM generate_series(1, 200) n;
CREATE INDEX bookings_sorted ON bookings USING gist (p) WITH (fillfactor = 20);
CREATE INDEX bookings_buffered ON bookings USING gist (during)
    WITH (buffering = on, fillfactor = 20);
INSERT INTO bookings VALUES (0, '(0,0)', '[12,14)'), (0, '(0,0)', '[16,18)')
    ON CONFLICT DO NOTHING;

-- SP-GiST, as a radix tree. At first the root is a leaf.
CREATE TABLE words (n int, word text COLLATE "C");
CREATE INDEX words_word ON words USING spgist (word);
INSERT INTO words SELECT n, 'prefix' || wide(n, 300) FROM generate_series(1, 10) n;
DELETE FROM words WHERE n % 2 = 0;
VACUUM words;

-- Leaves split and move, inner tuples gain nodes, and shorter prefixes split them.
INSERT INTO words SELECT n, 'prefix' || wide(n * 37 % 211, 300) FROM generate_series(11, 160) n;
INSERT INTO words SELECT n, 'pre' || md5(n::text) || wide(n, 300) FROM generate_series(161, 220) n;
INSERT INTO words VALUES (221, 'other'), (222, ''), (223, NULL);
DELETE FROM words WHERE n % 3 = 0;
VACUUM words;
INSERT INTO words SELECT n, 'prefix' || wide(n, 300) FROM generate_series(224, 240) n;

-- SP-GiST, as a quadtree and a k-d tree, with points that no split can part.
CREATE TABLE grid (n int, p point, note text);
CREATE INDEX grid_quad ON grid USING spgist (p) INCLUDE (note);
INSERT INTO grid SELECT n, point(n % 11, n % 13), wide(n, 200) FROM generate_series(1, 100) n;
INSERT INTO grid SELECT n, point(5, 5), wide(n, 200) FROM generate_series(101, 150) n;
CREATE INDEX grid_kd ON grid USING spgist (p kd_point_ops);
UPDATE grid SET p = point(n, n) WHERE n % 5 = 0;
VACUUM grid;
