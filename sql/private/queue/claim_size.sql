-- How many of a catalog's jobs one claim may take: no more than max_concurrent_jobs allows, and no more than this worker's
-- share of those that wait, so that a few large tables are spread over the workers. Background work leaves a sixteenth of
-- the catalog's limit free for Scan-now.
CREATE OR REPLACE FUNCTION claim_size(of_catalog bigint, catalog_name text, level integer, from_time timestamptz, at_most integer)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    cap integer := deployment_setting('max_concurrent_jobs', catalog_name)::numeric;
    running integer;
    live_workers integer;
BEGIN
    SELECT count(*), (SELECT count(*) FROM workers WHERE alive_until > now()) INTO running, live_workers
    FROM (SELECT catalog_id FROM jobs WHERE lease_until > now() OFFSET 0) j WHERE catalog_id = of_catalog;
    IF live_workers > 1 THEN
        SELECT (count(*) + live_workers - 1) / live_workers INTO at_most FROM (
            SELECT FROM jobs
            WHERE catalog_id = of_catalog AND state = 'queued' AND priority = level::smallint AND run_at >= from_time
            LIMIT at_most * live_workers) waiting;
    END IF;
    RETURN least(at_most, cap - running - CASE level WHEN 2 THEN cap / 16 ELSE 0 END);
END $$;
