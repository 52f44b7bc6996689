-- The table of each job, in the order of the jobs; NULL for a job that is not `leased`, or has ended.
CREATE OR REPLACE FUNCTION running_tables(of_jobs bigint[], leased bigint[]) RETURNS bigint[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT (SELECT CASE state WHEN 'running' THEN table_id END FROM jobs WHERE job_id = id AND id = ANY (leased))
        FROM unnest(of_jobs) id);
END $$;
