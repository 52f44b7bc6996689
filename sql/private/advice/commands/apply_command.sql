-- The `icepatrol apply` command line for a table and kind; NULL if the table is read-only.
CREATE OR REPLACE FUNCTION apply_command(a assessments, of_kind text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN (a).read_only_reason IS NULL THEN
    'icepatrol apply ' || CASE WHEN (a).full_name LIKE '-%' THEN '-- ' ELSE '' END
        || CASE WHEN (a).full_name !~ '[^A-Za-z0-9_.-]' THEN (a).full_name
            ELSE '''' || replace((a).full_name, '''', '''\''''') || '''' END || ' ' || of_kind END;
