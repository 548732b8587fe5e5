-- From this version on, the signed head lists the digest of each record. A process of an earlier
-- version that still has the ledger open would sign a head without that list.
CREATE TRIGGER IF NOT EXISTS heads_list_books BEFORE INSERT ON marks
WHEN new.name = 'head' AND new.payload NOT LIKE '%"books":%'
BEGIN SELECT RAISE(ABORT, 'a newer healhost has upgraded this ledger'); END;
