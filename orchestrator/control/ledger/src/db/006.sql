-- `heal` and `state` are null in an event of the host's. The event that ends a heal has a `seal` of
-- its rows and files. `signed_at` is null unless the event was signed after it was written.
-- `hash` covers the columns before it, and `sig` covers `hash`. Events that are copied here have
-- neither until the ledger starts its chain.
CREATE TEMP TABLE unchained AS SELECT * FROM events;
DROP TABLE events;
CREATE TABLE events (
    seq       INTEGER PRIMARY KEY,
    heal      TEXT REFERENCES heals,
    at        TEXT NOT NULL,
    kind      TEXT NOT NULL,
    state     TEXT,
    detail    TEXT NOT NULL,
    seal      TEXT,
    signed_at TEXT,
    previous  TEXT NOT NULL,
    hash      TEXT NOT NULL,
    keyid     TEXT NOT NULL,
    sig       TEXT NOT NULL
) STRICT;
INSERT INTO events SELECT *, NULL, NULL, '', '', '', '' FROM unchained;
DROP TABLE unchained;
CREATE INDEX events_by_heal ON events (heal);
CREATE TRIGGER events_never_change BEFORE UPDATE ON events
BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;
CREATE TRIGGER events_never_go BEFORE DELETE ON events
BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;

-- Where the chain ends and, once it has been pruned, where it starts. `payload` is JSON.
CREATE TABLE marks (
    name    TEXT PRIMARY KEY CHECK (name IN ('head', 'checkpoint')),
    payload TEXT NOT NULL,
    keyid   TEXT NOT NULL,
    sig     TEXT NOT NULL
) STRICT;
