-- Subtransactions, multixacts, two-phase commit and sequences. Nothing stays prepared.
CREATE SCHEMA transactions;
SET search_path = transactions;

CREATE TABLE accounts (id int PRIMARY KEY, balance int);
CREATE TABLE entries (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, note text);
INSERT INTO accounts SELECT n, 100 FROM generate_series(1, 20) n;

-- Each turn is a subtransaction, and every tenth aborts. Beyond 64 a backend's cache overflows.
CREATE PROCEDURE subtransactions(turns int, note text) LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1..turns LOOP
        BEGIN
            INSERT INTO entries (note) VALUES (note);
            IF i % 10 = 0 THEN RAISE division_by_zero; END IF;
        EXCEPTION WHEN division_by_zero THEN NULL;
        END;
    END LOOP;
END $$;
CALL subtransactions(80, 'committed');
BEGIN;
CALL subtransactions(80, 'aborted');
ROLLBACK;

BEGIN;
SAVEPOINT outer_one;
CREATE TABLE undone AS SELECT * FROM accounts;
SAVEPOINT inner_one;
DELETE FROM accounts;
RELEASE inner_one;
ROLLBACK TO outer_one;
CREATE TABLE kept AS SELECT * FROM accounts;
COMMIT;

SET synchronous_commit = off;
INSERT INTO entries (note) VALUES ('asynchronous');
RESET synchronous_commit;

-- A lock and a subtransaction's update of the same row make a multixact.
BEGIN;
SELECT count(*) FROM (SELECT FROM accounts WHERE id <= 5 FOR SHARE) locked;
SAVEPOINT one;
UPDATE accounts SET balance = balance + 1 WHERE id <= 3;
COMMIT;

-- A prepared transaction stands in for a second session: it shares locks with this one, and
-- a lock on a row that it has updated follows the row to its new version.
BEGIN;
SELECT count(*) FROM (SELECT FROM accounts WHERE id BETWEEN 6 AND 10 FOR SHARE) locked;
UPDATE accounts SET balance = balance - 1 WHERE id BETWEEN 11 AND 13;
PREPARE TRANSACTION 'transactions_locker';
SELECT count(*) FROM (SELECT FROM accounts WHERE id BETWEEN 6 AND 15 FOR KEY SHARE) locked;
COMMIT PREPARED 'transactions_locker';

BEGIN;
DELETE FROM accounts WHERE id = 20;
CREATE TABLE never AS SELECT * FROM accounts;
PREPARE TRANSACTION 'transactions_brief';
ROLLBACK PREPARED 'transactions_brief';

-- A checkpoint moves these two from the WAL to state files.
CREATE TABLE doomed AS SELECT * FROM accounts;
BEGIN;
CALL subtransactions(80, 'prepared, then committed');
CREATE TABLE born AS SELECT * FROM accounts;
DROP TABLE doomed;
-- The first began before the last checkpoint, and the second begins after it.
CHECKPOINT;
PREPARE TRANSACTION 'transactions_to_commit';
BEGIN ISOLATION LEVEL SERIALIZABLE;
UPDATE accounts SET balance = 0 WHERE id = 19;
CALL subtransactions(5, 'prepared, then aborted');
PREPARE TRANSACTION 'transactions_to_abort';
CHECKPOINT;
COMMIT PREPARED 'transactions_to_commit';
ROLLBACK PREPARED 'transactions_to_abort';

SELECT count(pg_xact_commit_timestamp(xmin)) FROM entries;
VACUUM FREEZE accounts;

-- A sequence logs 32 values ahead, whether or not the transaction commits.
CREATE SEQUENCE counter;
CREATE SEQUENCE wheel MAXVALUE 20 CYCLE CACHE 5;
SELECT max(nextval('counter')), max(nextval('wheel')) FROM generate_series(1, 70);
SELECT setval('counter', 1000);
BEGIN;
SELECT max(nextval('counter')) FROM generate_series(1, 40);
ROLLBACK;
ALTER SEQUENCE counter RESTART WITH 5000 INCREMENT BY 10;
INSERT INTO entries (note) VALUES (nextval('counter')), (nextval('wheel'));
