-- GIN: the entry tree, the pending list and posting trees.
CREATE SCHEMA gin;
SET search_path = gin;

-- A key that sorts by n and does not compress, so that a few rows fill a page.
CREATE FUNCTION wide(n int, bytes int) RETURNS text LANGUAGE sql IMMUTABLE
RETURN left(lpad(n::text, 6, '0') || (SELECT string_agg(md5(n || '/' || i), '' ORDER BY i)
                                     FROM generate_series(0, bytes / 32) i), bytes);

-- Entries go straight into the tree, which splits at its leaves and above them.
CREATE TABLE tagged (n int, tags text[] COLLATE "C");
CREATE INDEX tagged_tags ON tagged USING gin (tags) WITH (fastupdate = off);
INSERT INTO tagged SELECT n, ARRAY[wide(n * 37 % 61, 1000), 'all'] FROM generate_series(1, 50) n;
INSERT INTO tagged VALUES (51, NULL), (52, '{}'), (53, '{NULL}');
DELETE FROM tagged WHERE n % 3 = 0;
VACUUM tagged;

-- Entries wait in the pending list until it overflows, is cleaned, or is vacuumed.
CREATE TABLE documents (n int, words tsvector, fields jsonb);
CREATE INDEX documents_both ON documents USING gin (words, fields)
    WITH (fastupdate = on, gin_pending_list_limit = 64);
CREATE PROCEDURE add_documents(first int, last int) LANGUAGE sql BEGIN ATOMIC
    INSERT INTO documents
    SELECT n, array_to_tsvector(ARRAY[wide(n % 20, 900), wide(n % 7, 800), 'word']),
           jsonb_build_object('n', n % 10, 'even', n % 2 = 0)
    FROM generate_series(first, last) n;
END;
CALL add_documents(1, 40);
SELECT gin_clean_pending_list('documents_both');
-- This row's entries take more than one page of the list.
INSERT INTO documents
SELECT 0, array_to_tsvector(array_agg(wide(n, 900))), '{}' FROM generate_series(1, 12) n;
DELETE FROM documents WHERE n % 4 = 1;
VACUUM documents;
CALL add_documents(41, 50);

-- A key's rows outgrow its entry, and get a tree of their own. A wide key leaves them little room.
CREATE TABLE growing (n int, k int);
CREATE INDEX growing_k ON growing USING gin ((ARRAY[wide(k, 2660)])) WITH (fastupdate = off);
INSERT INTO growing SELECT n, 1 FROM generate_series(1, 60) n;

-- A leaf of such a tree holds nearly 8,000 rows, and only a leaf between two others is ever
-- deleted. COPY loads that many in few records.
CREATE TABLE common (n int, keys int[] DEFAULT '{1}');
\copy common (n) FROM PROGRAM 'seq 1 15400'
CREATE INDEX common_keys ON common USING gin (keys) WITH (fastupdate = off);
INSERT INTO common SELECT generate_series(15401, 16000);
DELETE FROM common WHERE n BETWEEN 7600 AND 15800;
VACUUM common;
-- These go into the middle of the tree, as they take freed heap slots.
INSERT INTO common SELECT n, ARRAY[1, n % 3] FROM generate_series(1, 50) n;
