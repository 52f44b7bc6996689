-- Returns a value of cluster_by in the form that is stored, or NULL unless it has one to eight different columns.
CREATE OR REPLACE FUNCTION spell_cluster_by(typed text) RETURNS text LANGUAGE sql STABLE RETURN CASE
    WHEN typed ~* '^\s*(none|off|\[\s*\])?\s*$' THEN 'none'
    ELSE (
        SELECT format(CASE WHEN is_zorder AND count(*) > 1 THEN 'zorder(%s)' ELSE '%s' END, string_agg(
            CASE WHEN name ~ '^\w+(\.\w+)*$' AND lower(name) NOT IN ('none', 'off') THEN name ELSE '"' || replace(name, '"', '""') || '"' END,
            ', ' ORDER BY n))
        FROM parse_cluster_by(typed), unnest(columns) WITH ORDINALITY names(name, n)
        GROUP BY is_zorder HAVING count(*) <= 8 AND count(DISTINCT name) = count(*))
END;
