-- The schema of the first release.

-- One row for each stream. It is an index into the events, and the only thing that an append changes.
CREATE TABLE streams (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    origin TEXT NOT NULL,
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    version INTEGER NOT NULL,
    head BLOB NOT NULL,
    closed INTEGER NOT NULL,
    summary TEXT NOT NULL
) STRICT;

-- When the stream was last closed, by the writer's clock. It is added separately so that the table's definition has the
-- same text in every log: that text tells a damaged schema number from a newer release's.
ALTER TABLE streams ADD COLUMN closed_at INTEGER NOT NULL DEFAULT 0;

CREATE INDEX streams_by_name ON streams (name);
CREATE INDEX open_streams ON streams (origin) WHERE NOT closed;
CREATE INDEX closed_streams ON streams (closed_at) WHERE closed;

CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    stream INTEGER NOT NULL REFERENCES streams (id),
    seq INTEGER NOT NULL,
    time INTEGER NOT NULL,
    kind TEXT NOT NULL,
    format INTEGER NOT NULL,
    body TEXT NOT NULL,
    hash BLOB NOT NULL,
    UNIQUE (stream, seq)
) STRICT;

CREATE TRIGGER events_are_never_updated BEFORE UPDATE ON events
BEGIN
    SELECT RAISE(ABORT, 'the log is append-only');
END;

-- INSERT OR REPLACE removes the old row without firing a delete trigger.
CREATE TRIGGER events_are_never_replaced BEFORE INSERT ON events
WHEN EXISTS (SELECT 1 FROM events WHERE id = NEW.id)
    OR EXISTS (SELECT 1 FROM events WHERE stream = NEW.stream AND seq = NEW.seq)
BEGIN
    SELECT RAISE(ABORT, 'the log is append-only');
END;

-- A chain of its own, with an entry for each time that a stream is closed. It refers to no other table, so that it
-- outlives the streams.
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

CREATE TRIGGER a_close_is_dated AFTER INSERT ON ledger WHEN NEW.kind = 'closed'
BEGIN
    UPDATE streams SET closed_at = strftime('%s') * 1000 WHERE key = NEW.key;
END;

-- When each `removed` entry of the ledger was made.
CREATE TABLE removals (
    position INTEGER PRIMARY KEY,
    time INTEGER NOT NULL
) STRICT;

-- The entry does the deleting, so that neither can be committed without the other.
CREATE TRIGGER a_removal_takes_its_stream AFTER INSERT ON ledger WHEN NEW.kind = 'removed'
BEGIN
    SELECT RAISE(ABORT, 'only a whole, closed stream can be removed')
    WHERE NOT EXISTS (SELECT 1 FROM streams WHERE key = NEW.key AND closed AND version = NEW.version AND head = NEW.head);
    DELETE FROM events WHERE stream = (SELECT id FROM streams WHERE key = NEW.key);
    DELETE FROM streams WHERE key = NEW.key;
    INSERT INTO removals VALUES (NEW.position, strftime('%s') * 1000);
END;

-- A closed stream whose removal is the ledger's last entry exists only inside the trigger above.
CREATE TRIGGER events_are_never_deleted BEFORE DELETE ON events
WHEN OLD.stream IS NOT (
    SELECT id FROM streams JOIN ledger USING (key, head)
    WHERE position = (SELECT max(position) FROM ledger) AND kind = 'removed' AND closed
)
BEGIN
    SELECT RAISE(ABORT, 'the log is append-only');
END;
