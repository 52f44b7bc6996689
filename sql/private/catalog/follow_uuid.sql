-- Stores the UUID that a job found under its table's name, where it is not the expected one. The table is then a new one of
-- the same name, or a renamed one, and the job moves to the row that stands for it.
CREATE OR REPLACE PROCEDURE follow_uuid(of_job bigint, found_uuid text) LANGUAGE plpgsql AS $$
DECLARE
    job jobs;
    t tables;
    old_table_id bigint;
BEGIN
    SELECT * INTO job FROM jobs WHERE job_id = of_job;
    IF job.state <> 'running' THEN RETURN; END IF; -- Another table of its batch has taken its place.
    SELECT * INTO t FROM tables WHERE table_id = job.table_id FOR NO KEY UPDATE;
    IF t.uuid <> found_uuid THEN
        -- Two tables that have swapped names would otherwise each miss the other's change.
        PERFORM pg_advisory_xact_lock(hashtext('icepatrol identity'), (t.catalog_id % 2147483647)::integer);
        old_table_id := t.table_id;
        -- The new row takes over the name and the job before the old one is looked for elsewhere.
        INSERT INTO tables (catalog_id, namespace_parts, namespace, table_name, full_name, prefixes, reference, format, dropped_at)
        VALUES (t.catalog_id, t.namespace_parts, t.namespace, t.table_name, t.full_name, t.prefixes, t.reference, t.format, now())
        RETURNING * INTO t;
        INSERT INTO reference_checks (table_id) SELECT t.table_id WHERE t.format = 'iceberg';
        UPDATE jobs SET table_id = t.table_id WHERE table_id = old_table_id AND kind = 'scan' AND state IN ('queued', 'running');
        CALL drop_table(old_table_id, job);
        UPDATE tables SET dropped_at = NULL WHERE table_id = t.table_id;
    END IF;
    IF t.uuid IS NULL THEN
        SELECT table_id INTO old_table_id FROM tables
        WHERE catalog_id = t.catalog_id AND uuid = found_uuid AND dropped_at IS NOT NULL
        ORDER BY full_name = t.full_name DESC, dropped_at DESC LIMIT 1 FOR UPDATE;
        IF FOUND THEN
            CALL merge_renamed_table(old_table_id, t.table_id);
        ELSE
            UPDATE tables SET uuid = found_uuid WHERE table_id = t.table_id;
        END IF;
    END IF;
END $$;
