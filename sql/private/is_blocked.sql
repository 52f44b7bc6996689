-- A table has one job at a time, and a catalog one listing at a time.
CREATE OR REPLACE FUNCTION is_blocked(job jobs) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF job.kind = 'discover' THEN
        RETURN EXISTS (SELECT FROM jobs WHERE kind = 'discover' AND catalog_id = job.catalog_id AND state = 'running');
    END IF;
    RETURN EXISTS (SELECT FROM jobs WHERE table_id = job.table_id AND state = 'running');
END $$;
