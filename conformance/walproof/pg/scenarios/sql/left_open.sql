-- Leaves replication slots and prepared transactions for recovery to bring back.
-- Run it last: they hold back VACUUM everywhere, and no logical slot can be made after it.
CREATE SCHEMA left_open;
SET search_path = left_open;

CREATE TABLE accounts (id int PRIMARY KEY, balance int);
INSERT INTO accounts SELECT n, 100 FROM generate_series(1, 20) n;
CREATE PUBLICATION left_open FOR TABLE accounts;
SELECT slot_name FROM pg_create_physical_replication_slot('left_open_physical', true);
SELECT slot_name FROM pg_create_logical_replication_slot('left_open_logical', 'pgoutput');

-- These two get state files from the checkpoint. They share locks, and so a multixact.
BEGIN;
UPDATE accounts SET balance = 0 WHERE id = 1;
SELECT count(*) FROM (SELECT FROM accounts WHERE id > 15 FOR SHARE) locked;
PREPARE TRANSACTION 'left_open_update';

BEGIN;
SELECT count(*) FROM (SELECT FROM accounts WHERE id > 15 FOR SHARE) locked;
DO $$
BEGIN
    FOR i IN 101..170 LOOP
        BEGIN
            INSERT INTO accounts VALUES (i, 0);
        EXCEPTION WHEN unique_violation THEN NULL;
        END;
    END LOOP;
END $$;
PREPARE TRANSACTION 'left_open_subtransactions';

UPDATE accounts SET balance = 50 WHERE id = 2;
SELECT count(*) FROM pg_logical_slot_get_binary_changes(
    'left_open_logical', NULL, NULL, 'proto_version', '1', 'publication_names', 'left_open');
CHECKPOINT;

-- This one is in the WAL alone. It locks a new table, which nobody else can see yet.
BEGIN;
DELETE FROM accounts WHERE id = 3;
CREATE TABLE unborn AS SELECT * FROM accounts;
PREPARE TRANSACTION 'left_open_create';

UPDATE accounts SET balance = 50 WHERE id = 4;
