-- One row for each attempt to call a model, written before the call is made.
CREATE TABLE calls (
    id          INTEGER PRIMARY KEY,
    heal        TEXT NOT NULL REFERENCES heals,
    at          TEXT NOT NULL,
    -- A call that is still 'reserved' after this time lost its process.
    deadline    TEXT NOT NULL,
    model       TEXT NOT NULL,
    -- 1 for a guest's request, and higher for the proxy's retries of it.
    attempt     INTEGER NOT NULL,
    -- 'settled' is charged its usage, 'released' nothing, and the others their reservation.
    state       TEXT NOT NULL CHECK (state IN ('reserved', 'settled', 'kept', 'released')),
    reserved    INTEGER NOT NULL,
    -- The charge. Money is in millionths of the prices' currency.
    tokens      INTEGER NOT NULL CHECK (tokens >= 0),
    money       INTEGER NOT NULL CHECK (money >= 0),
    -- The provider's counts, which do not overlap.
    input       INTEGER,
    cache_write INTEGER,
    cache_read  INTEGER,
    output      INTEGER,
    detail      TEXT NOT NULL DEFAULT ''
) STRICT;
CREATE INDEX calls_by_heal ON calls (heal);
CREATE INDEX calls_by_time ON calls (at);

CREATE TRIGGER calls_charge_their_heal AFTER INSERT ON calls
BEGIN UPDATE heals SET tokens = tokens + new.tokens WHERE id = new.heal; END;
CREATE TRIGGER calls_correct_their_heal AFTER UPDATE OF tokens ON calls
BEGIN UPDATE heals SET tokens = tokens + new.tokens - old.tokens WHERE id = new.heal; END;
CREATE TRIGGER calls_never_go BEFORE DELETE ON calls
BEGIN SELECT RAISE(ABORT, 'calls cannot be deleted'); END;
