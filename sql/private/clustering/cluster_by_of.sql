-- A table's cluster_by as a worker takes it: `ClusterBy` in src/record/clustering.rs, or NULL if it is not set.
-- `measured` is the table's findings.clustering, whose field ids follow the columns through a rename.
CREATE OR REPLACE FUNCTION cluster_by_of(setting text, measured jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT jsonb_build_object('setting', setting, 'is_zorder', is_zorder, 'columns', columns,
            'field_ids', CASE WHEN measured ->> 'setting' = setting THEN measured -> 'field_ids' END)
        FROM parse_cluster_by(setting) WHERE setting <> 'none');
END $$;
