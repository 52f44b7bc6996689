-- Queues a listing of each catalog before a plan or an apply, since a table created after the last one may share the
-- location. Such a job has no prefix, so it queues no scan, and is_blocked makes the request's other jobs wait for it.
--
-- A request's own listing serves it for 15 minutes. Any listing that young is enough with no request, as under auto_apply.
-- For an Iceberg table's expiry, it is also enough of a folder that neither holds one of the table's folders nor lies in one.
CREATE OR REPLACE PROCEDURE relist_catalogs(of_request bigint, of_table bigint, of_kind text) LANGUAGE plpgsql AS $$
DECLARE
    roots text[] := (
        SELECT array_agg(root) FROM table_roots JOIN tables USING (table_id)
        WHERE table_id = of_table AND format = 'iceberg' AND of_kind = 'expire_snapshots');
BEGIN
    INSERT INTO jobs (kind, catalog_id, request_id, priority, max_attempts)
    SELECT 'discover', catalog_id, of_request, CASE WHEN of_request IS NULL THEN 1 ELSE 0 END, 1
    FROM catalogs c
    WHERE (coalesce(greatest(discovered_at, failed_at) < now() - interval '15 minutes', true)
            OR of_request IS NOT NULL AND (failed_at IS NOT NULL OR (
                SELECT bool_or(starts_with(root, folder_key(source) || '/') OR starts_with(folder_key(source), root))
                FROM unnest(roots) root) IS NOT FALSE))
        AND NOT is_paused(NULL, ARRAY['', quote_part(name) || '.'])
        AND NOT EXISTS (
            SELECT FROM jobs j WHERE request_id = of_request AND kind = 'discover' AND j.catalog_id = c.catalog_id
                AND (state = 'queued' OR state IN ('succeeded', 'skipped') AND c.error IS NULL AND queued_at > now() - interval '15 minutes'))
        AND (of_request IS NOT NULL OR NOT EXISTS (
            SELECT FROM jobs j WHERE kind = 'discover' AND j.catalog_id = c.catalog_id AND state = 'queued'
                AND prefix IS NULL AND request_id IS NULL));
END $$;
