-- When the stream was last closed, by the writer's clock. For those that are closed already, their last event's time.
ALTER TABLE streams ADD COLUMN closed_at INTEGER NOT NULL DEFAULT 0;

UPDATE streams SET closed_at = coalesce((SELECT time FROM events WHERE stream = streams.id AND seq = version), 0)
WHERE closed;

CREATE INDEX closed_streams ON streams (closed_at) WHERE closed;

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
DROP TRIGGER IF EXISTS events_are_never_deleted;

CREATE TRIGGER events_are_never_deleted BEFORE DELETE ON events
WHEN OLD.stream IS NOT (
    SELECT id FROM streams JOIN ledger USING (key, head)
    WHERE position = (SELECT max(position) FROM ledger) AND kind = 'removed' AND closed
)
BEGIN
    SELECT RAISE(ABORT, 'the log is append-only');
END;
