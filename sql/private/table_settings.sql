-- Each table's settings as typed columns.
CREATE OR REPLACE VIEW table_settings AS
SELECT t.table_id, r.settings, r.from_properties,
    (settings -> 'enabled')::boolean AS enabled,
    (settings -> 'target_file_bytes')::bigint AS target_file_bytes,
    (settings -> 'min_input_files')::bigint AS min_input_files,
    (settings -> 'small_file_ratio_good')::float8 AS small_file_ratio_good,
    (settings -> 'small_file_ratio_warn')::float8 AS small_file_ratio_warn,
    (settings -> 'small_file_ratio_bad')::float8 AS small_file_ratio_bad,
    (settings -> CASE t.format WHEN 'lance' THEN 'cleanup_older_than' ELSE 'snapshot_retention_days' END)::float8
        AS snapshot_retention_days,
    (settings -> 'snapshot_min_keep')::bigint AS snapshot_min_keep,
    (settings -> 'snapshot_grace_days')::float8 AS snapshot_grace_days,
    (settings -> 'min_manifests')::bigint AS min_manifests,
    (settings -> 'manifest_ratio_warn')::float8 AS manifest_ratio_warn,
    (settings -> 'manifest_ratio_bad')::float8 AS manifest_ratio_bad,
    (settings -> 'orphan_min_age_days')::float8 AS orphan_min_age_days,
    (settings -> 'orphan_ratio_warn')::float8 AS orphan_ratio_warn,
    (settings -> 'orphan_ratio_bad')::float8 AS orphan_ratio_bad,
    (settings -> 'deleted_ratio_warn')::float8 AS deleted_ratio_warn,
    (settings -> 'deleted_ratio_bad')::float8 AS deleted_ratio_bad,
    (settings -> 'growth_factor_warn')::float8 AS growth_factor_warn,
    (settings -> 'growth_window_days')::float8 AS growth_window_days,
    (settings -> 'growth_min_bytes')::bigint AS growth_min_bytes,
    (settings -> 'deep_scan_days')::float8 AS deep_scan_days,
    settings -> 'muted_kinds' AS muted_kinds,
    (settings -> 'compaction_fragment_cap')::bigint AS compaction_fragment_cap
FROM tables t, settings_in_force(t.prefixes, t.table_id, t.properties) r;
