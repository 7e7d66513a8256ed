-- The index: what writers derive from each stream's events, so that a question about many streams reads none of them.
-- No chain covers it, and it can be emptied and built again at any time. Whoever changes a stream's entry holds a lock
-- on its row in `streams`.
CREATE TABLE index_entries (
    stream bigint PRIMARY KEY,
    started bigint,
    finished bigint,
    closed boolean NOT NULL,
    origin text NOT NULL,
    namespace text NOT NULL,
    series text COLLATE "C" NOT NULL,
    status text NOT NULL,
    labels text COLLATE "C" NOT NULL,
    details text NOT NULL,
    layout text NOT NULL,
    numbers bytea NOT NULL,
    exceptions text NOT NULL
);

CREATE INDEX entries_by_series ON index_entries (series, namespace, started, stream) WHERE closed;
CREATE INDEX entries_by_namespace ON index_entries (namespace, stream) WHERE closed;
CREATE INDEX entries_by_end ON index_entries (finished, stream) WHERE closed;

-- The closed streams that have no entry yet.
CREATE TABLE index_backlog (stream bigint PRIMARY KEY);

CREATE FUNCTION outdate_entry() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    IF TG_OP <> 'INSERT' THEN
        DELETE FROM index_entries WHERE stream = OLD.id;
    END IF;
    IF TG_OP <> 'DELETE' AND NEW.closed AND NEW.origin <> 'damaged' THEN
        INSERT INTO index_backlog VALUES (NEW.id) ON CONFLICT DO NOTHING;
    ELSE
        DELETE FROM index_backlog WHERE stream = OLD.id;
    END IF;
    RETURN NULL;
END $$;

-- These triggers keep the two tables true whoever writes, even a replica of an earlier release. They come before the
-- backlog is filled, since creating them waits for the appends that are under way.
CREATE TRIGGER a_closed_stream_awaits_its_entry AFTER INSERT ON streams
FOR EACH ROW WHEN (NEW.closed) EXECUTE FUNCTION outdate_entry();
CREATE TRIGGER a_change_outdates_the_entry AFTER UPDATE OF version, closed, origin ON streams
FOR EACH ROW WHEN (OLD.closed OR NEW.closed) EXECUTE FUNCTION outdate_entry();
CREATE TRIGGER an_entry_goes_with_its_stream AFTER DELETE ON streams
FOR EACH ROW EXECUTE FUNCTION outdate_entry();

INSERT INTO index_backlog SELECT id FROM streams WHERE closed AND origin <> 'damaged';

-- Each entry is written only if its stream is still at the given head. A stream that another writer has locked is about
-- to change, and waiting for it could deadlock.
CREATE FUNCTION put_entries(
    keys text[], heads bytea[], closing boolean[], all_series text[], all_labels text[], statuses text[],
    starts bigint[], ends bigint[], all_details text[], layouts text[], all_numbers bytea[], all_exceptions text[]
) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    one record;
BEGIN
    FOR i IN 1 .. cardinality(keys) LOOP
        SELECT id, origin, namespace INTO one FROM streams
        WHERE key = keys[i] AND head = heads[i] AND closed = closing[i] FOR UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;
        DELETE FROM index_entries WHERE stream = one.id;
        INSERT INTO index_entries VALUES (
            one.id, starts[i], ends[i], closing[i], one.origin, one.namespace, all_series[i], statuses[i],
            all_labels[i], all_details[i], layouts[i], all_numbers[i], all_exceptions[i]
        );
        IF closing[i] THEN
            DELETE FROM index_backlog WHERE stream = one.id;
        END IF;
    END LOOP;
END $$;

-- `append_all`, and then the entries of the appends at `places`, in one statement. An entry that the server rejects
-- fails no append: its stream stays in the backlog.
CREATE FUNCTION append_and_index(
    keys text[], origins text[], namespaces text[], names text[], expected bigint[], summaries text[],
    closing boolean[], fences integer[], holders text[], ends integer[],
    seqs bigint[], times bigint[], kinds text[], formats integer[], bodies text[],
    places integer[], all_series text[], all_labels text[], statuses text[], starts bigint[], finishes bigint[],
    all_details text[], layouts text[], all_numbers bytea[], all_exceptions text[],
    OUT heads bytea[], OUT versions bigint[]
) LANGUAGE plpgsql AS $$
BEGIN
    SELECT appended.heads, appended.versions INTO heads, versions FROM append_all(
        keys, origins, namespaces, names, expected, summaries, closing, fences, holders, ends,
        seqs, times, kinds, formats, bodies
    ) AS appended;
    BEGIN
        PERFORM put_entries(
            array_agg(keys[place] ORDER BY n), array_agg(heads[place] ORDER BY n), array_agg(closing[place] ORDER BY n),
            all_series, all_labels, statuses, starts, finishes, all_details, layouts, all_numbers, all_exceptions
        ) FROM unnest(places) WITH ORDINALITY AS given (place, n);
    EXCEPTION WHEN data_exception OR integrity_constraint_violation OR program_limit_exceeded THEN
        NULL;
    END;
END $$;

-- Puts the closed streams among the next `count` after `after` back in the backlog. It returns the last, or null.
CREATE FUNCTION drop_entries(after bigint, count integer) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[] := ARRAY(SELECT id FROM streams WHERE id > after ORDER BY id LIMIT count);
    locked bigint[] := ARRAY(
        SELECT id FROM streams WHERE id = ANY (ids) AND origin <> 'damaged' ORDER BY key FOR UPDATE
    );
BEGIN
    DELETE FROM index_entries WHERE stream = ANY (locked);
    INSERT INTO index_backlog SELECT id FROM streams WHERE id = ANY (locked) AND closed ON CONFLICT DO NOTHING;
    RETURN ids[cardinality(ids)];
END $$;
