CREATE OR REPLACE FUNCTION icepatrol.cancel(job_id bigint) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = icepatrol_private, pg_temp AS $$
DECLARE
    job jobs;
BEGIN
    SELECT * INTO job FROM jobs j
    WHERE j.job_id = cancel.job_id AND (catalog_id IS NULL OR catalog_id IN (SELECT catalog_id FROM visible_catalogs)) FOR UPDATE;
    IF NOT FOUND THEN
        RAISE no_data_found USING MESSAGE = format('there is no job %s: icepatrol.jobs lists them', job_id);
    ELSIF job.finished_at IS NOT NULL THEN
        RETURN false;
    END IF;
    CALL end_job(job.job_id, 'cancelled', 'cancelled by ' || acting_user());
    RETURN true;
END $$;

CALL publish_function('cancel', 'operator',
    'Ends one job; a running one stops between two batches. Returns false if it had already ended.');
