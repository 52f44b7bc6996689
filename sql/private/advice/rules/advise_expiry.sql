-- The advice rule for expire_snapshots: an unprotected snapshot is past its retention.
CREATE OR REPLACE FUNCTION advise_expiry(a assessments) RETURNS advice LANGUAGE plpgsql STABLE AS $$
DECLARE
    r advice;
    engine_hazard text;
    sink text;
    trino_min_keep bigint := coalesce(positive_property(a.properties ->> 'history.expire.min-snapshots-to-keep'), 1);
BEGIN
    r.kind := 'expire_snapshots';
    IF a.retention_error IS NOT NULL THEN
        -- What may go is unknown, so the advice is to mend the property.
        r.fires := a.snapshots > 1;
        r.critical := false;
        r.confidence := 'low';
        r.amount := a.snapshots;
        r.rationale := format('None of %s can be expired, and no command is given, because %s.',
            human_count(a.snapshots, 'snapshot'), a.retention_error);
        r.estimated_impact := 'Expiry can run again, in icepatrol and in every engine.';
        RETURN r;
    END IF;
    r.fires := a.snapshots_value > a.snapshot_retention_days + a.snapshot_grace_days;
    IF r.fires IS NOT TRUE THEN RETURN r; END IF;
    r.critical := a.snapshots_value >= 3 * a.snapshot_retention_days;
    r.confidence := 'high';
    r.amount := a.expirable_snapshots;
    r.files_saved := a.expirable_snapshots;
    r.reclaimable_bytes := a.expirable_bytes;
    r.rationale := format('%s of %s %s past the retention of %s and unprotected; the oldest is %s old.',
        to_char(a.expirable_snapshots, 'FM999,999,999'), human_count(a.snapshots, 'snapshot'),
        CASE a.expirable_snapshots WHEN 1 THEN 'is' ELSE 'are' END,
        human_days(a.snapshot_retention_days), human_days(a.snapshots_value));
    r.estimated_impact := format('Removes %s and the files that only they hold%s.',
        human_count(a.expirable_snapshots, 'snapshot'), ', about ' || human_bytes(nullif(a.expirable_bytes, 0)));
    IF a.no_delete_reason IS NOT NULL THEN
        r.rationale := format('%s No command is given, because deleting is not safe: %s.', r.rationale, a.no_delete_reason);
        RETURN r;
    END IF;

    r.icepatrol_command := CASE WHEN a.unsafe_reason IS NULL THEN apply_command(a, r.kind) END;
    r.rationale := concat(r.rationale, ' No icepatrol command is given, because it would refuse: ' || a.unsafe_reason || '.');
    IF a.has_sinks THEN sink := sink_broken_by_expiry(a, a.snapshot_retention_days, a.snapshot_min_keep); END IF;
    engine_hazard := CASE
        WHEN sink IS NOT NULL THEN 'remove snapshots that are needed to restart ' || sink
        -- A command may be run a day after it was given.
        WHEN a.engine_ref_expiry_at < a.checked_at + interval '24 hours'
            THEN 'remove a tag or branch that icepatrol keeps, under the table property history.expire.max-ref-age-ms'
        WHEN a.branch_min_keep < a.snapshot_min_keep OR a.branch_max_age_ms < a.snapshot_retention_days * 86400000
            THEN 'follow a branch''s own shorter retention, and remove snapshots that the policy keeps' END;
    IF engine_hazard IS NOT NULL THEN
        r.rationale := format('%s No Spark or Trino command is given: they would %s.', r.rationale, engine_hazard);
        RETURN r;
    END IF;
    r.spark_command := spark_call(a, 'expire_snapshots', format('older_than => %s, retain_last => %s',
        spark_timestamp(days_before(a.checked_at, a.snapshot_retention_days)), a.snapshot_min_keep));
    -- Trino counts its retention from when the command is run, which may be days later.
    IF a.has_sinks THEN
        sink := sink_broken_by_expiry(a, least(a.snapshot_retention_days / 2, a.snapshot_retention_days - 1), trino_min_keep);
    END IF;
    IF sink IS NOT NULL THEN
        r.rationale := format('%s No Trino command is given: run a little later, it would remove snapshots that are '
            'needed to restart %s.', r.rationale, sink);
    ELSIF a.old_kept_depth > trino_min_keep THEN
        r.rationale := format('%s No Trino command is given: it would not keep the newest %s, unless the table property '
            'history.expire.min-snapshots-to-keep says so.', r.rationale, human_count(a.snapshot_min_keep, 'snapshot'));
    ELSE
        r.trino_command := trino_retention_command(a, 'expire_snapshots', a.snapshot_retention_days);
    END IF;
    RETURN r;
END $$;
