-- Adds what a scan measures of a table's clustering, and the kind of plan that improves it.

ALTER TABLE plans
    DROP CONSTRAINT plans_kind_check,
    ADD CONSTRAINT plans_kind_check CHECK (kind IN (
        'rewrite_deletes', 'compact_small_files', 'convert_equality_deletes', 'rewrite_manifests', 'expire_snapshots',
        'cleanup_orphans', 'fold_indexes', 'repair_table', 'restore_files', 'purge_trash', 'rollback_rewrite',
        'remove_location', 'cluster_data'));

ALTER TABLE findings
    -- The type of each column, by its name. NULL for a Lance dataset, and until the next scan.
    ADD COLUMN column_types jsonb,
    -- `ClusteringFacts` in src/record/clustering.rs; NULL for a table with no key.
    ADD COLUMN clustering jsonb,
    ADD COLUMN clustering_measured_at timestamptz,
    -- A watch's scan has left `clustering` as an earlier one measured it.
    ADD COLUMN is_clustering_kept boolean,
    -- The `ranges` of the last scan that found files to sort, once a later one has found none.
    ADD COLUMN ranges_before jsonb;

-- Whoever has muted every kind of recommendation gets none of the new one.
DO $$
DECLARE
    earlier CONSTANT jsonb := '["cleanup_orphans", "compact_small_files", "convert_equality_deletes", "expire_snapshots",
        "fold_indexes", "investigate_growth", "rewrite_deletes", "rewrite_manifests"]';
BEGIN
    UPDATE overrides SET value = jsonb_insert(earlier, '{1}', '"cluster_data"') WHERE setting = 'muted_kinds' AND value @> earlier;
    UPDATE pending_overrides SET value = jsonb_insert(earlier, '{1}', '"cluster_data"') WHERE setting = 'muted_kinds' AND value @> earlier;
END $$;
