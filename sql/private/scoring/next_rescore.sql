-- The time from which a table's scores or advice may differ from `advised` although the table is unchanged. A check before
-- then does not score it again. Too early a time costs only work, so a rule that is not sure gives the present.
CREATE OR REPLACE FUNCTION next_rescore(a assessments, advised advice[]) RETURNS timestamptz LANGUAGE plpgsql STABLE AS $$
DECLARE
    days double precision := least(a.days_to_next_crossing, 36500);
    age double precision := a.snapshots_value;
    window_start timestamptz;
    r advice;
BEGIN
    IF a.rescan_tier IS NOT NULL THEN RETURN a.checked_at; END IF;
    IF a.oldest_unprotected_at IS NOT NULL THEN
        -- Expiry is advised, it becomes critical, or the sub-score is rounded to the next lower point.
        days := least(days,
            CASE WHEN age <= a.snapshot_retention_days + a.snapshot_grace_days THEN a.snapshot_retention_days + a.snapshot_grace_days - age END,
            CASE WHEN age < 3 * a.snapshot_retention_days THEN 3 * a.snapshot_retention_days - age END,
            CASE WHEN a.snapshots_score > 0 THEN a.snapshot_retention_days * (3 - (a.snapshots_score - 0.5) / 50) - age END);
    END IF;
    FOREACH r IN ARRAY advised LOOP
        CONTINUE WHEN NOT r.fires;
        days := least(days, CASE r.kind
            -- It quotes an age, and its commands depend on how soon a ref or a sink's snapshot would go.
            WHEN 'expire_snapshots' THEN least(age / 100, 1 / 24.0, CASE WHEN a.engine_ref_expiry_at >= a.checked_at + interval '24 hours'
                THEN date_part('epoch', a.engine_ref_expiry_at - a.checked_at) / 86400 - 1 END)
            -- It quotes a span of time, from a history that pruning shortens.
            WHEN 'investigate_growth' THEN CASE WHEN r.fires THEN 0 ELSE least(a.growth_window_days / 100, 1 / 24.0) END
            -- Whether a conversion gives way to it depends on dismissals and plans.
            WHEN 'rewrite_deletes' THEN CASE WHEN r.fires THEN 0 END END);
    END LOOP;
    IF a.data_bytes >= a.growth_min_bytes THEN
        -- The growth window's start passes the table's creation, or a time at which it had another size.
        window_start := days_before(a.checked_at, a.growth_window_days);
        days := least(days, date_part('epoch', least(
            CASE WHEN a.existed_at > window_start THEN a.existed_at END,
            (SELECT min(sampled_at) FROM samples WHERE table_id = a.table_id AND sampled_at > window_start AND data_bytes <> a.data_bytes),
            (SELECT min(committed_at) FROM snapshots WHERE table_id = a.table_id AND in_current_lineage AND committed_at > window_start)
        ) - window_start) / 86400);
    END IF;
    -- The millisecond covers rounding.
    RETURN days_before(a.checked_at, -days) - interval '1 millisecond';
END $$;
