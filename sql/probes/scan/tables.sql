-- The DuckDB table that a quick scan fills. Each connection has its own copy, and each query's rows are rolled back.
-- `session` tells apart the tables of one batch.

-- One row for each partition in each manifest of the current snapshot.
CREATE TEMP TABLE manifest_partitions (
    session UINTEGER,
    -- These four are the same in all of a session's rows. worst_rows is how many partitions are listed.
    target_file_bytes BIGINT,
    min_input_files BIGINT,
    default_spec_id BIGINT,
    worst_rows BIGINT,
    spec_id BIGINT,
    label VARCHAR,
    data_files BIGINT,
    data_bytes BIGINT,
    data_records BIGINT,
    -- Files under the target size.
    small_files BIGINT,
    -- Files under three quarters of the target size, which are worth merging.
    candidate_files BIGINT,
    candidate_bytes BIGINT,
    delete_files BIGINT,
    delete_bytes BIGINT,
    delete_records BIGINT,
    equality_delete_files BIGINT
);
