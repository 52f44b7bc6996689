-- Retries jobs whose lease has expired, queues the scans of waiting cycles, and reopens recommendations whose dismissal
-- has ended. Every worker calls it every few seconds.
CREATE OR REPLACE FUNCTION run_housekeeping() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = icepatrol_private, pg_temp SET jit = off AS $$
DECLARE
    job jobs;
    id bigint;
BEGIN
    CALL lock_policy();
    FOR job IN SELECT * FROM jobs WHERE lease_until < now() FOR UPDATE SKIP LOCKED LOOP
        UPDATE jobs SET lost_leases = lost_leases + 1 WHERE job_id = job.job_id;
        PERFORM fail_job(job.job_id, job.attempt,
            format('worker %s stopped answering during attempt %s: it may have been killed, or run out of memory',
                job.worker, job.attempt), false);
    END LOOP;
    FOR id IN SELECT cycle_id FROM cycles WHERE listed <> '{}' FOR UPDATE SKIP LOCKED LOOP
        CALL queue_cycle_scans(id);
    END LOOP;
    FOR id IN UPDATE recommendations SET status = 'open' WHERE recommendation_id IN (
        SELECT recommendation_id FROM recommendations WHERE status = 'dismissed' AND dismissed_until <= now() FOR UPDATE SKIP LOCKED)
        RETURNING table_id
    LOOP
        CALL refresh_advice_totals(id);
    END LOOP;
END $$;
CALL grant_to('worker', 'EXECUTE ON FUNCTION run_housekeeping');
