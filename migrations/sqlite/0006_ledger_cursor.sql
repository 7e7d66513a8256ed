-- How far the ledger's closings have been sent as traces. There is no row until traces are first turned on.
CREATE TABLE ledger_cursor (
    is_the_one INTEGER NOT NULL UNIQUE DEFAULT 1 CHECK (is_the_one = 1),
    position INTEGER NOT NULL
) STRICT;

-- The closings behind the cursor that are still to be sent.
CREATE TABLE postponed_closings (
    position INTEGER PRIMARY KEY,
    done INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    due INTEGER NOT NULL
) STRICT;

CREATE INDEX postponed_by_due ON postponed_closings (due);

-- A stream may be closed many times, and only what is new since the time before is sent.
CREATE INDEX ledger_by_key ON ledger (key);
