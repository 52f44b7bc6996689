-- Raises an error unless a sample has a key for each column that it fills, and no other key.
CREATE OR REPLACE FUNCTION require_sample_keys(settings jsonb, sample jsonb) RETURNS void LANGUAGE plpgsql STABLE AS $$
DECLARE
    is_deep boolean := jsonb_typeof(sample -> 'orphans') = 'object';
    set_in_sql CONSTANT text[] := '{table_id,fingerprint,deep_scanned_at,deep_error,mirror_of,ranges_before,clustering_measured_at}';
    stored_elsewhere CONSTANT text[] := '{uuid,location,roots,version,properties,worst_partitions,trash,largest,parts}';
    deep_only CONSTANT text[] := '{orphan_files,orphan_bytes,unrecognised_files,unrecognised_bytes,stored_files,stored_bytes,
        unsafe_reason,spark_hazard,trino_hazard,python_hazard,trash,largest,parts,owned_folders}';
    lance_only CONSTANT text[] := '{indexes,compaction_fragment_cap,current_version,lance_uri,target_rows,python_hazard}';
    iceberg_only CONSTANT text[] := '{equality_delete_files,manifests,manifest_bytes,packed_manifests,partitions,worst_partitions,
        files_with_deletes,partitions_with_deletes,partitions_with_deletes_or_small_files,dangling_delete_files,
        old_spec_data_files,old_spec_small_files,old_spec_files_with_deletes,old_spec_delete_files,recent_delete_files,
        net_position_delete_files,manifest_spec_id,partition_fields,owned_folders,column_types,clustering,is_clustering_kept}';
BEGIN
    PERFORM require_keys(sample, '{description,snapshots,files,orphans,deep_error,mirror_of,references}'),
        require_keys(sample -> 'snapshots', columns_of(NULL::snapshots), '{table_id}'),
        require_keys(sample #> '{files,worst_partitions}', columns_of(NULL::partitions), '{table_id,rank}'),
        require_keys(sample #> '{orphans,largest}', columns_of(NULL::orphans), '{table_id,rank}'),
        require_keys(
            settings || (sample -> 'description') || (sample -> 'files') || CASE WHEN is_deep THEN sample -> 'orphans' ELSE '{}' END,
            columns_of(NULL::findings) || stored_elsewhere,
            set_in_sql || CASE WHEN NOT is_deep THEN deep_only END
                || CASE WHEN sample -> 'files' ? 'lance_uri' THEN iceberg_only ELSE lance_only END);
END $$;
