-- Raises an error unless some table of the target has each column of a cluster_by, with a type that can be ordered. It
-- goes by the last scans, and accepts anything while a table of the target has had none.
CREATE OR REPLACE PROCEDURE check_cluster_by(s scope, setting text) LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[] := ARRAY(SELECT table_id FROM tables WHERE table_id IN (SELECT tables_in_scope(s)) AND format = 'iceberg');
    typed text;
    types text[];
BEGIN
    IF coalesce(setting, 'none') = 'none' THEN
        RETURN;
    ELSIF ids = '{}' AND s.table_id IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('cluster_by is for Iceberg tables, and %s is a Lance dataset', s.label);
    ELSIF ids = '{}' OR cardinality(ids) > (SELECT count(column_types) FROM findings WHERE table_id = ANY (ids)) THEN
        RETURN;
    END IF;
    FOREACH typed IN ARRAY (parse_cluster_by(setting)).columns LOOP
        types := ARRAY(
            SELECT DISTINCT c.value FROM findings, jsonb_each_text(column_types) c
            WHERE table_id = ANY (ids) AND lower(c.key COLLATE "default") = lower(typed));
        IF types = '{}' THEN
            RAISE invalid_parameter_value USING MESSAGE = format('cluster_by cannot be %L: the last scan found no column %s in %s%s',
                setting, typed, s.label, suggest_names(typed, ARRAY(
                    SELECT DISTINCT jsonb_object_keys(column_types) FROM findings WHERE table_id = ANY (ids))));
        ELSIF NOT EXISTS (SELECT FROM unnest(types) t WHERE t !~ '^(struct|list|map|uuid|variant|unknown|geo)') THEN
            RAISE invalid_parameter_value USING MESSAGE = format('cluster_by cannot be %L: %s has the type %s, by whose bounds '
                'engines do not skip files%s', setting, typed, types[1], suggest_names(typed, ARRAY(
                    SELECT DISTINCT c.key FROM findings, jsonb_each_text(column_types) c
                    WHERE table_id = ANY (ids) AND starts_with(lower(c.key COLLATE "default"), lower(typed) || '.'))));
        END IF;
    END LOOP;
END $$;
