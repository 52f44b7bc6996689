-- An ALTER TABLE ... EXECUTE statement for Trino, preceded by SET SESSION if `session_setting` is given.
CREATE OR REPLACE FUNCTION trino_execute(a assessments, call text, session_setting text DEFAULT NULL) RETURNS text
LANGUAGE sql STABLE
RETURN coalesce('SET SESSION "' || replace((a).trino_catalog, '"', '""') || '".' || session_setting || E';\n', '')
    || format('ALTER TABLE "%s"."%s"."%s" EXECUTE %s;', replace((a).trino_catalog, '"', '""'),
        replace(array_to_string((a).namespace_parts, '.'), '"', '""'), replace((a).table_name, '"', '""'), call);
