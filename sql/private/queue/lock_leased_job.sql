-- Locks and returns a job if this attempt still holds its lease; otherwise every field is NULL.
CREATE OR REPLACE FUNCTION lock_leased_job(of_job bigint, of_attempt integer) RETURNS jobs LANGUAGE plpgsql AS $$
DECLARE
    leased bigint[] := lock_leased_jobs(ARRAY[of_job], ARRAY[of_attempt]);
    job jobs;
BEGIN
    SELECT * INTO job FROM jobs WHERE job_id = leased[1];
    RETURN job;
END $$;
