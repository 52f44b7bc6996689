-- What quick scans remember of each table's current manifests: see src/probe/memory.rs. It is only a cache, and any of
-- it may be deleted at any time. The values are compressed already.
CREATE TABLE manifest_totals (
    table_id bigint PRIMARY KEY REFERENCES tables ON DELETE CASCADE,
    total text NOT NULL
);
ALTER TABLE manifest_totals ALTER total SET STORAGE EXTERNAL;

CREATE TABLE manifest_summaries (
    table_id bigint NOT NULL REFERENCES tables ON DELETE CASCADE,
    key uuid NOT NULL,
    summary text NOT NULL,
    PRIMARY KEY (table_id, key)
);
ALTER TABLE manifest_summaries ALTER summary SET STORAGE EXTERNAL;
