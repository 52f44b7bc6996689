-- Returns how to scan each table of a batch, as `ScanInstructions` in src/db/api/scans.rs, given what its metadata says.
-- The arrays run in parallel. An answer is null if the table is gone (its description is NULL) or unchanged, which ends
-- the job, or if the attempt lost its lease.
--
-- Every lookup here is by key. The planner settings keep it so, even in a plan cached while the tables were empty.
CREATE OR REPLACE FUNCTION begin_scans(of_jobs bigint[], of_attempts integer[], descriptions jsonb[]) RETURNS json
LANGUAGE plpgsql SECURITY DEFINER SET search_path = icepatrol_private, pg_temp
SET jit = off SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_hashjoin = off
SET enable_mergejoin = off SET enable_bitmapscan = off SET enable_memoize = off SET enable_material = off AS $$
DECLARE
    leased bigint[] := lock_leased_jobs(of_jobs, of_attempts);
    job jobs;
    ids bigint[];
    answers json;
    unchanged_jobs bigint[];
    unchanged_tables bigint[];
BEGIN
    FOR job IN
        SELECT * FROM jobs j WHERE job_id = ANY (leased) AND (descriptions[array_position(of_jobs, job_id)] IS NULL
            OR (SELECT dropped_at IS NOT NULL FROM tables t WHERE t.table_id = j.table_id))
    LOOP
        CALL end_job(job.job_id, 'skipped', 'the table is gone');
        CALL drop_table(job.table_id, job);
    END LOOP;
    ids := identify_tables(of_jobs, leased, descriptions);

    SELECT json_agg(CASE WHEN NOT is_unchanged THEN json_build_object('deep', deep, 'owned_folders', owned,
            'overlapping_locations', CASE WHEN deep THEN overlapping_locations(id, location, redact => format = 'lance') ELSE '{}' END,
            -- After a failure everything is read again, so that the cache cannot hide a damaged manifest.
            'cached_total', (SELECT total FROM manifest_totals WHERE table_id = id AND NOT deep AND failed_checks = 0),
            'compaction_fragment_cap', compaction_fragment_cap,
            'cluster_by', CASE WHEN cluster_by <> 'none' THEN cluster_by_of(cluster_by, clustering) END,
            'keeps_clustering', keeps_clustering,
            'settings', json_build_object('target_file_bytes', target_file_bytes, 'min_input_files', min_input_files,
                'orphan_min_age_days', orphan_min_age_days)) END ORDER BY n),
        array_agg(of_job) FILTER (WHERE is_unchanged), array_agg(id) FILTER (WHERE is_unchanged)
    INTO answers, unchanged_jobs, unchanged_tables
    FROM unnest(of_jobs, ids, descriptions) WITH ORDINALITY b(of_job, id, description, n)
    LEFT JOIN LATERAL (
        SELECT *, (NOT deep AND failed_checks = 0 AND has_same_findings) IS TRUE AS is_unchanged FROM (
            SELECT t.location, t.format, t.failed_checks, s.target_file_bytes, s.min_input_files, s.orphan_min_age_days,
                s.compaction_fragment_cap, s.cluster_by, f.clustering, o.owned,
                -- Measuring it reads every manifest, which is too much for each commit of a streaming table.
                (f.clustering ->> 'setting' = s.cluster_by AND f.target_file_bytes = s.target_file_bytes
                    AND f.clustering_measured_at > now() - interval '5 minutes'
                    AND (SELECT is_from_watch(tier, request_id) FROM jobs WHERE job_id = of_job)) IS TRUE AS keeps_clustering,
                CASE (SELECT tier FROM jobs WHERE job_id = of_job) WHEN 'deep' THEN true WHEN 'quick' THEN false ELSE
                    f.deep_error IS NOT NULL OR f.orphan_min_age_days IS DISTINCT FROM s.orphan_min_age_days OR f.owned_folders <> o.owned
                    -- Its folders have changed, or an earlier release counted files that no Iceberg writer left as orphans.
                    OR t.format = 'iceberg' AND f.unrecognised_files IS NULL
                    OR deep_is_due(id, f.deep_scanned_at, s.deep_scan_days) END AS deep,
                (f.target_file_bytes, f.min_input_files) = (s.target_file_bytes, s.min_input_files)
                    AND (f.compaction_fragment_cap <> s.compaction_fragment_cap) IS NOT TRUE
                    AND coalesce(f.clustering ->> 'setting', 'none') = s.cluster_by AND f.is_clustering_kept IS NOT TRUE
                    -- An earlier release measured neither columns nor clustering.
                    AND (t.format = 'lance' OR f.column_types IS NOT NULL)
                    AND f.fingerprint = md5(description::text) AS has_same_findings
            FROM tables t JOIN table_settings s ON s.table_id = t.table_id LEFT JOIN findings f ON f.table_id = t.table_id
            CROSS JOIN LATERAL (SELECT owned_folders(id, t.location, s.settings -> 'owned_locations') AS owned OFFSET 0) o
            WHERE t.table_id = id OFFSET 0
        ) compared
    ) known ON true;

    IF unchanged_jobs IS NOT NULL THEN
        UPDATE jobs SET state = 'skipped', note = 'unchanged', error = NULL, lease_until = NULL, finished_at = clock_timestamp()
        WHERE job_id = ANY (unchanged_jobs);
        CALL record_checks(unchanged_tables, NULL);
    END IF;
    RETURN answers;
END $$;
CALL grant_to('worker', 'EXECUTE ON FUNCTION begin_scans');
