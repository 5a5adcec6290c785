-- Moves the counters of transactions and multixacts over the ends of their pages, and then lets
-- VACUUM truncate what lies behind them.
CREATE SCHEMA counters;
SET search_path = counters;

CREATE TABLE shared (id int PRIMARY KEY, n int);
INSERT INTO shared SELECT n, 0 FROM generate_series(1, 10) n;

-- A page of pg_xact holds 32,768 transactions, more than a whole segment of pg_commit_ts.
DO $$
DECLARE
    per_page CONSTANT int := current_setting('block_size')::int * 4;
    goal CONSTANT bigint := (txid_current() / per_page + 1) * per_page - 1000;
BEGIN
    WHILE txid_current() < goal LOOP
        COMMIT;
    END LOOP;
END $$;

-- The last transactions before the page's end, and the first beyond it, make a multixact each.
SET synchronous_commit = off;
DO $$
BEGIN
    FOR i IN 1..2100 LOOP
        PERFORM FROM shared WHERE id = i % 10 + 1 FOR KEY SHARE;
        BEGIN
            PERFORM FROM shared WHERE id = i % 10 + 1 FOR UPDATE;
        EXCEPTION WHEN lock_not_available THEN NULL;
        END;
        COMMIT;
    END LOOP;
END $$;
RESET synchronous_commit;
UPDATE shared SET n = 1;

-- Nothing is truncated until every database is frozen.
SELECT count(*) FILTER (WHERE datname = 'template0') > 0 AS has_template0,
       count(*) FILTER (WHERE datname = 'template1') > 0 AS has_template1,
       count(*) FILTER (WHERE datname = 'databases_kept') > 0 AS has_kept
FROM pg_database \gset
\set home :DBNAME
\if :has_template0
ALTER DATABASE template0 ALLOW_CONNECTIONS true;
\connect template0
VACUUM FREEZE;
\connect :home
ALTER DATABASE template0 ALLOW_CONNECTIONS false;
\endif
\if :has_template1
\connect template1
VACUUM FREEZE;
\endif
\if :has_kept
\connect databases_kept
VACUUM FREEZE;
\endif
\connect :home
VACUUM FREEZE;
UPDATE counters.shared SET n = 2;
