-- The Spark call that does a rewrite which icepatrol refuses. NULL for a table that was never scanned.
CREATE OR REPLACE FUNCTION spark_rewrite(of_table bigint, of_kind text) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT spark_call(a, CASE of_kind WHEN 'rewrite_manifests' THEN of_kind ELSE 'rewrite_data_files' END,
            CASE of_kind WHEN 'rewrite_deletes' THEN 'options => map(''delete-file-threshold'', ''1'')' END)
        FROM assessments a WHERE table_id = of_table);
END $$;
