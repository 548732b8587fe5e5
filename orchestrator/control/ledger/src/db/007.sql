-- What unattended healing keeps: a record for each repository, one of the host's, and one of webhook
-- deliveries. `payload` is JSON. Each is signed, since an approval in it causes a push.
CREATE TABLE books (
    name    TEXT PRIMARY KEY,
    payload TEXT NOT NULL,
    keyid   TEXT NOT NULL,
    sig     TEXT NOT NULL
) STRICT;
