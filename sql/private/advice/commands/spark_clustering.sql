-- The Spark command for cluster_data, or NULL, and sentences for the rationale.
CREATE OR REPLACE FUNCTION spark_clustering(a assessments, OUT command text, OUT note text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    sorting text := spark_sort_arguments(a);
BEGIN
    note := coalesce(old_spec_note('Spark', a.old_spec_data_files),
        CASE WHEN sorting IS NULL THEN 'No Spark command is given: Spark cannot z-order a nested or decimal column.' END);
    IF note IS NOT NULL THEN RETURN; END IF;
    command := spark_call(a, 'rewrite_data_files',
        format('%s, options => map(''rewrite-all'', ''true'', ''target-file-size-bytes'', ''%s'')', sorting, a.target_file_bytes));
    note := nullif(concat_ws(' ',
        CASE WHEN (a.clustering -> 'rewrite_files')::bigint < a.data_files THEN 'The Spark command rewrites every file.' END,
        CASE WHEN (a.clustering -> 'is_zorder')::boolean THEN
            'Spark z-orders by value and not by rank, so it gains less on skewed columns and on those of unlike ranges.' END), '');
END $$;
