-- The advice rule for compact_small_files: too many of the data files could be merged.
CREATE OR REPLACE FUNCTION advise_compaction(a assessments) RETURNS advice LANGUAGE plpgsql STABLE AS $$
DECLARE
    r advice;
    spark record;
    trino record;
BEGIN
    r.kind := 'compact_small_files';
    r.fires := a.mergeable_files > 0 AND a.fragmentation_value > a.small_file_ratio_warn;
    IF r.fires IS NOT TRUE THEN RETURN r; END IF;
    r.critical := a.fragmentation_value >= a.small_file_ratio_bad;
    r.confidence := 'high';
    r.amount := a.mergeable_files;
    r.files_saved := a.mergeable_files - a.packed_files;
    r.rationale := format('%s of %s (%s) are well under the %s target and can be merged within their partitions; the limit is %s.',
        to_char(a.mergeable_files, 'FM999,999,999,999'), human_count(a.data_files, 'data file'),
        human_percent(a.fragmentation_value), human_bytes(a.target_file_bytes), human_percent(a.small_file_ratio_warn));
    r.estimated_impact := format('%s become about %s, by rewriting %s.', human_count(a.mergeable_files, 'file'),
        to_char(a.packed_files, 'FM999,999,999,990'), human_bytes(a.mergeable_bytes));
    spark := spark_compaction(a);
    r.spark_command := spark.command;
    trino := trino_compaction(a);
    r.trino_command := trino.command;
    r.rationale := concat_ws(' ', r.rationale, spark.note, trino.note,
        CASE WHEN a.cluster_by <> 'none' AND trino.command IS NOT NULL THEN 'The Trino command does not keep to cluster_by.' END);
    r.icepatrol_command := apply_command(a, r.kind);
    RETURN r;
END $$;
