-- Each dimension of each table's score, with its value and an explanation.
CREATE OR REPLACE VIEW icepatrol.table_factors WITH (security_barrier) AS
SELECT t.table_id, t.full_name, d.dimension, dimension_weight(d.dimension) AS weight, d.value, d.score,
    CASE
        WHEN sc.table_id IS NULL THEN 'Unmeasured: ' || coalesce(t.error, 'the table has not been scanned yet.')
        WHEN d.value IS NULL THEN 'Unmeasured: ' || CASE
            WHEN d.dimension = 'snapshots' AND f.retention_error IS NOT NULL THEN f.retention_error || '.'
            WHEN d.dimension = 'storage' AND f.outside_files > 0 THEN 'the data lies outside the table''s location.'
            WHEN d.dimension = 'storage' AND f.orphan_bytes IS NULL THEN coalesce(f.deep_error, 'no deep scan has run yet.')
            WHEN t.format = 'lance' AND f.indexes IS NULL THEN f.deep_error
            WHEN d.dimension = 'metadata' AND t.format = 'lance' THEN 'the dataset has no index that can be folded.'
            ELSE 'the table has no data.' END
        ELSE CASE d.dimension
            WHEN 'fragmentation' THEN format('%s of %s (%s) can be merged towards the %s target.',
                to_char(f.mergeable_files, 'FM999,999,999,990'), human_count(f.data_files, n.file),
                human_percent(d.value), human_bytes(f.target_file_bytes))
            WHEN 'snapshots' THEN CASE WHEN d.value = 0 THEN format('None of %s is unprotected.', human_count(sc.snapshots, n.snapshot))
                ELSE format('The oldest unprotected %s is %s old.', n.snapshot, human_days(d.value)) END
            WHEN 'metadata' THEN CASE
                WHEN t.format = 'lance' AND d.value = 0 THEN 'No index is due for a fold.'
                WHEN t.format = 'lance' THEN format('An index that is due for a fold leaves out %s of the rows.', human_percent(d.value))
                ELSE format('%s for %s%s.', human_count(f.manifests, 'manifest'), human_count(f.data_files, 'data file'),
                    CASE WHEN d.value = 0 THEN ': too few to matter' ELSE format(' (%s)', human_percent(d.value)) END) END
            ELSE format('%s in %s, against %s of data (%s).', human_bytes(f.orphan_bytes), human_count(f.orphan_files, 'orphan'),
                human_bytes(f.data_bytes), human_percent(d.value)) END
            || CASE WHEN d.score IS NULL THEN ' Unmeasured: the bad threshold is not above the good one.'
                WHEN d.dimension = 'snapshots' THEN format(' Scores 100 up to %s, and 0 from %s.', human_days(d.good), human_days(d.bad))
                WHEN d.good = 0 THEN format(' Scores 0 from %s.', human_percent(d.bad))
                ELSE format(' Scores 100 up to %s, and 0 from %s.', human_percent(d.good), human_percent(d.bad)) END
    END AS explanation,
    d.good, d.bad, t.workspace, t.catalog, t.namespace
FROM visible_tables t
JOIN table_settings s USING (table_id)
LEFT JOIN table_scores sc USING (table_id)
LEFT JOIN findings f USING (table_id)
CROSS JOIN LATERAL (
    SELECT CASE t.format WHEN 'lance' THEN 'fragment' ELSE 'data file' END, CASE t.format WHEN 'lance' THEN 'version' ELSE 'snapshot' END
) n(file, snapshot)
CROSS JOIN LATERAL (VALUES
    ('fragmentation', sc.fragmentation_value, sc.fragmentation_score, s.small_file_ratio_good, s.small_file_ratio_bad),
    -- The age goes on growing through the checks that do not score the table again.
    ('snapshots', sc.snapshots_value + sign(sc.snapshots_value) * coalesce(date_part('epoch', t.checked_at - sc.scored_at) / 86400, 0),
        sc.snapshots_score, s.snapshot_retention_days, 3 * s.snapshot_retention_days),
    ('metadata', sc.metadata_value, sc.metadata_score, 0, s.manifest_ratio_bad),
    ('storage', sc.storage_value, sc.storage_score, 0, s.orphan_ratio_bad)
) d(dimension, value, score, good, bad);
CALL publish_view('table_factors', 'The four parts of each table''s score, with their reasons. Key: table_id, dimension.', $$
    dimension: fragmentation, snapshots, metadata or storage.
    weight: Its share of the score, out of 100.
    value: What was measured: a ratio, or days for snapshots. NULL if it could not be.
    score: The sub-score, from 0 to 100; NULL if unmeasured.
    explanation: The value in words, or why there is none.
    good: The value that scores 100.
    bad: The value that scores 0.
$$);
