-- What programs read of an event, as JSON. `detail` is for people. The event's hash covers both.
ALTER TABLE events ADD COLUMN payload TEXT;

-- The worker that ran it, in a fleet.
ALTER TABLE vms ADD COLUMN worker TEXT;

-- The payloads of events from before that column, whose hashes cannot change. The signed head has
-- a digest of these rows and of the migrated attempts.
CREATE TABLE migrated_payloads (
    seq     INTEGER PRIMARY KEY,
    payload TEXT NOT NULL
) STRICT;

-- A heal's attempts, which are written and sealed when it ends. `fixer` is null for a given patch.
CREATE TABLE attempts (
    heal        TEXT NOT NULL REFERENCES heals,
    number      INTEGER NOT NULL,
    fixer       TEXT,
    summary     TEXT,
    setback     TEXT,
    passed_gate INTEGER NOT NULL,
    -- The patch that it kept, relative to the state directory, and whether another heal made that.
    patch       TEXT,
    is_carried  INTEGER NOT NULL,
    tokens      INTEGER NOT NULL,
    money       INTEGER NOT NULL,
    -- Its heal ended before this table existed, so it is not in that heal's seal.
    is_migrated INTEGER NOT NULL,
    PRIMARY KEY (heal, number)
) STRICT;

-- `payload` is JSON, and `place` orders a repository's rows. `sig` covers the columns before
-- `keyid`. The repository's signed record says which version of each row is the latest.
CREATE TABLE incidents (
    repo    TEXT NOT NULL,
    id      TEXT NOT NULL,
    place   INTEGER NOT NULL,
    tier    TEXT NOT NULL,
    payload TEXT NOT NULL,
    keyid   TEXT NOT NULL,
    sig     TEXT NOT NULL,
    PRIMARY KEY (repo, id)
) STRICT;
CREATE TABLE offers (
    repo    TEXT NOT NULL,
    id      TEXT NOT NULL,
    place   INTEGER NOT NULL,
    tier    TEXT NOT NULL,
    payload TEXT NOT NULL,
    keyid   TEXT NOT NULL,
    sig     TEXT NOT NULL,
    PRIMARY KEY (id, repo)
) STRICT;
CREATE INDEX offers_by_repo ON offers (repo, tier, place);

-- The Merkle tree over each repository's offers. `children` is a JSON object of digests.
CREATE TABLE offer_tree (
    repo     TEXT NOT NULL,
    path     TEXT NOT NULL,
    children TEXT NOT NULL,
    PRIMARY KEY (repo, path)
) STRICT;

-- For pages of heals, newest first. Each index is in the order of its rowids within one key.
CREATE INDEX heals_by_repo ON heals (repo COLLATE NOCASE);
CREATE INDEX heals_by_repo_and_outcome ON heals (repo COLLATE NOCASE, outcome);
CREATE INDEX heals_by_outcome ON heals (outcome) WHERE outcome IS NOT NULL;
CREATE INDEX heals_by_base ON heals (base);
CREATE INDEX readers_heals_by_repo ON heals (repo COLLATE NOCASE)
    WHERE iif(json_valid(request), json_extract(request, '$.is_for_readers'), 0) IS 1;
CREATE INDEX readers_heals_by_repo_and_outcome ON heals (repo COLLATE NOCASE, outcome)
    WHERE iif(json_valid(request), json_extract(request, '$.is_for_readers'), 0) IS 1;
