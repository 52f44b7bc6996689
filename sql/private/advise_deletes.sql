CREATE OR REPLACE FUNCTION advise_deletes(a assessments) RETURNS advice LANGUAGE plpgsql STABLE AS $$
DECLARE
    r advice;
BEGIN
    r.kind := 'rewrite_deletes';
    r.fires := a.deleted_value > a.deleted_ratio_warn;
    IF r.fires IS NOT TRUE THEN RETURN r; END IF;
    r.critical := a.deleted_value >= a.deleted_ratio_bad;
    r.confidence := CASE WHEN a.equality_delete_files > 0 THEN 'medium' ELSE 'high' END;
    r.amount := a.delete_records;
    r.files_saved := a.delete_files;
    r.rationale := format('%s in %s stand against %s: %s, and the limit is %s.%s',
        human_count(a.delete_records, 'delete record'), human_count(a.delete_files, 'file'),
        human_count(a.data_records, 'data record'), human_percent(a.deleted_value), human_percent(a.deleted_ratio_warn),
        CASE WHEN a.equality_delete_files > 0 THEN ' Some are equality deletes, and each of those may match any number of rows.' END);
    r.estimated_impact := format('Reads no longer merge %s (%s).', human_count(a.delete_files, 'delete file'),
        human_bytes(a.delete_bytes));
    r.spark_command := spark_call(a, 'rewrite_data_files', format(
        'options => map(''delete-file-threshold'', ''1'', ''remove-dangling-deletes'', ''true'', ''target-file-size-bytes'', ''%s'')',
        a.target_file_bytes));
    -- Trino passes over any file above the threshold, with or without deletes.
    r.trino_command := trino_execute(a, 'optimize(file_size_threshold => ''1TB'')');
    r.icepatrol_command := apply_command(a, r.kind);
    RETURN r;
END $$;
