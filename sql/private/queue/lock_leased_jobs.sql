-- Locks the jobs whose attempts still hold their leases, and returns their ids. Workers' writes start here.
--
-- A batch gives up after waiting a second for any row. The worker then sends each job by itself, so that one locked table
-- holds up no other.
CREATE OR REPLACE FUNCTION lock_leased_jobs(of_jobs bigint[], of_attempts integer[]) RETURNS bigint[]
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    CALL lock_policy();
    IF cardinality(of_jobs) > 1 THEN PERFORM set_config('lock_timeout', '1s', true); END IF;
    RETURN ARRAY(
        SELECT job_id FROM jobs
        -- The state is compared as an expression, or the planner might read the whole index of running jobs.
        WHERE job_id = ANY (of_jobs) AND (state = 'running' AND attempt = of_attempts[array_position(of_jobs, job_id)]) IS TRUE
        ORDER BY job_id FOR UPDATE);
END $$;
