-- Queues the jobs that plan rewrites of some of a target's data files.
CREATE OR REPLACE FUNCTION icepatrol.plan_rewrite(
    target text, kind text DEFAULT 'compact_small_files', partition_filter text DEFAULT NULL,
    split_large_files boolean DEFAULT false, move_old_specs boolean DEFAULT false
) RETURNS SETOF bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = icepatrol_private, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT r.plan_id FROM request_plans(target, coalesce(kind, 'compact_small_files'), false, '{}', '{}', true, jsonb_build_object(
        'partition_filter', partition_filter, 'split_large_files', split_large_files, 'move_old_specs', move_old_specs)) r;
END $$;
CALL publish_function('plan_rewrite', 'admin',
    'As plan_maintenance, for cluster_data, compact_small_files or rewrite_deletes on Iceberg tables. partition_filter limits it '
    'to some partitions, as in day >= ''2024-01-31''; a plan whose filter does not fit its table is refused. It can also split files '
    'of over 180% of the target size, and move those of older partition specs to the current one. No table is changed.');
