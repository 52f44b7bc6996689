-- Runs with search_path = icepatrol_private.

-- NULL for an Iceberg table.
ALTER TABLE findings
    -- An array of `IndexFact` in src/probe/dataset.rs.
    ADD COLUMN indexes jsonb,
    ADD COLUMN compaction_fragment_cap bigint,
    ADD COLUMN current_version bigint,
    ADD COLUMN lance_uri text,
    -- Fragments with fewer rows are merged.
    ADD COLUMN target_rows bigint,
    -- What Lance's own cleanup might destroy, as of the last deep scan.
    ADD COLUMN python_hazard text;

-- Settings that were given on the command line, for this plan alone.
ALTER TABLE plans ADD COLUMN flags jsonb NOT NULL DEFAULT '{}';
