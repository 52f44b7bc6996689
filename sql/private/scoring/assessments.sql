-- Each scanned table's findings, settings and sub-scores: everything that scores and advice are computed from.
CREATE OR REPLACE VIEW assessments AS
SELECT *,
    sub_score(fragmentation_value, small_file_ratio_good, small_file_ratio_bad) AS fragmentation_score,
    sub_score(snapshots_value, snapshot_retention_days, 3 * snapshot_retention_days) AS snapshots_score,
    sub_score(metadata_value, 0, manifest_ratio_bad) AS metadata_score,
    sub_score(storage_value, 0, orphan_ratio_bad) AS storage_score
FROM (
    SELECT t.table_id, t.catalog_id, t.full_name, t.namespace_parts, t.table_name, t.format, t.properties, t.checked_at,
        coalesce(c.options ->> 'spark_catalog', c.name) AS spark_catalog,
        coalesce(c.options ->> 'trino_catalog', c.name) AS trino_catalog,
        f.target_file_bytes, f.min_input_files, f.existed_at, f.branch_min_keep, f.branch_max_age_ms, f.data_files,
        f.data_bytes, f.data_records, f.mergeable_files, f.mergeable_bytes, f.packed_files, f.delete_files,
        f.delete_bytes, f.delete_records, f.equality_delete_files, f.manifests, f.packed_manifests, f.deep_scanned_at,
        f.orphan_min_age_days, f.orphan_files, f.orphan_bytes, f.spark_hazard, f.trino_hazard, f.read_only_reason,
        (SELECT reason FROM no_delete_reasons r WHERE r.table_id = t.table_id) AS no_delete_reason,
        f.unsafe_reason, CASE WHEN f.read_only_reason IS NOT NULL THEN f.mirror_of END AS mirror_of,
        f.old_spec_data_files, f.old_spec_small_files, f.old_spec_files_with_deletes, f.old_spec_delete_files,
        f.partitions_with_deletes, f.partitions_with_deletes_or_small_files, f.dangling_delete_files, f.recent_delete_files,
        f.net_position_delete_files, f.manifest_spec_id,
        s.enabled, s.muted_kinds, s.small_file_ratio_good, s.small_file_ratio_warn, s.small_file_ratio_bad,
        s.snapshot_retention_days, s.snapshot_min_keep, s.snapshot_grace_days, s.manifest_ratio_warn,
        s.manifest_ratio_bad, s.orphan_ratio_warn, s.orphan_ratio_bad, s.deleted_ratio_warn, s.deleted_ratio_bad,
        s.growth_factor_warn, s.growth_window_days, s.growth_min_bytes, s.watch_interval, s.storage_price, s.settings -> 'auto_apply' AS auto_apply,
        f.files_with_deletes, f.format_version, f.clustering, s.cluster_by, s.cluster_gain_warn,
        CASE WHEN f.deep_error IS NULL AND (f.orphan_min_age_days <> s.orphan_min_age_days
                OR f.owned_folders <> owned_folders(t.table_id, t.location, s.settings -> 'owned_locations')) THEN 'deep'
            WHEN (f.target_file_bytes, f.min_input_files) <> (s.target_file_bytes, s.min_input_files)
                OR coalesce(f.clustering ->> 'setting', 'none') <> s.cluster_by
                OR f.compaction_fragment_cap <> s.compaction_fragment_cap THEN 'auto'
        END AS rescan_tier,
        f.retention_error, f.engine_ref_expiry_at, s.stream_idle_days, s.keep_flink_checkpoints,
        h.snapshots, h.expirable_snapshots, h.oldest_snapshot_at, h.oldest_kept_at, h.old_kept_depth,
        h.oldest_unprotected_at, h.days_to_next_crossing, h.has_sinks,
        f.mergeable_files::float8 / nullif(f.data_files, 0) AS fragmentation_value,
        CASE WHEN f.retention_error IS NULL THEN greatest(0, date_part('epoch', t.checked_at - h.oldest_unprotected_at) / 86400) END
            AS snapshots_value,
        CASE WHEN t.format = 'lance' THEN unindexed_share(f.indexes, f.data_records - f.delete_records, s.settings)
            WHEN f.manifests < s.min_manifests THEN 0 ELSE f.manifests::float8 / nullif(f.data_files, 0) END
            AS metadata_value,
        CASE WHEN f.outside_files = 0 THEN f.orphan_bytes::float8 / nullif(f.data_bytes, 0) END AS storage_value,
        CASE WHEN f.delete_records = 0 THEN 0 ELSE f.delete_records::float8 / nullif(f.data_records, 0) END
            AS deleted_value,
        CASE WHEN h.expirable_snapshots > 0 THEN (
            -- A file that a snapshot removed is freed once every snapshot before that one is gone.
            SELECT least(sum(removed_bytes), 9e18)::bigint FROM snapshots n
            WHERE n.table_id = t.table_id AND n.in_current_lineage AND n.committed_at > h.oldest_snapshot_at
                AND n.committed_at <= h.oldest_kept_at
            HAVING count(removed_bytes) > 0
        ) END AS expirable_bytes
    FROM tables t
    JOIN catalogs c ON c.catalog_id = t.catalog_id
    JOIN findings f ON f.table_id = t.table_id
    -- The fence has each setting taken out of its JSON once, and not for every snapshot.
    CROSS JOIN LATERAL (SELECT * FROM table_settings WHERE table_id = t.table_id OFFSET 0) s
    CROSS JOIN LATERAL (
        SELECT count(*) AS snapshots,
            count(*) FILTER (WHERE old AND NOT protected) AS expirable_snapshots,
            min(committed_at) AS oldest_snapshot_at,
            min(committed_at) FILTER (WHERE NOT protected) AS oldest_unprotected_at,
            min(committed_at) FILTER (WHERE protected OR NOT old) AS oldest_kept_at,
            max(depth) FILTER (WHERE old AND pinned_by IS NULL AND depth <= s.snapshot_min_keep) AS old_kept_depth,
            bool_or(stream_committed_at IS NOT NULL OR last_checkpoint) AS has_sinks,
            -- The days until a snapshot next grows old or loses a protection, or one from the future has been committed.
            least(min(-age) FILTER (WHERE age < 0), min(s.snapshot_retention_days - age) FILTER (WHERE NOT old),
                min(branch_retention_ms / 86400000.0::float8 - age) FILTER (WHERE branch_retention_ms / 86400000.0::float8 >= age),
                min(s.stream_idle_days - stream_age) FILTER (WHERE stream_age <= s.stream_idle_days)) AS days_to_next_crossing
        FROM (
            SELECT n.*, date_part('epoch', t.checked_at - n.committed_at) / 86400 AS age,
                date_part('epoch', t.checked_at - n.stream_committed_at) / 86400 AS stream_age,
                n.committed_at < days_before(t.checked_at, s.snapshot_retention_days) AS old,
                protection_of(n, t.checked_at, s.snapshot_min_keep, s.snapshot_retention_days, s.stream_idle_days,
                    s.keep_flink_checkpoints) IS NOT NULL AS protected
            FROM snapshots n WHERE n.table_id = t.table_id OFFSET 0
        ) n
    ) h
    WHERE t.dropped_at IS NULL
) measured;
