-- Unlogged relations, which recovery resets from their init forks.
CREATE SCHEMA unlogged;
SET search_path = unlogged;

CREATE UNLOGGED TABLE indexed (
    id serial PRIMARY KEY, n int, tags int[], p point, word text, body text);
CREATE INDEX ON indexed USING hash (n);
CREATE INDEX ON indexed USING gin (tags);
CREATE INDEX ON indexed USING gist (p);
CREATE INDEX ON indexed USING spgist (word);
CREATE INDEX ON indexed USING brin (n);
ALTER TABLE indexed ALTER body SET STORAGE EXTERNAL;
INSERT INTO indexed (n, tags, p, word, body)
SELECT n, ARRAY[n, n % 5], point(n, n % 7), md5(n::text), repeat('b', 3000 * (n % 50 = 0)::int)
FROM generate_series(1, 200) n;
DELETE FROM indexed WHERE n % 4 = 0;
VACUUM indexed;

-- What is made above has seen a checkpoint. What is made below must do without one.
CREATE UNLOGGED SEQUENCE early;
SELECT nextval('early');
CHECKPOINT;

CREATE UNLOGGED TABLE late (LIKE indexed INCLUDING INDEXES INCLUDING STORAGE);
INSERT INTO late SELECT * FROM indexed;
CREATE UNLOGGED SEQUENCE late_counter;
SELECT max(nextval('late_counter')) FROM generate_series(1, 40);
CREATE UNLOGGED SEQUENCE restarted;
ALTER SEQUENCE restarted RESTART WITH 100;

-- Changes of persistence take indexes and owned sequences along.
CREATE UNLOGGED TABLE promoted (id serial PRIMARY KEY, n int);
INSERT INTO promoted (n) SELECT generate_series(1, 50);
ALTER TABLE promoted SET LOGGED;
INSERT INTO promoted (n) VALUES (51);
CREATE TABLE demoted (id serial PRIMARY KEY, n int);
INSERT INTO demoted (n) SELECT generate_series(1, 50);
ALTER TABLE demoted SET UNLOGGED;
INSERT INTO demoted (n) VALUES (51);

-- New files need new init forks, and those of aborted or dropped relations must go.
CREATE UNLOGGED TABLE refilled (id int PRIMARY KEY);
INSERT INTO refilled VALUES (1);
TRUNCATE refilled;
INSERT INTO refilled SELECT generate_series(1, 50);
VACUUM FULL refilled;
REINDEX TABLE refilled;
BEGIN;
CREATE UNLOGGED TABLE undone (id int PRIMARY KEY);
ROLLBACK;
CREATE UNLOGGED TABLE dropped (id int PRIMARY KEY);
DROP TABLE dropped;

SELECT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'bloom') AS has_bloom \gset
\if :has_bloom
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS bloom;
CREATE INDEX ON late USING bloom (n);
\endif

-- A logged write flushes the WAL of all that came before.
INSERT INTO promoted (n) VALUES (52);
