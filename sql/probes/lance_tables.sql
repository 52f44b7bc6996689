-- What a scan of a Lance dataset streams into DuckDB. The tables are rolled back with the scan's rows.

CREATE TEMP TABLE fragments (
    id BIGINT,
    bytes BIGINT,
    -- The lower edge of its size bucket.
    min_bytes BIGINT,
    -- With the deleted ones.
    physical_rows BIGINT,
    deleted_rows BIGINT,
    -- NULL if it has no deletion file.
    deletion_bytes BIGINT,
    is_outside BIGINT
);

-- The compaction tasks that survive the veto, with how many fragments each would leave.
CREATE TEMP TABLE task_fragments (task BIGINT, outputs BIGINT, id BIGINT);

-- The fragments that each index leaves out.
CREATE TEMP TABLE index_tails (index_number BIGINT, id BIGINT);

CREATE TEMP TABLE unreferenced (path VARCHAR, bytes BIGINT, modified_us BIGINT);
