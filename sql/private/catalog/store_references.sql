-- Stores the folders outside their locations in which some tables use files. The arrays after `by_jobs` run in parallel. A
-- report is the JSON of `ExternalReferences` in src/record/sample.rs, and a base revision is the revision of
-- reference_checks that it extends, or NULL for the current one. A report on any other revision only adds folders.
CREATE OR REPLACE PROCEDURE store_references(
    by_jobs bigint[], of_tables bigint[], reports jsonb[], base_revisions bigint[], load_times timestamptz[]
) LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_bitmapscan = off AS $$
DECLARE
    up_to_date bigint[];
    added external_references[];
    job jobs;
BEGIN
    PERFORM require_keys(reports[1], '{version,snapshots,folders,roots,is_complete,error}');
    INSERT INTO reference_checks (table_id) SELECT table_id FROM tables WHERE table_id = ANY (of_tables) ORDER BY table_id
    ON CONFLICT DO NOTHING;
    -- In one order, so that two jobs cannot deadlock.
    SELECT array_agg(table_id) FILTER (WHERE revision = coalesce(base_revisions[array_position(of_tables, table_id)], revision))
    INTO up_to_date FROM (SELECT table_id, revision FROM reference_checks WHERE table_id = ANY (of_tables) ORDER BY table_id FOR UPDATE) locked;

    WITH checks AS MATERIALIZED (
        SELECT id, report FROM unnest(of_tables, reports) c(id, report)
        WHERE (SELECT true FROM reference_checks WHERE table_id = id)
    ), reported AS MATERIALIZED (
        SELECT id, key || '/' COLLATE "C" AS folder, value::boolean AS includes_subfolders FROM checks, jsonb_each(report -> 'folders')
        UNION
        -- The table has moved, or writes somewhere new, since its last scan.
        SELECT id, r || '/' COLLATE "C", true FROM checks, jsonb_array_elements_text(report -> 'roots') r
        WHERE (SELECT true FROM table_roots WHERE table_id = id AND root = r || '/') IS NULL
    ), unused AS (
        DELETE FROM external_references
        WHERE table_id = ANY (ARRAY(SELECT id FROM checks WHERE id = ANY (up_to_date) AND (report -> 'is_complete')::boolean))
            AND (table_id, folder, includes_subfolders) NOT IN (TABLE reported)
    ), inserted AS (
        INSERT INTO external_references AS e
        TABLE reported EXCEPT SELECT * FROM external_references WHERE table_id = ANY (of_tables)
        RETURNING e
    )
    SELECT array_agg(e) INTO added FROM inserted;

    UPDATE reference_checks c SET (revision, version, checked_at, error, snapshots) = (
        SELECT c.revision + 1, report ->> 'version', load_times[n], report ->> 'error',
            CASE WHEN jsonb_typeof(report -> 'snapshots') = 'array'
                THEN ARRAY(SELECT jsonb_array_elements_text(report -> 'snapshots')::bigint) ELSE c.snapshots END
        FROM array_position(of_tables, c.table_id) n, LATERAL (SELECT reports[n] AS report OFFSET 0) r)
    WHERE table_id = ANY (up_to_date);
    IF added IS NULL THEN RETURN; END IF;

    -- The advice of the tables that hold these folders may offer a command that would delete the files.
    FOR job IN SELECT * FROM jobs WHERE job_id = ANY (by_jobs) AND table_id IN (SELECT table_id FROM unnest(added)) LOOP
        PERFORM queue_scans(array_agg(table_id), 'quick', job.priority, CASE catalog_id WHEN job.catalog_id THEN job.request_id END)
        FROM (
            SELECT DISTINCT r.table_id FROM unnest(added) a, LATERAL (
                SELECT table_id FROM table_roots WHERE root = ANY (ancestor_folders(a.folder))
                UNION ALL
                SELECT table_id FROM table_roots WHERE a.includes_subfolders AND root > a.folder AND root < left(a.folder, -1) || '0'
            ) r WHERE a.table_id = job.table_id AND r.table_id <> job.table_id
        ) holders, LATERAL (SELECT catalog_id FROM tables t WHERE t.table_id = holders.table_id AND dropped_at IS NULL OFFSET 0) t
        GROUP BY catalog_id;
    END LOOP;
END $$;
