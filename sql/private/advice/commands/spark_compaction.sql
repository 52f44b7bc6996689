-- The Spark command for compact_small_files, or NULL, and a sentence for the rationale.
CREATE OR REPLACE FUNCTION spark_compaction(a assessments, OUT command text, OUT note text) LANGUAGE plpgsql STABLE AS $$
BEGIN
    -- Spark also takes any file of which many rows are deleted.
    note := old_spec_note('Spark', a.old_spec_small_files + a.old_spec_files_with_deletes);
    IF note IS NOT NULL THEN RETURN; END IF;
    -- Without an upper limit, it would split large files as well, those of old specs too.
    command := spark_call(a, 'rewrite_data_files', format(
        '%soptions => map(''target-file-size-bytes'', ''%s'', ''min-input-files'', ''%s''%s)',
        CASE WHEN a.cluster_by <> 'none' THEN spark_sort_arguments(a) || ', ' END, a.target_file_bytes,
        a.min_input_files, CASE WHEN a.old_spec_data_files > 0 THEN format(', ''max-file-size-bytes'', ''%s''', 1::bigint << 60) END));
END $$;
