-- Applies scans' changes to their tables' manifest caches. A cache is emptied if its update is NULL, or past 32 MiB.
CREATE OR REPLACE PROCEDURE store_manifest_summaries(of_tables bigint[], updates jsonb[]) LANGUAGE plpgsql AS $$
DECLARE
    extended bigint[] := ARRAY(SELECT id FROM unnest(of_tables, updates) b(id, u) WHERE u -> 'removed' <> 'null');
    oversize bigint[] := '{}';
BEGIN
    PERFORM require_keys((array_remove(updates, NULL))[1], '{total,added,removed}');
    IF extended <> '{}' THEN
        DELETE FROM manifest_summaries WHERE ctid = ANY (ARRAY(
            SELECT (SELECT ctid FROM manifest_summaries WHERE table_id = id AND key = replaced::uuid)
            FROM unnest(of_tables, updates) b(id, u),
                jsonb_array_elements_text((u -> 'removed') || jsonb_path_query_array(u, 'strict $.added[*][0]')) replaced
            WHERE id = ANY (extended)));
        oversize := ARRAY(
            SELECT id FROM unnest(extended) id
            WHERE (SELECT sum(octet_length(summary)) FROM manifest_summaries WHERE table_id = id) > 33554432);
    END IF;
    DELETE FROM manifest_summaries WHERE table_id = ANY (ARRAY(SELECT id FROM unnest(of_tables) id WHERE id <> ALL (extended)) || oversize);
    DELETE FROM manifest_totals WHERE table_id = ANY (of_tables);

    WITH kept AS MATERIALIZED (
        SELECT * FROM unnest(of_tables, updates) b(id, u) WHERE u IS NOT NULL AND id <> ALL (oversize)
    ), totals AS (
        INSERT INTO manifest_totals SELECT id, u ->> 'total' FROM kept
    )
    INSERT INTO manifest_summaries
    SELECT id, (pair ->> 0)::uuid, pair ->> 1 FROM kept, jsonb_array_elements(u -> 'added') pair;
END $$;
