-- Times are RFC 3339, in UTC. `patch` and `proof` are relative to the state directory.
CREATE TABLE heals (
    id          TEXT PRIMARY KEY,
    repo        TEXT NOT NULL,
    base        TEXT NOT NULL,
    command     TEXT NOT NULL,
    -- The whole incident, as JSON.
    incident    TEXT NOT NULL,
    state       TEXT NOT NULL,
    outcome     TEXT,
    reason      TEXT,
    tree        TEXT,
    patch       TEXT,
    proof       TEXT,
    tokens      INTEGER NOT NULL DEFAULT 0,
    started_at  TEXT NOT NULL,
    finished_at TEXT,
    CHECK ((state = 'done') = (outcome IS NOT NULL))
) STRICT;
CREATE INDEX running_heals ON heals (id) WHERE outcome IS NULL;

CREATE TABLE vms (
    id       TEXT PRIMARY KEY,
    heal     TEXT NOT NULL REFERENCES heals,
    role     TEXT NOT NULL,
    vmm      TEXT NOT NULL,
    start    TEXT NOT NULL,
    ready_ms INTEGER NOT NULL
) STRICT;
CREATE INDEX vms_by_heal ON vms (heal);

CREATE TABLE denied (
    vm      TEXT NOT NULL REFERENCES vms,
    address TEXT NOT NULL,
    UNIQUE (vm, address)
) STRICT;

-- `state` is the heal's state after the event. An event of kind 'state' is the move into it.
CREATE TABLE events (
    seq    INTEGER PRIMARY KEY,
    heal   TEXT NOT NULL REFERENCES heals,
    at     TEXT NOT NULL,
    kind   TEXT NOT NULL,
    state  TEXT NOT NULL,
    detail TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_heal ON events (heal);
CREATE TRIGGER events_never_change BEFORE UPDATE ON events
BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;
CREATE TRIGGER events_never_go BEFORE DELETE ON events
BEGIN SELECT RAISE(ABORT, 'events are append-only'); END;
