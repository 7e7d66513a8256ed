-- Each write to the board states a higher serial than its holder's last, so one that was given up on cannot land late.
ALTER TABLE shards ADD COLUMN serial bigint NOT NULL DEFAULT 0;

-- The board: requests that the holders of shards post, and that the holder of one row answers. It is not part of the
-- log, since each holder posts its requests anew from the log.
CREATE TABLE board (
    key text PRIMARY KEY,
    shard integer NOT NULL,
    arrival bigint GENERATED ALWAYS AS IDENTITY,
    body text, -- NULL once it is withdrawn, until the answerer has seen that.
    answer text NOT NULL DEFAULT '',
    posted bigint NOT NULL,
    answered bigint NOT NULL DEFAULT 0
);

CREATE INDEX board_by_posted ON board (posted);
CREATE INDEX board_by_answered ON board (answered);

-- A sequence's numbers can commit out of order. This row stays locked until the commit, so its numbers cannot.
CREATE TABLE board_clock (tick bigint NOT NULL);

INSERT INTO board_clock VALUES (0);

-- NULL if the writer is fenced.
CREATE FUNCTION board_turn(own_shard integer, writer text, next_serial bigint, served_era text) RETURNS bigint
LANGUAGE plpgsql AS $$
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

-- With `whole`, the shard's other requests are withdrawn, and the answers to these are given again.
CREATE FUNCTION board_post(
    own_shard integer, writer text, next_serial bigint, served_era text, keys text[], bodies text[], whole boolean
) RETURNS boolean LANGUAGE plpgsql AS $$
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

-- It also clears away the withdrawn requests up to `seen`.
CREATE FUNCTION board_answer(
    own_shard integer, writer text, next_serial bigint, served_era text, keys text[], answers text[], seen bigint
) RETURNS boolean LANGUAGE plpgsql AS $$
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
