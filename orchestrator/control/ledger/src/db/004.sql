-- Each request that the package gateway sent for a prepare VM. `url` has no query. `status` is null
-- if no answer came. `sha256` is that of the whole body; without it, `error` says what went wrong.
CREATE TABLE fetches (
    vm     TEXT NOT NULL REFERENCES vms,
    method TEXT NOT NULL,
    url    TEXT NOT NULL,
    status INTEGER,
    bytes  INTEGER NOT NULL,
    sha256 TEXT,
    error  TEXT
) STRICT;
CREATE INDEX fetches_by_vm ON fetches (vm);
