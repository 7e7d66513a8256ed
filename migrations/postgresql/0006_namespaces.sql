-- When each of the cluster's namespaces was created, as JSON, and when that was last known to hold. It has one row.
CREATE TABLE namespace_ages (
    is_the_one integer PRIMARY KEY CHECK (is_the_one = 1),
    checked bigint NOT NULL,
    created text NOT NULL
);
