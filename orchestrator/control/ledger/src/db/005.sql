-- `request` is what a replay needs beside the incident, as JSON. `class` and `fingerprint` are those
-- of the failure. `evidence` is a JSON array of sentences on what the verdict rests on.
ALTER TABLE heals ADD COLUMN request TEXT;
ALTER TABLE heals ADD COLUMN class TEXT;
ALTER TABLE heals ADD COLUMN fingerprint TEXT;
ALTER TABLE heals ADD COLUMN evidence TEXT;

ALTER TABLE vms ADD COLUMN started_at TEXT;
ALTER TABLE vms ADD COLUMN ended_at TEXT;

-- Each run of a check, in a VM of its own. The counts are null if it told of no tests.
-- `output_sha256` is that of all its output, and `excerpt` holds the lines that matter.
CREATE TABLE runs (
    vm            TEXT PRIMARY KEY REFERENCES vms,
    subject       TEXT NOT NULL,
    other_check   TEXT,
    tree          TEXT NOT NULL,
    green         INTEGER NOT NULL,
    result        TEXT NOT NULL,
    exit_code     INTEGER,
    duration_ms   INTEGER NOT NULL,
    passed        INTEGER,
    failed        INTEGER,
    skipped       INTEGER,
    output_sha256 TEXT NOT NULL,
    excerpt       TEXT NOT NULL
) STRICT;
