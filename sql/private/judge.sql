-- Scores tables and updates their advice, from the stored findings and the policy in force. Where a setting that the
-- probe uses has changed, it queues a rescan. The caller has called hold_policy.
CREATE OR REPLACE PROCEDURE judge(table_ids bigint[])
LANGUAGE plpgsql SET jit = off SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE
    id bigint;
    a assessments;
    v verdicts;
BEGIN
    FOREACH id IN ARRAY table_ids LOOP
        SELECT * INTO a FROM assessments WHERE table_id = id;
        CONTINUE WHEN NOT FOUND;
        CALL record_advice(id, advise(a), a.muted_kinds);

        INSERT INTO verdicts
        SELECT id, overall_score(a.fragmentation_score, a.snapshots_score, a.metadata_score, a.storage_score),
            a.fragmentation_score, a.snapshots_score, a.metadata_score, a.storage_score,
            a.fragmentation_value, a.snapshots_value, a.metadata_value, a.storage_value,
            a.data_bytes, a.snapshots, a.expirable_snapshots, a.expirable_bytes, a.oldest_snapshot_at, a.enabled,
            r.open_recommendations, r.worst_severity, r.has_critical,
            coalesce(a.orphan_bytes + a.expirable_bytes, a.orphan_bytes, a.expirable_bytes), r.wake_at
        FROM advice_totals r WHERE r.table_id = id
        ON CONFLICT (table_id) DO UPDATE SET (score, fragmentation_score, snapshots_score, metadata_score, storage_score,
            fragmentation_value, snapshots_value, metadata_value, storage_value, data_bytes, snapshots,
            expirable_snapshots, expirable_bytes, oldest_snapshot_at, enabled, open_recommendations, worst_severity,
            has_critical, reclaimable_bytes, wake_at) = (excluded.score, excluded.fragmentation_score,
            excluded.snapshots_score, excluded.metadata_score, excluded.storage_score, excluded.fragmentation_value,
            excluded.snapshots_value, excluded.metadata_value, excluded.storage_value, excluded.data_bytes,
            excluded.snapshots, excluded.expirable_snapshots, excluded.expirable_bytes, excluded.oldest_snapshot_at,
            excluded.enabled, excluded.open_recommendations, excluded.worst_severity, excluded.has_critical,
            excluded.reclaimable_bytes, excluded.wake_at)
        RETURNING * INTO v;

        UPDATE samples SET score = v.score, has_critical = v.has_critical, snapshots = v.snapshots,
            fragmentation_score = v.fragmentation_score, snapshots_score = v.snapshots_score,
            metadata_score = v.metadata_score, storage_score = v.storage_score
        WHERE table_id = id AND sampled_at = (SELECT max(sampled_at) FROM samples WHERE table_id = id);

        IF a.rescan_tier IS NOT NULL AND a.enabled THEN
            PERFORM queue_scans(ARRAY[id], a.rescan_tier, 2);
        END IF;
    END LOOP;
END $$;
