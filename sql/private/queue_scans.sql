-- Queues a scan of each table, in the order given, and returns how many will run. A request takes over a scan that
-- waits in the background; background work adds nothing where a scan already waits.
CREATE OR REPLACE FUNCTION queue_scans(
    table_ids bigint[], of_tier text, of_priority integer, of_request bigint DEFAULT NULL, of_cycle bigint DEFAULT NULL,
    not_before timestamptz DEFAULT NULL
) RETURNS integer LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    id bigint;
    waiting jobs;
    queued integer := 0;
BEGIN
    FOREACH id IN ARRAY table_ids LOOP
        -- The lock keeps the job from being claimed until whatever prompted this call is committed.
        SELECT * INTO waiting FROM jobs
        WHERE table_id = id AND state = 'queued' AND kind = 'scan' AND (of_request IS NULL OR request_id IS NULL)
        LIMIT 1 FOR UPDATE SKIP LOCKED;
        IF NOT FOUND THEN
            INSERT INTO jobs (kind, catalog_id, table_id, request_id, cycle_id, tier, priority, run_at)
            SELECT 'scan', catalog_id, id, of_request, of_cycle, of_tier, of_priority, greatest(clock_timestamp(), not_before)
            FROM tables WHERE table_id = id;
        ELSIF of_request IS NOT NULL THEN
            UPDATE jobs SET request_id = of_request, priority = of_priority, max_attempts = attempt + 5,
                run_at = greatest(clock_timestamp(), not_before), tier = CASE tier WHEN 'deep' THEN tier ELSE of_tier END
            WHERE job_id = waiting.job_id;
        ELSE
            IF of_tier = 'deep' THEN UPDATE jobs SET tier = of_tier WHERE job_id = waiting.job_id; END IF;
            CONTINUE;
        END IF;
        queued := queued + 1;
    END LOOP;
    IF queued > 0 THEN NOTIFY icepatrol_wake; END IF;
    RETURN queued;
END $$;
