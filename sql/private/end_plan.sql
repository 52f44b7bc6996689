-- Gives a plan its last state. One that stops after it has changed something is partial, whatever stopped it. A table
-- that changed, or may have, is scanned again.
CREATE OR REPLACE PROCEDURE end_plan(job jobs, ending text, cause text, done text DEFAULT NULL) LANGUAGE plpgsql AS $$
DECLARE
    p plans;
    touched boolean;
    left_alone bigint;
BEGIN
    SELECT * INTO p FROM plans WHERE plan_id = job.plan_id AND finished_at IS NULL FOR NO KEY UPDATE;
    IF NOT FOUND THEN RETURN; END IF;
    touched := p.intent IS NOT NULL OR coalesce(p.deleted_files > 0 OR p.removed_snapshots > 0, false);
    IF ending IN ('applied', 'partial') OR touched THEN
        SELECT count(*) INTO left_alone FROM plan_files WHERE plan_id = p.plan_id AND state IN ('kept', 'missing');
        p.outcome := concat_ws(' ', done,
            CASE WHEN p.predicted_files > 0 AND EXISTS (SELECT FROM plan_files WHERE plan_id = p.plan_id) THEN
                format('Deleted %s and freed %s.', human_count(p.deleted_files, 'file'), human_bytes(p.freed_bytes)) END,
            CASE WHEN left_alone > 0 THEN
                format('Passed over %s: in use again, changed or already gone.', human_count(left_alone, 'planned file')) END);
        p.awaits_score := true;
        PERFORM queue_scans(ARRAY[p.table_id], CASE WHEN p.predicted_files > 0 THEN 'deep' ELSE 'auto' END, job.priority, job.request_id)
        FROM tables WHERE table_id = p.table_id AND dropped_at IS NULL;
    END IF;
    UPDATE plans SET state = CASE WHEN touched AND ending <> 'applied' THEN 'partial' ELSE ending END, error = cause,
        outcome = nullif(p.outcome, ''), awaits_score = p.awaits_score, finished_at = clock_timestamp()
    WHERE plan_id = p.plan_id;
END $$;
