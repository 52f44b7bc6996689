-- Stores the outcome of each file in a batch of deletes. A job that was cancelled meanwhile may still call this, since
-- those files are gone either way; one that has passed to another attempt may not.
CREATE OR REPLACE FUNCTION record_files(of_job bigint, of_attempt integer, numbers bigint[], states text[], errors text[])
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = icepatrol_private, pg_temp
SET jit = off SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off AS $$
DECLARE
    id bigint;
    deleted bigint;
    freed bigint;
    failed bigint;
BEGIN
    SELECT plan_id INTO id FROM jobs WHERE job_id = of_job AND attempt = of_attempt FOR UPDATE;
    IF id IS NULL THEN RETURN false; END IF;
    -- Each row is found by its key: a new plan's rows have no statistics yet, and a join might read them all for every batch.
    WITH changes AS MATERIALIZED (
        SELECT stored.address, stored.state AS old_state, stored.bytes, f.state, f.error
        FROM unnest(numbers, states, errors) f(number, state, error),
            LATERAL (SELECT ctid AS address, state, bytes FROM plan_files WHERE plan_id = id AND number = f.number OFFSET 0) stored
        WHERE stored.state <> 'deleted'
    ), updated AS (
        UPDATE plan_files p SET state = c.state, error = c.error FROM changes c WHERE p.ctid = c.address
    )
    SELECT count(*) FILTER (WHERE state = 'deleted'), coalesce(sum(bytes) FILTER (WHERE state = 'deleted'), 0),
        count(*) FILTER (WHERE state = 'failed') - count(*) FILTER (WHERE old_state = 'failed')
    INTO deleted, freed, failed FROM changes;
    UPDATE plans SET deleted_files = deleted_files + deleted, freed_bytes = freed_bytes + freed,
        failed_files = failed_files + failed,
        state = CASE WHEN state = 'cancelled' AND deleted > 0 THEN 'partial' ELSE state END
    WHERE plan_id = id;
    RETURN true;
END $$;
CALL grant_to('worker', 'EXECUTE ON FUNCTION record_files');
