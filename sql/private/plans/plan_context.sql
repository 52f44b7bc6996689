-- Returns the settings and overlap guards for a plan, as the array [`PlanContext`, `OtherTables`], or NULL if the attempt
-- lost its lease. The arguments describe the table as it is now. For a plan job, it first empties the plan.
CREATE OR REPLACE FUNCTION plan_context(
    of_job bigint, of_attempt integer, table_uuid text, table_location text, table_properties jsonb
) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = icepatrol_private, pg_temp SET jit = off AS $$
DECLARE
    job jobs := lock_leased_job(of_job, of_attempt);
    t tables;
    p plans;
    settings jsonb;
    owned text[];
BEGIN
    IF job.job_id IS NULL THEN RETURN NULL; END IF;
    SELECT * INTO t FROM tables WHERE table_id = job.table_id;
    -- A table that has come back, or was renamed, has its own settings and pause even before a scan has recognised it.
    IF t.uuid IS NULL AND EXISTS (
        SELECT FROM tables WHERE catalog_id = t.catalog_id AND uuid = lower(table_uuid) AND dropped_at IS NOT NULL
    ) THEN
        CALL follow_uuid(of_job, lower(table_uuid));
        SELECT * INTO job FROM jobs WHERE job_id = of_job;
        SELECT * INTO t FROM tables WHERE table_id = job.table_id;
    END IF;
    IF job.kind = 'plan' THEN
        DELETE FROM plan_files WHERE plan_id = job.plan_id;
        UPDATE plans SET uuid = coalesce(t.uuid, lower(table_uuid)), location = table_location WHERE plan_id = job.plan_id;
    END IF;
    SELECT * INTO p FROM plans WHERE plan_id = job.plan_id;
    settings := (settings_in_force(t.prefixes, t.table_id, table_properties)).settings;
    owned := owned_folders(t.table_id, p.location, settings -> 'owned_locations');
    RETURN jsonb_build_array(jsonb_build_object(
        'uuid', p.uuid, 'location', p.location, 'now', clock_timestamp(), 'automatic', p.automatic,
        'settings', settings, 'owned_folders', owned, 'merges_small_files', p.merges_small_files,
        'cluster_by', cluster_by_of(settings ->> 'cluster_by', (SELECT clustering FROM findings WHERE table_id = t.table_id)),
        'rewrite', CASE t.format WHEN 'iceberg' THEN p.flags ELSE '{}' END,
        -- These hazards stand for whatever only a listing shows, such as a nested table or a missing file. On a disk, any
        -- live file may have become a symbolic link to an expiring one, so it is always listed.
        'is_location_plain', p.location NOT LIKE 'file:%' AND p.location = t.location AND EXISTS (
            SELECT FROM findings WHERE table_id = t.table_id AND owned_folders = owned AND unrecognised_files IS NOT NULL
                AND num_nonnulls(deep_error, unsafe_reason, spark_hazard) = 0
                AND deep_scanned_at > days_before(now(), 2 * greatest((settings -> 'deep_scan_days')::float8, 1))),
        'lance', CASE t.format WHEN 'lance' THEN lance_settings(p) END,
        'spark_command', CASE WHEN t.format = 'iceberg' AND p.flags = '{}' -- The command knows nothing of a filter.
                AND p.kind IN ('cluster_data', 'compact_small_files', 'rewrite_deletes', 'convert_equality_deletes', 'rewrite_manifests')
            THEN spark_rewrite_command(t.table_id, replace(p.kind, 'convert_equality_deletes', 'rewrite_deletes')) END,
        'trash', choose_trash(p, t.format, (settings -> 'trash_days')::float8),
        'undoes', CASE WHEN p.undoes_plan_id IS NOT NULL THEN
            jsonb_build_object('plan_id', p.undoes_plan_id, 'trash_entry', p.trash_entry, 'snapshots', p.snapshot_ids) END,
        'overlapping_locations', overlapping_locations(t.table_id, p.location, redact => true),
        'no_delete_reason', coalesce(
            foreign_table_reason(t.table_id, p.location),
            external_reference_reason(t.table_id, p.location), shared_folder_reason(t.table_id, owned),
            CASE WHEN t.is_abandoned AND (judge_abandoned(t.table_id)).is_used THEN 'a table of a known catalog may use it' END,
            -- Until then it is not known whether that commit dropped a ref, whose files would look like orphans.
            (SELECT format('plan %s has sent a commit and not seen it through: apply that plan first', min(plan_id))
             FROM unfinished_plans u JOIN plans o USING (plan_id)
             WHERE u.table_id = t.table_id AND plan_id <> p.plan_id AND o.blocks_deletes HAVING count(*) > 0)))
        || repair_request(p),
        other_tables(job, t, p.kind));
END $$;
CALL grant_to('worker', 'EXECUTE ON FUNCTION plan_context');
