-- Stores a plan and ends its job. The arguments are the fields of `Proposal` in src/record/plan.rs.
CREATE OR REPLACE FUNCTION finish_plan(
    of_job bigint, of_attempt integer, has_work boolean, summary text, details jsonb, files bigint, bytes bigint,
    snapshots bigint, needs_force boolean, groups bigint, on_trino boolean, dataset_version bigint
) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = icepatrol_private, pg_temp AS $$
DECLARE
    job jobs := lock_leased_job(of_job, of_attempt);
    p plans;
BEGIN
    IF job.job_id IS NULL THEN RETURN false; END IF;
    UPDATE plans SET state = 'planned', summary = finish_plan.summary, details = finish_plan.details,
        predicted_files = files, predicted_bytes = bytes, predicted_snapshots = snapshots,
        needs_force = finish_plan.needs_force, groups = finish_plan.groups, on_trino = finish_plan.on_trino,
        dataset_version = finish_plan.dataset_version, score_before = (SELECT score FROM table_scores WHERE table_id = job.table_id),
        planned_at = clock_timestamp(), expires_at = clock_timestamp() + interval '24 hours'
    WHERE plan_id = job.plan_id RETURNING * INTO p;
    CALL end_job(of_job, 'succeeded');
    -- It replaces the plans of its kind that awaited confirmation when it was asked for. So two commands that run together
    -- keep their own plans. auto_apply leaves a person's plan alone.
    UPDATE plans SET state = 'cancelled', error = format('replaced by plan %s', p.plan_id), finished_at = clock_timestamp()
    WHERE table_id = p.table_id AND kind = p.kind AND state = 'planned' AND planned_at < p.created_at AND expires_at > now()
        AND flags = p.flags AND (p.kind <> 'restore_files' OR trash_entry = p.trash_entry)
        AND (automatic OR NOT p.automatic);

    IF NOT has_work THEN
        UPDATE plans SET state = 'nothing_to_do', expires_at = NULL, finished_at = clock_timestamp() WHERE plan_id = p.plan_id;
        -- If the advice is open and yet there is no work, it is out of date.
        IF NOT p.flags ? 'partition_filter' AND EXISTS (SELECT FROM applicable_advice WHERE table_id = p.table_id AND kind = p.kind) THEN
            PERFORM queue_scans(ARRAY[p.table_id], CASE WHEN p.automatic AND p.groups IS NOT NULL THEN 'auto' ELSE 'deep' END,
                job.priority, job.request_id);
        END IF;
    ELSIF p.automatic AND NOT p.needs_force THEN
        UPDATE plans SET state = 'queued', applied_by = requested_by WHERE plan_id = p.plan_id;
        CALL queue_applies(p, NULL, job.priority);
    END IF;
    RETURN true;
END $$;
CALL grant_to('worker', 'EXECUTE ON FUNCTION finish_plan');
