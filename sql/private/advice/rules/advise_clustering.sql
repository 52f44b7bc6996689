-- The advice rule for cluster_data: sorting the files that overlap most would spare a lookup enough of what it reads.
CREATE OR REPLACE FUNCTION advise_clustering(a assessments) RETURNS advice LANGUAGE plpgsql STABLE AS $$
DECLARE
    r advice;
    spark record;
BEGIN
    r.kind := 'cluster_data';
    -- After a change of cluster_by, the facts are those of another key.
    IF coalesce(a.clustering ->> 'setting', 'none') <> a.cluster_by THEN RETURN r; END IF;
    r.amount := a.clustering ->> 'rewrite_bytes';
    r.fires := a.clustering IS NOT NULL AND r.amount > 0;
    IF r.fires IS NOT TRUE THEN RETURN r; END IF;
    SELECT bool_or(read_share_after < read_share * (1 - a.cluster_gain_warn)) IS TRUE,
        string_agg(format('A filter on %s reads %s of this table; after rewriting %s it would read %s.', column_name,
            human_percent(read_share), human_bytes(r.amount), human_percent(read_share_after)), ' '
            ORDER BY read_share_after > read_share, key_position)
    INTO r.fires, r.rationale
    FROM key_columns(a.clustering) WHERE abs(read_share_after - read_share) > read_share / 100;
    IF NOT r.fires THEN RETURN r; END IF;
    r.critical := false;
    r.confidence := 'medium';
    r.estimated_impact := format('It sorts %s of %s by %s.', to_char((a.clustering -> 'rewrite_files')::bigint, 'FM999,999,999'),
        human_count(a.data_files, 'data file'), a.clustering ->> 'key');
    spark := spark_clustering(a);
    r.spark_command := spark.command;
    r.rationale := concat_ws(' ', r.rationale, spark.note, 'No Trino command is given: Trino sorts only within each file.');
    r.icepatrol_command := apply_command(a, r.kind);
    RETURN r;
END $$;
