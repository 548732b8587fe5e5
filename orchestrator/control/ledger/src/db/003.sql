-- The fixer that made a heal's patch, and its own estimate of it.
ALTER TABLE heals ADD COLUMN fixer TEXT;
ALTER TABLE heals ADD COLUMN confidence REAL;

-- A fixer has a row from a breakdown or a rate limit until it next works.
-- These times are seconds since 1970.
CREATE TABLE fixers (
    identity       TEXT PRIMARY KEY,
    failures       INTEGER NOT NULL,
    cooldown_until INTEGER NOT NULL,
    breaker_until  INTEGER NOT NULL,
    cause          TEXT NOT NULL
) STRICT;
