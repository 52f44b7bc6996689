-- Stores the external references that a job has read: the files that tables use outside their locations. `checks` is an
-- array of `ReferenceCheck` in src/db/api/scans.rs; a null table_id means the job's own table.
CREATE OR REPLACE FUNCTION record_references(of_job bigint, of_attempt integer, checks jsonb) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = icepatrol_private, pg_temp SET jit = off AS $$
DECLARE
    job jobs := lock_leased_job(of_job, of_attempt);
    columns record;
BEGIN
    IF job.job_id IS NULL THEN RETURN false; END IF;
    PERFORM require_keys(checks, '{table_id,report,revision,loaded_at}');
    SELECT array_agg(coalesce(table_id, job.table_id)) AS tables, array_agg(report) AS reports, array_agg(revision) AS revisions,
        array_agg(loaded_at) AS load_times
    INTO columns FROM jsonb_to_recordset(checks) c(table_id bigint, report jsonb, revision bigint, loaded_at timestamptz);
    CALL store_references(ARRAY[of_job], columns.tables, columns.reports, columns.revisions, columns.load_times);
    RETURN true;
END $$;
CALL grant_to('worker', 'EXECUTE ON FUNCTION record_references');
