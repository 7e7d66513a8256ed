-- From this schema on, a body may be a delta, which earlier releases cannot read.

CREATE INDEX closed_by_namespace ON streams (namespace, closed_at, id) WHERE closed;
CREATE INDEX damaged_streams ON streams (id) WHERE origin = 'damaged';

-- The last good ConfigMap, for a replica that starts while it is broken or deleted. The version is its resourceVersion.
CREATE TABLE config_copy (
    is_the_one boolean PRIMARY KEY DEFAULT true CHECK (is_the_one),
    data bytea NOT NULL,
    version bigint NOT NULL
);

-- Quarantines a stream, as `SqliteWriter.quarantine` does. It touches no event, since their pages may be what is damaged.
CREATE FUNCTION set_aside(damaged_key text, damaged_head bytea, reason text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    one streams;
BEGIN
    SELECT * INTO one FROM streams WHERE key = damaged_key AND head = damaged_head FOR UPDATE;
    IF FOUND THEN
        PERFORM enter_in_ledger('closed', ARRAY[one]);
        PERFORM enter_in_ledger('damaged', ARRAY[one]);
        UPDATE streams
        SET key = key || '.damaged.' || id, origin = 'damaged', closed = true, closed_at = milliseconds_now(),
            summary = reason
        WHERE id = one.id;
    END IF;
END $$;

-- During a rolling update, a replica of an earlier release may go on with the shards that it has. It must take no
-- other, since it would end in Error every workflow whose events it cannot read.
CREATE FUNCTION refuse_older_replica() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF coalesce(nullif(current_setting('tiphys.schema', true), '')::integer, 0)
        < (SELECT max(number) FROM tiphys_migrations) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'a newer release has migrated it, so this replica stops';
    END IF;
    RETURN NEW;
END $$;

CREATE TRIGGER shards_go_to_current_replicas BEFORE UPDATE OF holder ON shards
FOR EACH ROW WHEN (OLD.holder = '' AND NEW.holder <> '') EXECUTE FUNCTION refuse_older_replica();
