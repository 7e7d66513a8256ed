SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.append_all(keys text[], origins text[], namespaces text[], names text[], expected bigint[], summaries text[], closing boolean[], fences integer[], holders text[], ends integer[], seqs bigint[], times bigint[], kinds text[], formats integer[], bodies text[], OUT heads bytea[], OUT versions bigint[]) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    held text[];
    ids bigint[]; -- For new streams, in the order of their appends.
    owners bigint[] := array_fill(NULL::bigint, ARRAY[cardinality(seqs)]);
    hashes bytea[] := array_fill(NULL::bytea, ARRAY[cardinality(seqs)]);
    ended streams[] := array_fill(NULL::streams, ARRAY[cardinality(keys)]);
    closes boolean := false;
    stored streams;
    goal streams;
    is_new boolean;
    added bigint;
    first integer;
    i integer;
BEGIN
    heads := array_fill(NULL::bytea, ARRAY[cardinality(keys)]);
    versions := array_fill(NULL::bigint, ARRAY[cardinality(keys)]);
    held := ARRAY(
        SELECT number || ' ' || holder FROM shards
        WHERE (number, holder) IN (SELECT * FROM unnest(fences, holders)) ORDER BY number FOR SHARE
    );
    ids := ARRAY(SELECT CASE WHEN version = 0 THEN nextval('streams_id_seq') END FROM unnest(expected) AS version);
    FOR i IN SELECT place FROM unnest(keys) WITH ORDINALITY AS given (key, place) ORDER BY key COLLATE "C", place LOOP
        CONTINUE WHEN fences[i] IS NOT NULL AND fences[i] || ' ' || holders[i] <> ALL (held);
        first := coalesce(ends[i - 1], 0) + 1;
        -- As `store.records.genesis`.
        goal.head := sha256(convert_to(concat_ws(E'\n', keys[i], namespaces[i], names[i]), 'UTF8'));
        is_new := false;
        IF expected[i] = 0 THEN
            INSERT INTO streams (id, key, origin, namespace, name, version, head, closed, summary)
            VALUES (ids[i], keys[i], origins[i], namespaces[i], names[i], 0, goal.head, false, '')
            ON CONFLICT (key) DO NOTHING;
            is_new := FOUND;
        END IF;
        SELECT * INTO stored FROM streams WHERE key = keys[i] FOR UPDATE;
        versions[i] := coalesce(stored.version, 0);
        CONTINUE WHEN NOT FOUND OR stored.version < expected[i];
        IF stored.version = expected[i] THEN
            goal.head := stored.head;
        ELSIF expected[i] > 0 THEN
            SELECT hash INTO goal.head FROM events WHERE stream = stored.id AND seq = expected[i];
        END IF;
        goal.version := expected[i];
        added := 0;
        FOR r IN first .. ends[i] LOOP
            -- As `store.records.link`.
            goal.head := sha256(
                goal.head || convert_to(concat_ws(E'\n', seqs[r], times[r], kinds[r], formats[r], bodies[r]), 'UTF8')
            );
            hashes[r] := goal.head;
            goal.version := seqs[r];
            added := added + octet_length(bodies[r]);
        END LOOP;
        goal.key := keys[i];
        goal.origin := origins[i];
        goal.namespace := namespaces[i];
        goal.name := names[i];
        goal.closed := closing[i];
        goal.summary := summaries[i];
        IF NOT is_new AND stored.version >= goal.version AND has_landed(stored, goal, first <= ends[i]) THEN
            heads[i] := goal.head;
        ELSIF stored.version = expected[i] THEN
            UPDATE streams
            SET version = goal.version, head = goal.head, closed = goal.closed, summary = goal.summary,
                closed_at = CASE WHEN goal.closed THEN milliseconds_now() ELSE closed_at END,
                bytes = bytes + added, written_by = pg_current_xact_id()
            WHERE id = stored.id;
            FOR r IN first .. ends[i] LOOP
                owners[r] := stored.id;
            END LOOP;
            heads[i] := goal.head;
            IF goal.closed THEN
                ended[i] := goal;
                closes := true;
            END IF;
        END IF;
    END LOOP;
    INSERT INTO events (stream, seq, time, kind, format, body, hash)
    SELECT * FROM (
        SELECT unnest(owners) AS owner, unnest(seqs), unnest(times), unnest(kinds), unnest(formats), unnest(bodies),
            unnest(hashes)
    ) AS given WHERE owner IS NOT NULL;
    IF closes THEN
        PERFORM enter_in_ledger('closed', ARRAY(SELECT one FROM unnest(ended) AS one WHERE one.key IS NOT NULL));
    END IF;
END $$;
CREATE FUNCTION public.append_and_index(keys text[], origins text[], namespaces text[], names text[], expected bigint[], summaries text[], closing boolean[], fences integer[], holders text[], ends integer[], seqs bigint[], times bigint[], kinds text[], formats integer[], bodies text[], places integer[], all_series text[], all_labels text[], statuses text[], starts bigint[], finishes bigint[], all_details text[], layouts text[], all_numbers bytea[], all_exceptions text[], OUT heads bytea[], OUT versions bigint[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION public.board_answer(own_shard integer, writer text, next_serial bigint, served_era text, keys text[], answers text[], seen bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    now_tick bigint := board_turn(own_shard, writer, next_serial, served_era);
BEGIN
    IF now_tick IS NULL THEN
        RETURN false;
    END IF;
    UPDATE board SET answer = given.answer, answered = now_tick FROM unnest(keys, answers) AS given (key, answer)
    WHERE board.key = given.key AND body IS NOT NULL;
    DELETE FROM board WHERE body IS NULL AND posted <= seen;
    RETURN true;
END $$;
CREATE FUNCTION public.board_post(own_shard integer, writer text, next_serial bigint, served_era text, keys text[], bodies text[], whole boolean) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    now_tick bigint := board_turn(own_shard, writer, next_serial, served_era);
BEGIN
    IF now_tick IS NULL THEN
        RETURN false;
    END IF;
    IF whole THEN
        UPDATE board SET body = NULL, answer = '', posted = now_tick
        WHERE shard = own_shard AND body IS NOT NULL AND key NOT IN (SELECT unnest(keys));
    END IF;
    INSERT INTO board (key, shard, body, posted)
    SELECT key, own_shard, body, now_tick FROM unnest(keys, bodies) WITH ORDINALITY AS given (key, body, place)
    ORDER BY place
    ON CONFLICT (key) DO UPDATE
    SET body = excluded.body, posted = now_tick, answer = CASE WHEN excluded.body IS NULL THEN '' ELSE board.answer END,
        answered = CASE WHEN whole THEN now_tick ELSE board.answered END;
    RETURN true;
END $$;
CREATE FUNCTION public.board_turn(own_shard integer, writer text, next_serial bigint, served_era text) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    now_tick bigint;
BEGIN
    UPDATE shards SET serial = next_serial, era = served_era
    WHERE number = own_shard AND holder = writer AND serial < next_serial;
    IF FOUND THEN
        UPDATE board_clock SET tick = tick + 1 RETURNING tick INTO now_tick;
    END IF;
    RETURN now_tick;
END $$;
CREATE FUNCTION public.drop_entries(after bigint, count integer) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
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
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.streams (
    id bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    origin text NOT NULL,
    namespace text NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    head bytea NOT NULL,
    closed boolean NOT NULL,
    summary text NOT NULL,
    closed_at bigint DEFAULT 0 NOT NULL,
    bytes bigint DEFAULT 0 NOT NULL,
    written_by xid8 DEFAULT pg_current_xact_id() NOT NULL,
    closed_by xid8 GENERATED ALWAYS AS (
CASE
    WHEN closed THEN written_by
    ELSE NULL::xid8
END) STORED
)
WITH (fillfactor='70');
CREATE FUNCTION public.enter_in_ledger(fate text, ended public.streams[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    tip ledger_head;
    one streams;
BEGIN
    SELECT * INTO STRICT tip FROM ledger_head FOR UPDATE;
    FOREACH one IN ARRAY ended LOOP
        tip.position := tip.position + 1;
        tip.hash := sha256(tip.hash || convert_to(concat_ws(
            E'\n', tip.position, fate, one.key, one.origin, one.namespace, one.name,
            one.version || ':' || encode(one.head, 'hex')
        ), 'UTF8'));
        INSERT INTO ledger
        VALUES (tip.position, fate, one.key, one.origin, one.namespace, one.name, one.version, one.head, tip.hash);
    END LOOP;
    UPDATE ledger_head SET position = tip.position, hash = tip.hash;
END $$;
CREATE FUNCTION public.has_landed(stored public.streams, goal public.streams, has_records boolean) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF stored.version = goal.version THEN
        RETURN (stored.head = goal.head AND stored.closed = goal.closed AND stored.summary = goal.summary) IS TRUE;
    ELSIF goal.closed THEN
        RETURN EXISTS (SELECT FROM ledger WHERE key = goal.key AND head = goal.head AND kind = 'closed')
            AND stored.version > goal.version;
    END IF;
    RETURN has_records AND EXISTS (SELECT FROM events WHERE stream = stored.id AND seq = goal.version AND hash = goal.head);
END $$;
CREATE FUNCTION public.milliseconds_now() RETURNS bigint
    LANGUAGE sql STABLE
    AS $$
    SELECT (extract(epoch FROM now()) * 1000)::bigint
$$;
CREATE FUNCTION public.outdate_entry() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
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
CREATE FUNCTION public.put_entries(keys text[], heads bytea[], closing boolean[], all_series text[], all_labels text[], statuses text[], starts bigint[], ends bigint[], all_details text[], layouts text[], all_numbers bytea[], all_exceptions text[]) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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
CREATE FUNCTION public.refuse_change() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE integrity_constraint_violation USING MESSAGE = 'the log is append-only';
END $$;
CREATE FUNCTION public.refuse_older_replica() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF coalesce(nullif(current_setting('tiphys.schema', true), '')::integer, 0)
        < (SELECT max(number) FROM tiphys_migrations) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'a newer release has migrated it, so this replica stops';
    END IF;
    RETURN NEW;
END $$;
CREATE FUNCTION public.remove_streams(keys text[], heads bytea[]) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    ended streams[];
BEGIN
    WITH locked AS MATERIALIZED (
        SELECT streams AS one, place
        FROM streams JOIN unnest(keys, heads) WITH ORDINALITY AS wanted (key, head, place) USING (key, head)
        WHERE closed ORDER BY streams.key FOR UPDATE OF streams
    )
    SELECT array_agg(one ORDER BY place) INTO ended FROM locked;
    IF ended IS NOT NULL THEN
        PERFORM enter_in_ledger('removed', ended);
    END IF;
    RETURN ARRAY(SELECT key FROM unnest(ended));
END $$;
CREATE FUNCTION public.set_aside(damaged_key text, damaged_head bytea, reason text) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION public.take_stream() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    taken bigint;
BEGIN
    DELETE FROM streams WHERE key = NEW.key AND closed AND version = NEW.version AND head = NEW.head
    RETURNING id INTO taken;
    IF NOT FOUND THEN
        RAISE integrity_constraint_violation USING MESSAGE = 'only a whole, closed stream can be removed';
    END IF;
    DELETE FROM events WHERE stream = taken;
    INSERT INTO removals VALUES (NEW.position, milliseconds_now());
    RETURN NULL;
END $$;
CREATE TABLE public.board (
    key text NOT NULL,
    shard integer NOT NULL,
    arrival bigint NOT NULL,
    body text,
    answer text DEFAULT ''::text NOT NULL,
    posted bigint NOT NULL,
    answered bigint DEFAULT 0 NOT NULL
);
ALTER TABLE public.board ALTER COLUMN arrival ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.board_arrival_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.board_clock (
    tick bigint NOT NULL
);
CREATE TABLE public.config_copy (
    is_the_one boolean DEFAULT true NOT NULL,
    data bytea NOT NULL,
    version bigint NOT NULL,
    CONSTRAINT config_copy_is_the_one_check CHECK (is_the_one)
);
CREATE TABLE public.events (
    stream bigint NOT NULL,
    seq bigint NOT NULL,
    "time" bigint NOT NULL,
    kind text NOT NULL,
    format integer NOT NULL,
    body text NOT NULL,
    hash bytea NOT NULL
);
CREATE TABLE public.identity (
    name text NOT NULL,
    predecessor text DEFAULT ''::text NOT NULL
);
CREATE TABLE public.index_backlog (
    stream bigint NOT NULL
);
CREATE TABLE public.index_entries (
    stream bigint NOT NULL,
    started bigint,
    finished bigint,
    closed boolean NOT NULL,
    origin text NOT NULL,
    namespace text NOT NULL,
    series text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL,
    labels text NOT NULL COLLATE pg_catalog."C",
    details text NOT NULL,
    layout text NOT NULL,
    numbers bytea NOT NULL,
    exceptions text NOT NULL
);
CREATE TABLE public.ledger (
    "position" bigint NOT NULL,
    kind text NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    origin text NOT NULL,
    namespace text NOT NULL,
    name text NOT NULL,
    version bigint NOT NULL,
    head bytea NOT NULL,
    hash bytea NOT NULL
);
CREATE TABLE public.ledger_cursor (
    is_the_one boolean DEFAULT true NOT NULL,
    "position" bigint NOT NULL,
    CONSTRAINT ledger_cursor_is_the_one_check CHECK (is_the_one)
);
CREATE TABLE public.ledger_head (
    "position" bigint NOT NULL,
    hash bytea NOT NULL
);
CREATE TABLE public.namespace_ages (
    is_the_one integer NOT NULL,
    checked bigint NOT NULL,
    created text NOT NULL,
    CONSTRAINT namespace_ages_is_the_one_check CHECK ((is_the_one = 1))
);
CREATE TABLE public.postponed_closings (
    "position" bigint NOT NULL,
    done bigint NOT NULL,
    failures integer NOT NULL,
    due bigint NOT NULL
);
CREATE TABLE public.removals (
    "position" bigint NOT NULL,
    "time" bigint NOT NULL
);
CREATE TABLE public.shards (
    number integer NOT NULL,
    holder text DEFAULT ''::text NOT NULL,
    era text,
    serial bigint DEFAULT 0 NOT NULL
);
ALTER TABLE public.streams ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.streams_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.tiphys_migrations (
    number integer NOT NULL
);
COPY public.board (key, shard, arrival, body, answer, posted, answered) FROM stdin;
\.
COPY public.board_clock (tick) FROM stdin;
0
\.
COPY public.config_copy (is_the_one, data, version) FROM stdin;
\.
COPY public.events (stream, seq, "time", kind, format, body, hash) FROM stdin;
2	1	1700000000000	WorkflowAdmitted	1	{"uid":"uid-of-fail-fast","namespace":"ns","name":"fail-fast","created":"2023-11-14T22:13:20Z","spec":{"entrypoint":"main","templates":[{"name":"main","parallelism":1,"failFast":true,"dag":{"tasks":[{"name":"each","template":"work","withItems":["a",{"b":1.0}]}]}},{"name":"work","container":{"image":"i"}},{"name":"echo","inputs":{"parameters":[{"name":"text"}]},"container":{"image":"i","args":["{{inputs.parameters.text}}"]}},{"name":"save","inputs":{"parameters":[{"name":"text","default":"saved"}]},"container":{"image":"i","args":["{{inputs.parameters.text}}"]},"outputs":{"parameters":[{"name":"out","valueFrom":{"path":"/out"}}]}},{"name":"retried","retryStrategy":{"limit":1},"container":{"image":"i"}},{"name":"gate","suspend":{}}]},"settings":{"default_retries":"all","max_depth":100,"transient_error_pattern":""},"controls":{}}	\\x7a8c31da4a993983a9246c941e20421d52f05aca41e144e6ed9666e821433e5f
2	2	1700000000000	WorkflowStarted	1	{"cause":1,"rule":"workflow.admitted"}	\\x9c0a18613d558a2b477446690f4d217e2f3305159f2f39cda068a33657ac5047
2	3	1700000000000	NodeStarted	1	{"node":"fail-fast","id":"fail-fast","type":"DAG","phase":"Running","place":{},"display_name":"fail-fast","template":"main","cause":2,"rule":"call"}	\\xae62b33fe58bbba9e4afb0a263b795eb493108b01cf36b0d6463b1335398a657
2	4	1700000000000	NodeStarted	1	{"node":"fail-fast.each","id":"fail-fast-727843241","type":"TaskGroup","phase":"Running","place":{"parent":"fail-fast","boundary":"fail-fast","after":["fail-fast"],"step":"each"},"display_name":"each","template":"work","cause":3,"rule":"loop"}	\\x7d74f6e9231c8c87bcbe9df3143eb9b4d67bb4ce3b09df27f6f6b63f8c6cfdf6
2	5	1700000000000	NodeStarted	1	{"node":"fail-fast.each(0:a)","id":"fail-fast-3874164179","type":"Pod","phase":"Pending","place":{"parent":"fail-fast.each","boundary":"fail-fast","after":["fail-fast.each"],"step":"each","item":{"index":0,"json":"\\"a\\""}},"display_name":"each(0:a)","template":"work","cause":4,"rule":"call"}	\\x2efe5ad83f0b33e02b7a88b8f2277f1786bd1d1667285d2fb60c8dbbbb962970
2	6	1700000000000	PodRequested	1	{"node":"fail-fast.each(0:a)","name":"fail-fast-work-3874164179","job":{"labels":{"workflows.argoproj.io/workflow":"fail-fast","workflows.argoproj.io/completed":"false"},"annotations":{"workflows.argoproj.io/node-name":"fail-fast.each(0:a)","workflows.argoproj.io/node-id":"fail-fast-3874164179"},"spec":{"restartPolicy":"Never","containers":[{"image":"i","name":"main","env":[{"name":"ARGO_CONTAINER_NAME","value":"main"},{"name":"ARGO_NODE_ID","value":"fail-fast-3874164179"},{"name":"ARGO_WORKFLOW_NAME","value":"fail-fast"},{"name":"ARGO_INCLUDE_SCRIPT_OUTPUT","value":"false"},{"name":"ARGO_DEADLINE","value":"0001-01-01T00:00:00Z"},{"name":"ARGO_PROGRESS_FILE","value":"/dev/null"}]}]}},"cause":5,"rule":"pod.request"}	\\x163470abbf9223c06c423f4fe6fe7abdbe36fb69834f01f7818b026de563697f
2	7	1700000000000	CallQueued	1	{"call":{"node":"fail-fast.each(1:b:1.0)","place":{"parent":"fail-fast.each","boundary":"fail-fast","after":["fail-fast.each"],"step":"each","item":{"index":1,"json":"{\\"b\\":1.0}"}},"template":"work"},"limiter":"fail-fast","cause":4,"rule":"limits.no-room"}	\\x7018414cea909550e7d1e0c7e8d33482516055da24ea8a1ddf4f780bd443ac0d
2	8	1700000000000	PodObserved	1	{"node":"fail-fast.each(0:a)","pod":{"uid":"uid-of-fail-fast.each(0:a)","phase":"Running","containers":[{"name":"main"}],"host":"host"}}	\\x27c4b65c7de32f51b0d81a8383adb7e6be7c0cde9219b744ff9db3c2acc16cc7
2	9	1700000000000	NodeChanged	1	{"node":"fail-fast.each(0:a)","phase":"Running","cause":8,"rule":"pod.running"}	\\xffafc1c6de244092df89fc6f15b876f504e0effe603d676a4ac5d1dc072258b6
2	10	1700000001000	PodObserved	1	{"node":"fail-fast.each(0:a)","pod":{"uid":"uid-of-fail-fast.each(0:a)","phase":"Failed","containers":[{"name":"main","exit":{"code":137,"reason":"OOMKilled"}}],"host":"host"}}	\\xbba4ecd1ee100e8d2a7bdcbdef5a86b5a40484e30c6531b46585952a124aa16c
2	11	1700000001000	NodeChanged	1	{"node":"fail-fast.each(0:a)","phase":"Failed","message":"main: OOMKilled (exit code 137)","outputs":{"exitCode":"137"},"cause":10,"rule":"pod.failed"}	\\x178cfafd3f890a4e3d2e697aa7eb1cb412768ce972c2bf961f3a2272933149f8
2	12	1700000001000	CallDropped	1	{"node":"fail-fast.each(1:b:1.0)","parent":"fail-fast.each","cause":11,"rule":"limits.fail-fast"}	\\x55ce744db905d70aad08796bf6c53b0065e96126917590dca16560b8fca14c1b
2	13	1700000001000	NodeChanged	1	{"node":"fail-fast.each","phase":"Failed","culprits":["fail-fast.each(0:a)"],"cause":12,"rule":"loop.item-failed"}	\\xf84bd4542b8ff33b24014ea0ed4cbe1f8cd802d3e11c2f90a8feec08839746c1
2	14	1700000001000	NodeChanged	1	{"node":"fail-fast","phase":"Failed","message":"template has failed or errored children and failFast enabled","outbound":["fail-fast.each(0:a)"],"culprits":["fail-fast.each"],"cause":13,"rule":"dag.fail-fast"}	\\xa7968e7c91807be645271076ba559baaaf754845660ad42a366ca844cb75017d
2	15	1700000001000	WorkflowFinished	1	{"phase":"Failed","message":"template has failed or errored children and failFast enabled","cause":14,"rule":"workflow.root-failed"}	\\x866b4a8fdc8794c008ea0d139b6b7ce7e24e98ebc6204a42f399f4a52a6ab401
3	1	1700000000000	WorkflowAdmitted	1	{"uid":"uid-of-resource","namespace":"ns","name":"resource","created":"2023-11-14T22:13:20Z","spec":{"entrypoint":"main","templates":[{"name":"main","dag":{"tasks":[{"name":"made","template":"make"},{"name":"lost","template":"make","depends":"made"}]}},{"name":"make","resource":{"action":"create","manifest":"{apiVersion: v1, kind: Thing}","successCondition":"status.phase == Done"},"outputs":{"parameters":[{"name":"name","valueFrom":{"jsonPath":"{.metadata.name}"}}]}},{"name":"work","container":{"image":"i"}},{"name":"echo","inputs":{"parameters":[{"name":"text"}]},"container":{"image":"i","args":["{{inputs.parameters.text}}"]}},{"name":"save","inputs":{"parameters":[{"name":"text","default":"saved"}]},"container":{"image":"i","args":["{{inputs.parameters.text}}"]},"outputs":{"parameters":[{"name":"out","valueFrom":{"path":"/out"}}]}},{"name":"retried","retryStrategy":{"limit":1},"container":{"image":"i"}},{"name":"gate","suspend":{}}]},"settings":{"default_retries":"all","max_depth":100,"transient_error_pattern":""},"controls":{}}	\\x562607cf958c7c090f7ea6bb257b81fc5cecf03a474c7c1a097256f5d0837f44
3	2	1700000000000	WorkflowStarted	1	{"cause":1,"rule":"workflow.admitted"}	\\x2083065887f19537aa4dba1ee5fa21816af1e8b68b30e48e661c4f198297dacc
3	3	1700000000000	NodeStarted	1	{"node":"resource","id":"resource","type":"DAG","phase":"Running","place":{},"display_name":"resource","template":"main","cause":2,"rule":"call"}	\\x930d46f1bd07eb310bfe703c10c9223be5f6f3af357d4c570c5aedf951474f15
3	4	1700000000000	NodeStarted	1	{"node":"resource.made","id":"resource-88437804","type":"Pod","phase":"Pending","place":{"parent":"resource","boundary":"resource","after":["resource"],"step":"made"},"display_name":"made","template":"make","cause":3,"rule":"call"}	\\x5e347c87d90aabc8dd90336005cfa80a36f7356ab4b13e80acf1c75de74fa47b
3	5	1700000000000	ResourceRequested	1	{"node":"resource.made","action":{"verb":"create","account":"default","manifest":"{apiVersion: v1, kind: Thing}","success":"status.phase == Done","outputs":{"name":{"json_path":"{.metadata.name}"}}},"cause":4,"rule":"resource.request"}	\\x38b1fa529f7ee11a219649a2c0981d90823f250c52adbfc88ad1186be22044fe
3	6	1700000000000	ResourceRefused	1	{"node":"resource.made","message":"busy","transient":true}	\\xd436fb815ac639dcb0246d4a42afe047d27788a97c41d3473c7164faf857d608
3	7	1700000000000	NodeChanged	1	{"node":"resource.made","phase":"Pending","message":"busy","cause":6,"rule":"resource.delayed"}	\\x49b2d74b44cbd060f713c4f1b1150ab795d7ccb343dbc734d76c533453e6fe24
3	8	1700000000000	ResourceLocated	1	{"node":"resource.made","targets":[{"api_version":"v1","kind":"Thing","plural":"things","name":"it","namespace":"ns"}]}	\\x465896df61c981e57e6a775ea107adfc547d79fdcb1779e66b4a1209c44ce319
3	9	1700000000000	NodeChanged	1	{"node":"resource.made","phase":"Running","cause":8,"rule":"resource.located"}	\\x553ae1550567e04104a7db9ebf48f2996536ccbdfa5789e2121ab706a383ab91
3	10	1700000000000	ResourceActed	1	{"node":"resource.made","uid":"uid-of-it"}	\\xd754aab8ba204db89eb4a7fc53c69149d3896c3bf870521734e1a13c1f87c5f4
3	11	1700000000000	ResourceObserved	1	{"node":"resource.made"}	\\x74dc15e15ed4b491f9b350cdbb5f460702cdcc425204036fb3e67bf62cb21f30
3	12	1700000000000	ResourceJudged	1	{"node":"resource.made","outcome":"waiting","message":"success condition 'status.phase==Done' evaluated false","clauses":[{"condition":"success","text":"status.phase==Done","values":{},"holds":false}],"cause":11,"rule":"resource.conditions"}	\\x983a04c911dcf5d62eb77494ad1eb7a0dbe63765eb36199d7fe03627c997c4fb
3	13	1700000001000	ResourceObserved	1	{"node":"resource.made","fields":{"status.phase":"Done"},"outputs":{"name":"it"}}	\\x79500145f0afe6a30ec374bfd2831d8c5fd2bb876353074259b80dd24c5d8a7d
3	14	1700000001000	ResourceJudged	1	{"node":"resource.made","outcome":"succeeded","message":"success condition 'status.phase==Done' evaluated true","clauses":[{"condition":"success","text":"status.phase==Done","values":{"status.phase":"Done"},"holds":true}],"cause":13,"rule":"resource.conditions"}	\\x94ee28c299b6a3fde06f1911a5b2a2fd2ee39e227e0f1dffc751d995a802d3e2
3	15	1700000001000	NodeChanged	1	{"node":"resource.made","phase":"Succeeded","outputs":{"parameters":[{"name":"name","value":"it"}],"exitCode":"0"},"cause":14,"rule":"resource.success-condition"}	\\xdb707c3cb96b54f9d86df4df7a0c98161c1a66bff5da6ccfe0506f8cfb1fc87f
3	16	1700000001000	ConditionEvaluated	1	{"node":"resource.lost","subject":"depends","source":"made","inputs":{"made":"Succeeded"},"result":true,"cause":15,"rule":"condition"}	\\x971a96987b916a8fa9148f6a76b8d94945c4b2cf0a92d2ed4a9eadc93660c984
3	17	1700000001000	NodeStarted	1	{"node":"resource.lost","id":"resource-3500854639","type":"Pod","phase":"Pending","place":{"parent":"resource","boundary":"resource","after":["resource.made"],"step":"lost"},"display_name":"lost","template":"make","cause":16,"rule":"call"}	\\x1d45ca46642ea73557595527231ebd96c9b6c9b5b6b8160e2891babfa275bfb3
3	18	1700000001000	ResourceRequested	1	{"node":"resource.lost","action":{"verb":"create","account":"default","manifest":"{apiVersion: v1, kind: Thing}","success":"status.phase == Done","outputs":{"name":{"json_path":"{.metadata.name}"}}},"cause":17,"rule":"resource.request"}	\\x84ef3d6b44e11815b718aa28842e253cc35ef15f4b4e4544032a1f734f9fa3e6
3	19	1700000001000	ResourceLocated	1	{"node":"resource.lost","targets":[{"api_version":"v1","kind":"Thing","plural":"things","name":"it","namespace":"ns"}]}	\\xad7ed97a35390c943978d7ae4bfa632b7b67f047fefc96a507f638ab5bf1fbae
3	20	1700000001000	NodeChanged	1	{"node":"resource.lost","phase":"Running","cause":19,"rule":"resource.located"}	\\xe4db57ed85f6cb3f86ed5d9d301e2e7286caaa0772b031ead7127ab66c954890
3	21	1700000001000	ResourceActed	1	{"node":"resource.lost","uid":"uid-of-it"}	\\x227acf94fa9b6cade75c68e9d6e7c2897d1344c44e0062ea58661df144bbaad2
3	22	1700000002000	ResourceGone	1	{"node":"resource.lost"}	\\xa44826784054882af2104157c4492c789ab1bc75161104c412a5f2dae23792ee
3	23	1700000002000	NodeChanged	1	{"node":"resource.lost","phase":"Failed","message":"main: Error (exit code 64): The resource has been deleted while its status was still being checked. Will not be retried: Thing ns/it not found","outputs":{"exitCode":"64"},"cause":22,"rule":"resource.deleted"}	\\xbf32f2bdc08fbb4007a69de1785db3ec3301189d5f574900cd43cb242afd4d02
3	24	1700000002000	NodeChanged	1	{"node":"resource","phase":"Failed","outbound":["resource.lost"],"culprits":["resource.lost"],"cause":23,"rule":"dag.target-failed"}	\\x2495c1b0c34f754dbd32cc99a436da62de1d479639db09f10cd22da190c77aae
3	25	1700000002000	WorkflowFinished	1	{"phase":"Failed","cause":24,"rule":"workflow.root-failed"}	\\xc9836f9a0bee49c2c65a2c4b41a4874f45be619fdec15e9fc880437ce2c89a52
5	4	1700000000000	PodRequested	1	{"node":"deleted","name":"deleted","job":{"labels":{"workflows.argoproj.io/workflow":"deleted","workflows.argoproj.io/completed":"false"},"annotations":{"workflows.argoproj.io/node-name":"deleted","workflows.argoproj.io/node-id":"deleted"},"spec":{"restartPolicy":"Never","containers":[{"image":"i","name":"main","env":[{"name":"ARGO_CONTAINER_NAME","value":"main"},{"name":"ARGO_NODE_ID","value":"deleted"},{"name":"ARGO_WORKFLOW_NAME","value":"deleted"},{"name":"ARGO_INCLUDE_SCRIPT_OUTPUT","value":"false"},{"name":"ARGO_DEADLINE","value":"0001-01-01T00:00:00Z"},{"name":"ARGO_PROGRESS_FILE","value":"/dev/null"}]}]}},"cause":3,"rule":"pod.request"}	\\x4dc141101376557b2e87e355aa5c224abad6e856e5220caf3a3430475a5a8762
4	1	1700000000000	WorkflowAdmitted	1	{"uid":"uid-of-approval","namespace":"ns","name":"approval","created":"2023-11-14T22:13:20Z","spec":{"entrypoint":"main","templates":[{"name":"main","steps":[[{"name":"ask","template":"ask"}],[{"name":"slow","template":"work"}]]},{"name":"ask","suspend":{},"outputs":{"parameters":[{"name":"answer","valueFrom":{"supplied":{}}}]}},{"name":"work","container":{"image":"i"}},{"name":"echo","inputs":{"parameters":[{"name":"text"}]},"container":{"image":"i","args":["{{inputs.parameters.text}}"]}},{"name":"save","inputs":{"parameters":[{"name":"text","default":"saved"}]},"container":{"image":"i","args":["{{inputs.parameters.text}}"]},"outputs":{"parameters":[{"name":"out","valueFrom":{"path":"/out"}}]}},{"name":"retried","retryStrategy":{"limit":1},"container":{"image":"i"}},{"name":"gate","suspend":{}}]},"settings":{"default_retries":"all","max_depth":100,"transient_error_pattern":""},"controls":{}}	\\x5ec5fb727d4f01c8107c1de2a35900ec5bbe1265698e72f75987107e1d4ef466
4	2	1700000000000	WorkflowStarted	1	{"cause":1,"rule":"workflow.admitted"}	\\xf69344f9ea3e40ce1ad02e7b4e6ce4b59f421ef25924d37cfdc89220c0cadd18
4	3	1700000000000	NodeStarted	1	{"node":"approval","id":"approval","type":"Steps","phase":"Running","place":{},"display_name":"approval","template":"main","cause":2,"rule":"call"}	\\x963cb092cf471f3d6cd297a8650d828e238d2d45bc0bb20e67229ef491e7dc66
4	4	1700000000000	NodeStarted	1	{"node":"approval[0]","id":"approval-4057230360","type":"StepGroup","phase":"Running","place":{"parent":"approval","boundary":"approval","after":["approval"],"index":0},"display_name":"[0]","cause":3,"rule":"steps.next-group"}	\\xb362ffc8d126c419ae365777db5007c6d1d610f7ae756538f5634789e46058b3
4	5	1700000000000	NodeStarted	1	{"node":"approval[0].ask","id":"approval-16414895","type":"Suspend","phase":"Running","place":{"parent":"approval[0]","boundary":"approval","after":["approval[0]"],"step":"ask"},"display_name":"ask","template":"ask","cause":4,"rule":"call"}	\\x7d8fd2fd667c18d3dd6929e5d0c41f3e6c17fc10cc9d7d10e7875816ccc1eea8
4	6	1700000000000	NodeChanged	1	{"node":"approval[0].ask","phase":"Running","outputs":{"parameters":[{"name":"answer","valueFrom":{"supplied":{}}}]},"cause":5,"rule":"suspend.awaits-outputs"}	\\x83f91cc2cddaf5274b285f1db4aba64eb7449ceebe0f3d8a686249f42416c820
4	7	1700000001000	NodeEdited	1	{"node":"approval[0].ask","phase":"Succeeded","supplied":{"answer":"yes"}}	\\x835bb59a08a81d67ff321af09729f5aaf0448a3bacaedc422511ac81faa05314
4	8	1700000001000	NodeChanged	1	{"node":"approval[0].ask","phase":"Succeeded","outputs":{"parameters":[{"name":"answer","value":"yes"}]},"cause":7,"rule":"suspend.edited"}	\\x2012e88c37f85e43f2955cbea85c6a71f35db191d8942e87833512a025dff2f8
4	9	1700000001000	NodeChanged	1	{"node":"approval[0]","phase":"Succeeded","cause":8,"rule":"group.done"}	\\x9faed9ad9be1113f3f48a9911cfb217be6f59f12f6490660d56d3ba7728eda96
4	10	1700000001000	NodeStarted	1	{"node":"approval[1]","id":"approval-4124193741","type":"StepGroup","phase":"Running","place":{"parent":"approval","boundary":"approval","after":["approval[0].ask"],"index":1},"display_name":"[1]","cause":9,"rule":"steps.next-group"}	\\x7d14f72f751c9e115d37b7ad15bf725a8a00cc60eacd5d738dfa63decfe6247d
4	11	1700000001000	NodeStarted	1	{"node":"approval[1].slow","id":"approval-1682110788","type":"Pod","phase":"Pending","place":{"parent":"approval[1]","boundary":"approval","after":["approval[1]"],"step":"slow"},"display_name":"slow","template":"work","cause":10,"rule":"call"}	\\x9272b4c5c2ad2bb51952ab2b10318c263dda46c84a8dfa82a88e065a02425d38
4	12	1700000001000	PodRequested	1	{"node":"approval[1].slow","name":"approval-work-1682110788","job":{"labels":{"workflows.argoproj.io/workflow":"approval","workflows.argoproj.io/completed":"false"},"annotations":{"workflows.argoproj.io/node-name":"approval[1].slow","workflows.argoproj.io/node-id":"approval-1682110788"},"spec":{"restartPolicy":"Never","containers":[{"image":"i","name":"main","env":[{"name":"ARGO_CONTAINER_NAME","value":"main"},{"name":"ARGO_NODE_ID","value":"approval-1682110788"},{"name":"ARGO_WORKFLOW_NAME","value":"approval"},{"name":"ARGO_INCLUDE_SCRIPT_OUTPUT","value":"false"},{"name":"ARGO_DEADLINE","value":"0001-01-01T00:00:00Z"},{"name":"ARGO_PROGRESS_FILE","value":"/dev/null"}]}]}},"cause":11,"rule":"pod.request"}	\\xf70178a0b88ef52f8838b7c9efbae78d03d176b97dc10149f7396f847a58b6df
4	13	1700000001000	PodObserved	1	{"node":"approval[1].slow","pod":{"uid":"uid-of-approval[1].slow","phase":"Running","containers":[{"name":"main"}],"host":"host"}}	\\x1c625f768f5534fe5291c00a60f5d24286c35d5bfd89b5550141df83c46f14e6
4	14	1700000001000	NodeChanged	1	{"node":"approval[1].slow","phase":"Running","cause":13,"rule":"pod.running"}	\\xd1716eb8653f038a9716ede61b0bd4be2ad29757a9567c94fa858dadc6ff0ba2
4	15	1700000002000	WorkflowEdited	1	{"controls":{"activeDeadlineSeconds":5}}	\\xdb4346ba76ca7fe8a7dfe4859a76af2335bf38db98bb6426f17d6dc3aef7babd
4	16	1700000002000	TimerSet	1	{"node":"","timer":"deadline","due":1700000005000,"cause":15,"rule":"workflow.deadline"}	\\xa5fb3e0700acace76be0459a240140f486f7f5eb2356e7bfa3ecddc80cdb9522
4	17	1700000005000	TimerFired	1	{"node":"","timer":"deadline"}	\\x6943741ed96a585fb3bdf234dc0a7c86477b6c509397c51b7fb308fcc51258ec
4	18	1700000005000	DeadlinePassed	1	{"cause":17,"rule":"workflow.deadline"}	\\x2fd07bfc2bf4a4a4dbe3988c3c3aa81f65d8a519e002d835a2ce12e4fdd8a88b
4	19	1700000005000	PodStopRequested	1	{"node":"approval[1].slow","cause":18,"rule":"pod.deadline"}	\\x954a1d7f100ca791198a06032e03b21abc3262c295ac26ee04f869a6c6a35c94
4	20	1700000005000	NodeChanged	1	{"node":"approval[1].slow","phase":"Failed","message":"Step exceeded its deadline","cause":18,"rule":"pod.deadline"}	\\x3b30bea7c27c8c97baef48c8929b8475a7860e85329f58a8833cc1e26794745f
4	21	1700000005000	NodeChanged	1	{"node":"approval[1]","phase":"Failed","message":"child 'approval-1682110788' failed","culprits":["approval[1].slow"],"cause":20,"rule":"group.child-failed"}	\\x475bc6ffbea6a7836ac37d753c976be8f6168c9c12434efa5e82bb0dd2328971
4	22	1700000005000	NodeChanged	1	{"node":"approval","phase":"Failed","message":"child 'approval-1682110788' failed","outbound":["approval[1].slow"],"culprits":["approval[1]"],"cause":21,"rule":"steps.group-failed"}	\\xdcde000045b7076f57b9f3e8dbd49c86f593bfa32d381095f1c224ef1ae5d4e3
4	23	1700000005000	WorkflowFinished	1	{"phase":"Failed","message":"child 'approval-1682110788' failed","cause":22,"rule":"workflow.root-failed"}	\\x24195df3ce0621df57a3bfbf9af3485f733a3cbcd8aa379e3896239937857fd7
5	1	1700000000000	WorkflowAdmitted	1	{"uid":"uid-of-deleted","namespace":"ns","name":"deleted","created":"2023-11-14T22:13:20Z","spec":{"entrypoint":"main","templates":[{"name":"main","container":{"image":"i"}},{"name":"work","container":{"image":"i"}},{"name":"echo","inputs":{"parameters":[{"name":"text"}]},"container":{"image":"i","args":["{{inputs.parameters.text}}"]}},{"name":"save","inputs":{"parameters":[{"name":"text","default":"saved"}]},"container":{"image":"i","args":["{{inputs.parameters.text}}"]},"outputs":{"parameters":[{"name":"out","valueFrom":{"path":"/out"}}]}},{"name":"retried","retryStrategy":{"limit":1},"container":{"image":"i"}},{"name":"gate","suspend":{}}]},"settings":{"default_retries":"all","max_depth":100,"transient_error_pattern":""},"controls":{}}	\\x1aa3cf34c5816a4a991604ec2b801a9c868abdc38139498e8694fc08bea7c93e
5	2	1700000000000	WorkflowStarted	1	{"cause":1,"rule":"workflow.admitted"}	\\x7732b9ace0ad3acdc3c83feaf642fa161d4f9d494a93db9b00d53fbb36e43eb5
5	3	1700000000000	NodeStarted	1	{"node":"deleted","id":"deleted","type":"Pod","phase":"Pending","place":{},"display_name":"deleted","template":"main","cause":2,"rule":"call"}	\\xf961f3c798e762e3cd95bd30548197459a4b48107815e6ecad50a60597fae428
5	5	1700000000000	PodObserved	1	{"node":"deleted","pod":{"uid":"uid-of-deleted","phase":"Running","containers":[{"name":"main"}],"host":"host"}}	\\xa82cba11e334366476eb52028bee90999312f73a9deff58af648943b1d011044
5	6	1700000000000	NodeChanged	1	{"node":"deleted","phase":"Running","cause":5,"rule":"pod.running"}	\\x2a12b0bb929426fffe05b9df14d2393828ec2b0bdfbfb414cdb00e1ba5ad94b5
5	7	1700000001000	WorkflowDeleted	1	{}	\\xa7290e86bc59a12d4c65618de4bed4355c237912b03e97a6d0db7589a97378d5
5	8	1700000001000	PodStopRequested	1	{"node":"deleted","cause":7,"rule":"workflow.deleted"}	\\xde7d3b47e2cf92f42b58af7ff92d9116b1aff389ce49cc0654df23b23883af6c
5	9	1700000001000	NodeChanged	1	{"node":"deleted","phase":"Error","message":"workflow deleted","cause":7,"rule":"workflow.deleted"}	\\x3968b57e0408331103edbc81112373906df1b7b4cebe57c79dbbfd0171edab78
5	10	1700000001000	WorkflowFinished	1	{"phase":"Error","message":"workflow deleted","cause":7,"rule":"workflow.deleted"}	\\x16cf87458955bcb2bda7fd4a020f6f60ea902763733dfd4f73361a0e1e698340
6	1	1700000000000	WorkflowAdmitted	1	{"uid":"uid-of-unfinished","namespace":"ns","name":"unfinished","created":"2023-11-14T22:13:20Z","spec":{"entrypoint":"main","templates":[{"name":"main","steps":[[{"name":"done","template":"work"}],[{"name":"owed","template":"work"}],[{"name":"last","template":"work"}]]},{"name":"work","container":{"image":"i"}},{"name":"echo","inputs":{"parameters":[{"name":"text"}]},"container":{"image":"i","args":["{{inputs.parameters.text}}"]}},{"name":"save","inputs":{"parameters":[{"name":"text","default":"saved"}]},"container":{"image":"i","args":["{{inputs.parameters.text}}"]},"outputs":{"parameters":[{"name":"out","valueFrom":{"path":"/out"}}]}},{"name":"retried","retryStrategy":{"limit":1},"container":{"image":"i"}},{"name":"gate","suspend":{}}]},"settings":{"default_retries":"all","max_depth":100,"transient_error_pattern":""},"controls":{}}	\\x7c7aba35f0761118384397a2cfe20058f8dc60798ae3bc9ae250df0281113bea
6	2	1700000000000	WorkflowStarted	1	{"cause":1,"rule":"workflow.admitted"}	\\x8bcbbbca4f7e177fde8edc31f86acfb6e8c5530eed1db0afe36e5b9f13cfd670
6	3	1700000000000	NodeStarted	1	{"node":"unfinished","id":"unfinished","type":"Steps","phase":"Running","place":{},"display_name":"unfinished","template":"main","cause":2,"rule":"call"}	\\x9ea8c7172fc0bf2f47786e6eb86d92b8d7225fc8f330abbaa5c24f3a840c6ece
6	4	1700000000000	NodeStarted	1	{"node":"unfinished[0]","id":"unfinished-1484628550","type":"StepGroup","phase":"Running","place":{"parent":"unfinished","boundary":"unfinished","after":["unfinished"],"index":0},"display_name":"[0]","cause":3,"rule":"steps.next-group"}	\\x87e7b6c60e340e8a0c34323669452ae89db544ae7b61520431a65436606adae4
6	5	1700000000000	NodeStarted	1	{"node":"unfinished[0].done","id":"unfinished-4051452648","type":"Pod","phase":"Pending","place":{"parent":"unfinished[0]","boundary":"unfinished","after":["unfinished[0]"],"step":"done"},"display_name":"done","template":"work","cause":4,"rule":"call"}	\\xfa283c335f769946f1c4918364324fc207267bfcd192c39f468fa1d07119aeec
6	6	1700000000000	PodRequested	1	{"node":"unfinished[0].done","name":"unfinished-work-4051452648","job":{"labels":{"workflows.argoproj.io/workflow":"unfinished","workflows.argoproj.io/completed":"false"},"annotations":{"workflows.argoproj.io/node-name":"unfinished[0].done","workflows.argoproj.io/node-id":"unfinished-4051452648"},"spec":{"restartPolicy":"Never","containers":[{"image":"i","name":"main","env":[{"name":"ARGO_CONTAINER_NAME","value":"main"},{"name":"ARGO_NODE_ID","value":"unfinished-4051452648"},{"name":"ARGO_WORKFLOW_NAME","value":"unfinished"},{"name":"ARGO_INCLUDE_SCRIPT_OUTPUT","value":"false"},{"name":"ARGO_DEADLINE","value":"0001-01-01T00:00:00Z"},{"name":"ARGO_PROGRESS_FILE","value":"/dev/null"}]}]}},"cause":5,"rule":"pod.request"}	\\x444857a8e6d1d5e5bc7409da73f181594c6d404e1007dcd068f5c71a0b96c343
6	7	1700000000000	PodObserved	1	{"node":"unfinished[0].done","pod":{"uid":"uid-of-unfinished[0].done","phase":"Running","containers":[{"name":"main"}],"host":"host"}}	\\xd6a30b5ce7d862f48ceb2504eebac91c43988506823bb7833ed5659843563c87
6	8	1700000000000	NodeChanged	1	{"node":"unfinished[0].done","phase":"Running","cause":7,"rule":"pod.running"}	\\x7d0b5a6078389d4629c1096e8c4fd087f867d281989855e40c91781869c041b1
6	9	1700000001000	PodObserved	1	{"node":"unfinished[0].done","pod":{"uid":"uid-of-unfinished[0].done","phase":"Succeeded","containers":[{"name":"main","exit":{"code":0,"reason":"Completed"}}],"host":"host"}}	\\xa9cc340b41141de1cdb16dedfbc7e3a9ac7199ade3c1df0d4f0646cc9a4ec2c5
6	10	1700000001000	NodeChanged	1	{"node":"unfinished[0].done","phase":"Succeeded","outputs":{"exitCode":"0"},"cause":9,"rule":"pod.succeeded"}	\\x7a1538f985c031d4ae6d2908a2cc113ff39f645f700f66eb0cb146ed89b54d5e
6	11	1700000001000	NodeChanged	1	{"node":"unfinished[0]","phase":"Succeeded","cause":10,"rule":"group.done"}	\\x48ca619969980a15c617e6b07122ed5526c0dfe5d07ab05d7ed61646fb6637cc
6	12	1700000001000	NodeStarted	1	{"node":"unfinished[1]","id":"unfinished-1417370979","type":"StepGroup","phase":"Running","place":{"parent":"unfinished","boundary":"unfinished","after":["unfinished[0].done"],"index":1},"display_name":"[1]","cause":11,"rule":"steps.next-group"}	\\x2760fd09284d389b0da707a78d75f8b4f43658db5a543a9ddff00289ecf03faf
6	13	1700000001000	NodeStarted	1	{"node":"unfinished[1].owed","id":"unfinished-1946892212","type":"Pod","phase":"Pending","place":{"parent":"unfinished[1]","boundary":"unfinished","after":["unfinished[1]"],"step":"owed"},"display_name":"owed","template":"work","cause":12,"rule":"call"}	\\x8d27e395500e263cefae5c4cfc592897ff10fd9ba57a195bc1dc692f9e78ecdf
6	14	1700000001000	PodRequested	1	{"node":"unfinished[1].owed","name":"unfinished-work-1946892212","job":{"labels":{"workflows.argoproj.io/workflow":"unfinished","workflows.argoproj.io/completed":"false"},"annotations":{"workflows.argoproj.io/node-name":"unfinished[1].owed","workflows.argoproj.io/node-id":"unfinished-1946892212"},"spec":{"restartPolicy":"Never","containers":[{"image":"i","name":"main","env":[{"name":"ARGO_CONTAINER_NAME","value":"main"},{"name":"ARGO_NODE_ID","value":"unfinished-1946892212"},{"name":"ARGO_WORKFLOW_NAME","value":"unfinished"},{"name":"ARGO_INCLUDE_SCRIPT_OUTPUT","value":"false"},{"name":"ARGO_DEADLINE","value":"0001-01-01T00:00:00Z"},{"name":"ARGO_PROGRESS_FILE","value":"/dev/null"}]}]}},"cause":13,"rule":"pod.request"}	\\x8832a5059d17bb7233200ecf6bdd857ecb011b39f7bd2b61d24e7af4558b93ab
\.
COPY public.identity (name, predecessor) FROM stdin;
tiphys-27d9961450ec4467	
\.
COPY public.index_backlog (stream) FROM stdin;
2
3
4
5
\.
COPY public.index_entries (stream, started, finished, closed, origin, namespace, series, status, labels, details, layout, numbers, exceptions) FROM stdin;
\.
COPY public.ledger ("position", kind, key, origin, namespace, name, version, head, hash) FROM stdin;
1	closed	uid-of-pods	controller	ns	pods	60	\\xec7ff43b06082c7e03c9fd3df9ea2807f56d67ebef2b7e29f9a1af80ef6a7645	\\xd50687652c42a318414ce12d7c8d773ad3f7369ba10df7f2f68f42e08df33ac9
2	closed	uid-of-fail-fast	controller	ns	fail-fast	15	\\x866b4a8fdc8794c008ea0d139b6b7ce7e24e98ebc6204a42f399f4a52a6ab401	\\x7ecd49bf6ce27ff15e7ca83b66f807d36b759d3f84a661898d27f081814f2bdf
3	closed	uid-of-resource	controller	ns	resource	25	\\xc9836f9a0bee49c2c65a2c4b41a4874f45be619fdec15e9fc880437ce2c89a52	\\x60fa9851a27fa1419c43896e69b1487a76d2b5a0e10ec0db47bd47e22d15dabe
4	closed	uid-of-approval	controller	ns	approval	23	\\x24195df3ce0621df57a3bfbf9af3485f733a3cbcd8aa379e3896239937857fd7	\\xd763135aeddba80364e7620379f4d035b462012f70c9289bf1b83ef0421eaecf
5	closed	uid-of-deleted	controller	ns	deleted	10	\\x16cf87458955bcb2bda7fd4a020f6f60ea902763733dfd4f73361a0e1e698340	\\x811ef9122e0acf1c7d8c03eacfa03f1608dd5a0685372b230fe90bfd45afa2c3
6	removed	uid-of-pods	controller	ns	pods	60	\\xec7ff43b06082c7e03c9fd3df9ea2807f56d67ebef2b7e29f9a1af80ef6a7645	\\x816caebd5f7b8ae7f7c29c66c3aeb2ac0140201e2ff9e26149f714d8999be751
\.
COPY public.ledger_cursor (is_the_one, "position") FROM stdin;
\.
COPY public.ledger_head ("position", hash) FROM stdin;
6	\\x816caebd5f7b8ae7f7c29c66c3aeb2ac0140201e2ff9e26149f714d8999be751
\.
COPY public.namespace_ages (is_the_one, checked, created) FROM stdin;
\.
COPY public.postponed_closings ("position", done, failures, due) FROM stdin;
\.
COPY public.removals ("position", "time") FROM stdin;
6	1798762663173
\.
COPY public.shards (number, holder, era, serial) FROM stdin;
\.
COPY public.streams (id, key, origin, namespace, name, version, head, closed, summary, closed_at, bytes, written_by) FROM stdin;
6	uid-of-unfinished	controller	ns	unfinished	14	\\x8832a5059d17bb7233200ecf6bdd857ecb011b39f7bd2b61d24e7af4558b93ab	f	{"phase":"Running","message":"","started":1700000000000,"finished":null,"nodes":5}	0	4049	726
2	uid-of-fail-fast	controller	ns	fail-fast	15	\\x866b4a8fdc8794c008ea0d139b6b7ce7e24e98ebc6204a42f399f4a52a6ab401	t	{"phase":"Failed","message":"template has failed or errored children and failFast enabled","started":1700000000000,"finished":1700000001000,"nodes":3}	1798762662251	3634	726
3	uid-of-resource	controller	ns	resource	25	\\xc9836f9a0bee49c2c65a2c4b41a4874f45be619fdec15e9fc880437ce2c89a52	t	{"phase":"Failed","message":"","started":1700000000000,"finished":1700000002000,"nodes":3}	1798762662251	4182	726
4	uid-of-approval	controller	ns	approval	23	\\x24195df3ce0621df57a3bfbf9af3485f733a3cbcd8aa379e3896239937857fd7	t	{"phase":"Failed","message":"child 'approval-1682110788' failed","started":1700000000000,"finished":1700000005000,"nodes":5}	1798762662251	4214	726
5	uid-of-deleted	controller	ns	deleted	10	\\x16cf87458955bcb2bda7fd4a020f6f60ea902763733dfd4f73361a0e1e698340	t	{"phase":"Error","message":"workflow deleted","started":1700000000000,"finished":1700000001000,"nodes":1}	1798762662251	1996	726
\.
COPY public.tiphys_migrations (number) FROM stdin;
2
3
4
5
6
\.
SELECT pg_catalog.setval('public.board_arrival_seq', 1, false);
SELECT pg_catalog.setval('public.streams_id_seq', 6, true);
ALTER TABLE ONLY public.board
    ADD CONSTRAINT board_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.config_copy
    ADD CONSTRAINT config_copy_pkey PRIMARY KEY (is_the_one);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (stream, seq);
ALTER TABLE ONLY public.index_backlog
    ADD CONSTRAINT index_backlog_pkey PRIMARY KEY (stream);
ALTER TABLE ONLY public.index_entries
    ADD CONSTRAINT index_entries_pkey PRIMARY KEY (stream);
ALTER TABLE ONLY public.ledger_cursor
    ADD CONSTRAINT ledger_cursor_pkey PRIMARY KEY (is_the_one);
ALTER TABLE ONLY public.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY public.namespace_ages
    ADD CONSTRAINT namespace_ages_pkey PRIMARY KEY (is_the_one);
ALTER TABLE ONLY public.postponed_closings
    ADD CONSTRAINT postponed_closings_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY public.removals
    ADD CONSTRAINT removals_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY public.shards
    ADD CONSTRAINT shards_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.streams
    ADD CONSTRAINT streams_key_key UNIQUE (key);
ALTER TABLE ONLY public.streams
    ADD CONSTRAINT streams_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tiphys_migrations
    ADD CONSTRAINT tiphys_migrations_pkey PRIMARY KEY (number);
CREATE INDEX board_by_answered ON public.board USING btree (answered);
CREATE INDEX board_by_posted ON public.board USING btree (posted);
CREATE INDEX closed_by_namespace ON public.streams USING btree (namespace, closed_at, id) WHERE closed;
CREATE INDEX closed_streams ON public.streams USING btree (closed_at, id) WHERE closed;
CREATE INDEX damaged_streams ON public.streams USING btree (id) WHERE (origin = 'damaged'::text);
CREATE INDEX entries_by_end ON public.index_entries USING btree (finished, stream) WHERE closed;
CREATE INDEX entries_by_namespace ON public.index_entries USING btree (namespace, stream) WHERE closed;
CREATE INDEX entries_by_series ON public.index_entries USING btree (series, namespace, started, stream) WHERE closed;
CREATE INDEX ledger_by_key ON public.ledger USING btree (key, "position");
CREATE INDEX open_streams ON public.streams USING btree (origin) WHERE (NOT closed);
CREATE INDEX postponed_by_due ON public.postponed_closings USING btree (due, "position");
CREATE INDEX streams_by_closer ON public.streams USING btree (closed_by) WHERE closed;
CREATE INDEX streams_by_name ON public.streams USING btree (name);
CREATE TRIGGER a_change_outdates_the_entry AFTER UPDATE OF version, closed, origin ON public.streams FOR EACH ROW WHEN ((old.closed OR new.closed)) EXECUTE FUNCTION public.outdate_entry();
CREATE TRIGGER a_closed_stream_awaits_its_entry AFTER INSERT ON public.streams FOR EACH ROW WHEN (new.closed) EXECUTE FUNCTION public.outdate_entry();
CREATE TRIGGER a_removal_takes_its_stream AFTER INSERT ON public.ledger FOR EACH ROW WHEN ((new.kind = 'removed'::text)) EXECUTE FUNCTION public.take_stream();
CREATE TRIGGER an_entry_goes_with_its_stream AFTER DELETE ON public.streams FOR EACH ROW EXECUTE FUNCTION public.outdate_entry();
CREATE TRIGGER events_are_never_changed BEFORE UPDATE OR TRUNCATE ON public.events FOR EACH STATEMENT EXECUTE FUNCTION public.refuse_change();
CREATE TRIGGER events_are_never_deleted BEFORE DELETE ON public.events FOR EACH STATEMENT WHEN ((pg_trigger_depth() = 0)) EXECUTE FUNCTION public.refuse_change();
CREATE TRIGGER ledger_head_stays BEFORE DELETE OR TRUNCATE ON public.ledger_head FOR EACH STATEMENT EXECUTE FUNCTION public.refuse_change();
CREATE TRIGGER ledger_is_never_changed BEFORE DELETE OR UPDATE OR TRUNCATE ON public.ledger FOR EACH STATEMENT EXECUTE FUNCTION public.refuse_change();
CREATE TRIGGER removals_are_never_changed BEFORE DELETE OR UPDATE OR TRUNCATE ON public.removals FOR EACH STATEMENT EXECUTE FUNCTION public.refuse_change();
CREATE TRIGGER shards_go_to_current_replicas BEFORE UPDATE OF holder ON public.shards FOR EACH ROW WHEN (((old.holder = ''::text) AND (new.holder <> ''::text))) EXECUTE FUNCTION public.refuse_older_replica();
CREATE TRIGGER streams_are_never_deleted BEFORE DELETE OR TRUNCATE ON public.streams FOR EACH STATEMENT WHEN ((pg_trigger_depth() = 0)) EXECUTE FUNCTION public.refuse_change();
