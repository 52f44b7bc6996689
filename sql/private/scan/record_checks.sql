-- Records successful scans on their tables and in their history. `measured_by` has each table's job, or is NULL if the
-- tables were unchanged. Such a table is scored again only if its age, another table or a plan may change the result.
CREATE OR REPLACE PROCEDURE record_checks(of_tables bigint[], measured_by bigint[]) LANGUAGE plpgsql AS $$
DECLARE
    at timestamptz := clock_timestamp();
    awaited bigint[] := ARRAY(SELECT table_id FROM plans WHERE table_id = ANY (of_tables) AND awaits_score);
    outdated bigint[] := of_tables;
BEGIN
    UPDATE tables t SET checked_at = at, failed_at = NULL, failed_checks = 0,
        error = (SELECT deep_error FROM findings f WHERE f.table_id = t.table_id)
    WHERE table_id = ANY (of_tables);
    IF measured_by IS NULL THEN
        outdated := ARRAY(
            SELECT id FROM unnest(of_tables) id
            WHERE id = ANY (awaited) OR (
                SELECT at >= scored_at AND at < rescore_at AND revision = (SELECT revision FROM deployment)
                    AND no_delete_reason IS NOT DISTINCT FROM (SELECT reason FROM no_delete_reasons r WHERE r.table_id = id)
                FROM table_scores WHERE table_id = id) IS NOT TRUE);
    END IF;
    -- A sample starts with its table's last scores, which rescore corrects.
    INSERT INTO samples (table_id, sampled_at, job_id, data_files, data_bytes, small_files, mergeable_files, delete_files,
        manifests, orphan_files, orphan_bytes, snapshots, score, has_critical, fragmentation_score, snapshots_score,
        metadata_score, storage_score)
    SELECT id, at, of_job, f.data_files, f.data_bytes, small_files, mergeable_files, delete_files, manifests, orphan_files,
        orphan_bytes, s.snapshots, score, has_critical IS TRUE, fragmentation_score, snapshots_score, metadata_score, storage_score
    FROM unnest(of_tables, measured_by) b(id, of_job)
    CROSS JOIN LATERAL (SELECT * FROM findings WHERE table_id = id OFFSET 0) f
    LEFT JOIN LATERAL (SELECT * FROM table_scores WHERE table_id = id OFFSET 0) s ON true
    WHERE of_job IS NOT NULL OR id = ANY (awaited)
        OR (SELECT true FROM samples WHERE table_id = id AND sampled_at >= date_trunc('day', at, 'UTC') LIMIT 1) IS NULL;

    IF outdated <> '{}' THEN CALL rescore(outdated); END IF;
    IF awaited <> '{}' THEN
        UPDATE plans p SET awaits_score = false, score_after = (SELECT score FROM table_scores s WHERE s.table_id = p.table_id)
        WHERE table_id = ANY (awaited) AND awaits_score;
    END IF;
END $$;
