-- The columns of findings on clustering that depend on the scan before. `files` is the new sample's.
CREATE OR REPLACE FUNCTION clustering_history(earlier findings, files jsonb) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF files -> 'is_clustering_kept' = 'true' THEN RETURN jsonb_build_object('clustering', earlier.clustering); END IF;
    RETURN jsonb_build_object('clustering_measured_at', now(), 'ranges_before',
        CASE WHEN files #> '{clustering,rewrite_files}' = '0' AND files #> '{clustering,field_ids}' = earlier.clustering -> 'field_ids' THEN
            CASE WHEN earlier.clustering -> 'rewrite_files' > '0' THEN earlier.clustering -> 'ranges' ELSE earlier.ranges_before END END);
END $$;
