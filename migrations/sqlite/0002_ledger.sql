-- A chain of its own, with an entry for each time that a stream is closed. It refers to no other table, so that it
-- outlives the streams. A writer that applies this script then enters the streams that are closed already.
CREATE TABLE ledger (
    position INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    origin TEXT NOT NULL,
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    version INTEGER NOT NULL,
    head BLOB NOT NULL,
    hash BLOB NOT NULL
) STRICT;

-- One row. Writers chain from it and not from the last entry, so an entry that was cut off stays missed.
CREATE TABLE ledger_head (
    position INTEGER NOT NULL,
    hash BLOB NOT NULL
) STRICT;

INSERT INTO ledger_head VALUES (0, zeroblob(32));

CREATE TRIGGER ledger_is_never_updated BEFORE UPDATE ON ledger
BEGIN
    SELECT RAISE(ABORT, 'the log is append-only');
END;

CREATE TRIGGER ledger_is_never_deleted BEFORE DELETE ON ledger
BEGIN
    SELECT RAISE(ABORT, 'the log is append-only');
END;

CREATE TRIGGER ledger_is_never_replaced BEFORE INSERT ON ledger
WHEN EXISTS (SELECT 1 FROM ledger WHERE position = NEW.position)
BEGIN
    SELECT RAISE(ABORT, 'the log is append-only');
END;
