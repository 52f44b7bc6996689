-- The arguments that make Spark's rewrite_data_files sort by the table's key; NULL if it has none, or Spark cannot.
CREATE OR REPLACE FUNCTION spark_sort_arguments(a assessments) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    is_zorder boolean := a.clustering -> 'is_zorder';
BEGIN
    IF a.clustering ->> 'setting' = 'none' THEN RETURN 'strategy => ''sort'''; END IF;
    RETURN (
        SELECT format('strategy => ''sort'', sort_order => %s', spark_string(format(CASE WHEN is_zorder THEN 'zorder(%s)' ELSE '%s' END,
            string_agg(spark_name(path), ', ' ORDER BY key_position))))
        FROM key_columns(a.clustering)
        HAVING bool_and(field_id IS NOT NULL AND NOT (is_zorder AND (cardinality(path) > 1 OR column_type LIKE 'decimal%'))));
END $$;
