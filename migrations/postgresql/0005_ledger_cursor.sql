-- How far the ledger's closings have been sent as traces. There is no row until traces are first turned on.
CREATE TABLE ledger_cursor (
    is_the_one boolean PRIMARY KEY DEFAULT true CHECK (is_the_one),
    position bigint NOT NULL
);

-- The closings behind the cursor that are still to be sent.
CREATE TABLE postponed_closings (
    position bigint PRIMARY KEY,
    done bigint NOT NULL,
    failures integer NOT NULL,
    due bigint NOT NULL
);

CREATE INDEX postponed_by_due ON postponed_closings (due, position);

-- A stream may be closed many times, and only what is new since the time before is sent.
CREATE INDEX ledger_by_key ON ledger (key, position);
