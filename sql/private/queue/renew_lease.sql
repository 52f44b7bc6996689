-- Extends a job's lease. False tells the worker to stop: the job was cancelled, paused or given to another worker.
CREATE OR REPLACE FUNCTION renew_lease(of_job bigint, of_attempt integer, lease interval) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = icepatrol_private, pg_temp AS $$
BEGIN
    -- A listing is stored in one transaction, which locks its job and can outlast a lease. Nobody can take the job meanwhile.
    IF EXISTS (SELECT FROM jobs WHERE job_id = of_job AND attempt = of_attempt AND state = 'running' AND kind = 'discover') THEN
        PERFORM FROM jobs WHERE job_id = of_job FOR NO KEY UPDATE SKIP LOCKED;
        IF NOT FOUND THEN RETURN true; END IF;
    END IF;
    UPDATE jobs SET lease_until = clock_timestamp() + lease WHERE job_id = of_job AND attempt = of_attempt AND state = 'running';
    RETURN FOUND AND NOT is_job_paused(of_job);
END $$;
CALL grant_to('worker', 'EXECUTE ON FUNCTION renew_lease');
