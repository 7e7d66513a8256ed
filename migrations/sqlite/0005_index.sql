-- The index: what writers derive from each stream's events, so that a question about many streams reads none of them.
-- No chain covers it, and it can be emptied and built again at any time.
CREATE TABLE index_entries (
    stream INTEGER PRIMARY KEY,
    closed INTEGER NOT NULL,
    origin TEXT NOT NULL,
    namespace TEXT NOT NULL,
    series TEXT NOT NULL,
    status TEXT NOT NULL,
    started INTEGER,
    finished INTEGER,
    labels TEXT NOT NULL,
    details TEXT NOT NULL,
    layout TEXT NOT NULL,
    numbers BLOB NOT NULL,
    exceptions TEXT NOT NULL
) STRICT;

CREATE INDEX entries_by_series ON index_entries (series, namespace, started) WHERE closed;
CREATE INDEX entries_by_namespace ON index_entries (namespace) WHERE closed;
CREATE INDEX entries_by_end ON index_entries (finished) WHERE closed;

-- The closed streams that have no entry yet.
CREATE TABLE index_backlog (stream INTEGER PRIMARY KEY) STRICT;

INSERT INTO index_backlog SELECT id FROM streams WHERE closed AND origin NOT IN ('damaged', 'removed');

-- These triggers keep the two tables true whoever writes, even a release that knows nothing of them.
CREATE TRIGGER a_closed_stream_awaits_its_entry AFTER INSERT ON streams WHEN NEW.closed
BEGIN
    INSERT INTO index_backlog VALUES (NEW.id);
END;

-- A stream is closed, opened again, quarantined or removed.
CREATE TRIGGER a_change_outdates_the_entry AFTER UPDATE OF version, closed, origin ON streams
WHEN OLD.closed OR NEW.closed
BEGIN
    DELETE FROM index_entries WHERE stream = OLD.id;
    DELETE FROM index_backlog WHERE stream = OLD.id;
    INSERT INTO index_backlog SELECT NEW.id WHERE NEW.closed AND NEW.origin NOT IN ('damaged', 'removed');
END;

CREATE TRIGGER an_entry_goes_with_its_stream AFTER DELETE ON streams
BEGIN
    DELETE FROM index_entries WHERE stream = OLD.id;
    DELETE FROM index_backlog WHERE stream = OLD.id;
END;

CREATE TRIGGER an_entry_ends_the_wait AFTER INSERT ON index_entries WHEN NEW.closed
BEGIN
    DELETE FROM index_backlog WHERE stream = NEW.stream;
END;
