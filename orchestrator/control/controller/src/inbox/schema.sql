-- One row for each failure, however often it is reported. Times are seconds since 1970, and `repo`
-- is empty for a source that names none.
CREATE TABLE reports (
    fingerprint TEXT PRIMARY KEY,
    source      TEXT NOT NULL,
    repo        TEXT NOT NULL,
    -- The commit that a dispatch names.
    sha         TEXT NOT NULL,
    title       TEXT NOT NULL,
    url         TEXT,
    class       TEXT NOT NULL,
    occurrences INTEGER NOT NULL,
    -- The highest count that its sender gave.
    count       INTEGER NOT NULL,
    first_at    INTEGER NOT NULL,
    last_at     INTEGER NOT NULL,
    -- It has come again since it was last weighed.
    is_due      INTEGER NOT NULL,
    incident    TEXT,
    -- Why it was not escalated when it was last weighed.
    reason      TEXT,
    correlation TEXT,
    -- The last day whose triage it was in, unless it has come again.
    triaged_on  TEXT,
    document    TEXT NOT NULL
) STRICT;
CREATE INDEX reports_by_source ON reports (source, repo, first_at);

-- The requests that were answered. They hold none of a sender's words.
CREATE TABLE receipts (
    id          TEXT PRIMARY KEY,
    source      TEXT NOT NULL,
    repo        TEXT NOT NULL,
    at          INTEGER NOT NULL,
    fingerprint TEXT NOT NULL,
    incident    TEXT
) STRICT;
CREATE INDEX receipts_by_source ON receipts (source, repo, at);
CREATE INDEX receipts_by_report ON receipts (fingerprint);

-- Signals that were over a cap.
CREATE TABLE dropped (
    -- The day whose triage they were in. Empty, until one has had them.
    day    TEXT NOT NULL,
    source TEXT NOT NULL,
    repo   TEXT NOT NULL,
    count  INTEGER NOT NULL,
    PRIMARY KEY (day, source, repo)
) STRICT;

CREATE TABLE collectors (
    name   TEXT PRIMARY KEY,
    ran_at INTEGER NOT NULL,
    error  TEXT
) STRICT;
