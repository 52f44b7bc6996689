-- The Spark command that advice gives for a kind of rewrite, to quote when icepatrol refuses that rewrite. NULL if advice
-- would give none, or the table was never scanned.
CREATE OR REPLACE FUNCTION spark_rewrite_command(of_table bigint, of_kind text) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT CASE of_kind
            WHEN 'compact_small_files' THEN (spark_compaction(a)).command
            WHEN 'cluster_data' THEN CASE WHEN spark_sort_arguments(a) IS NOT NULL THEN (spark_clustering(a)).command END
            WHEN 'rewrite_deletes' THEN (spark_delete_rewrite(a)).command
            WHEN 'rewrite_manifests' THEN (spark_manifest_rewrite(a)).command END
        FROM assessments a WHERE table_id = of_table);
END $$;
