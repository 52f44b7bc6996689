-- Queues a failed job again after a backoff, or fails it permanently and shows the error on its table or catalog.
CREATE OR REPLACE FUNCTION fail_job(of_job bigint, of_attempt integer, message text, is_permanent boolean) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = icepatrol_private, pg_temp AS $$
DECLARE
    job jobs := lock_leased_job(of_job, of_attempt);
    failures integer := least(5, greatest(1, job.attempt - (job.max_attempts - 5)));
BEGIN
    IF job.job_id IS NULL THEN RETURN false; END IF;
    IF NOT is_permanent AND job.attempt < job.max_attempts THEN
        UPDATE jobs SET state = 'queued', lease_until = NULL, error = message,
            run_at = clock_timestamp() + CASE priority WHEN 0 THEN interval '0.5 seconds' ELSE interval '15 seconds' END
                * 2 ^ (failures - 1) * (0.5 + random())
        WHERE job_id = of_job;
        RETURN true;
    END IF;

    CALL end_job(of_job, 'failed', NULL, message);
    IF job.kind = 'discover' THEN
        UPDATE catalogs SET error = message, failed_at = now() WHERE catalog_id = job.catalog_id;
        CALL queue_cycle_scans(job.cycle_id);
    ELSIF job.kind = 'scan' THEN
        UPDATE tables SET error = message, failed_at = now(), failed_checks = failed_checks + 1 WHERE table_id = job.table_id;
    END IF;
    RETURN true;
END $$;
CALL grant_to('worker', 'EXECUTE ON FUNCTION fail_job');
