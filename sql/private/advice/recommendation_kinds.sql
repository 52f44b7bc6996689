-- Every kind of recommendation. `step` is the safe order in which icepatrol applies them, and `formats` are the table
-- formats that it applies them to. Both are NULL for a kind that it does not apply.
CREATE OR REPLACE VIEW recommendation_kinds AS
SELECT kind, step::integer, formats::text[] FROM (VALUES
    -- It also applies the deletes of the files that it sorts, and merges the small ones.
    ('cluster_data', 5, '{iceberg}'),
    ('rewrite_deletes', 10, '{iceberg,lance}'),
    ('compact_small_files', 20, '{iceberg,lance}'),
    ('convert_equality_deletes', 25, '{iceberg}'),
    ('rewrite_manifests', 30, '{iceberg}'),
    ('expire_snapshots', 40, '{iceberg,lance}'),
    ('cleanup_orphans', 50, '{iceberg,lance}'),
    ('fold_indexes', 60, '{lance}'),
    ('investigate_growth', NULL, NULL)
) AS v(kind, step, formats);
