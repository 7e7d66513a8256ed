-- From this schema on, a body may be a delta, which earlier releases cannot read.

-- The size of the stream's bodies, so that a namespace's share of the log is known without reading events.
ALTER TABLE streams ADD COLUMN bytes INTEGER NOT NULL DEFAULT 0;

UPDATE streams SET bytes = (SELECT coalesce(sum(length(CAST(body AS BLOB))), 0) FROM events WHERE stream = streams.id);

CREATE INDEX closed_by_namespace ON streams (namespace, closed_at) WHERE closed;

-- Rows that only keep events together: those of a damaged stream, and those that a removal has yet to delete.
CREATE INDEX hidden_streams ON streams (origin) WHERE origin IN ('damaged', 'removed');

-- Deleting a large stream in one commit would need as much room in the write-ahead log as the stream takes. So the
-- entry hides the stream and frees its key, and its events are then deleted a few at a time.
DROP TRIGGER IF EXISTS a_removal_takes_its_stream;

CREATE TRIGGER a_removal_takes_its_stream AFTER INSERT ON ledger WHEN NEW.kind = 'removed'
BEGIN
    SELECT RAISE(ABORT, 'only a whole, closed stream can be removed')
    WHERE NOT EXISTS (SELECT 1 FROM streams WHERE key = NEW.key AND closed AND version = NEW.version AND head = NEW.head);
    UPDATE streams SET key = 'removed/' || NEW.position, origin = 'removed' WHERE key = NEW.key;
    INSERT INTO removals VALUES (NEW.position, strftime('%s') * 1000);
END;

DROP TRIGGER IF EXISTS events_are_never_deleted;

CREATE TRIGGER events_are_never_deleted BEFORE DELETE ON events
WHEN NOT EXISTS (
    SELECT 1 FROM streams JOIN ledger ON position = CAST(substr(streams.key, 9) AS INTEGER)
    WHERE id = OLD.stream AND streams.origin = 'removed' AND kind = 'removed' AND ledger.head = streams.head
)
BEGIN
    SELECT RAISE(ABORT, 'the log is append-only');
END;
