-- Stores a batch of samples, ends their jobs and rescores their tables. The arrays run in parallel: a sample is the JSON
-- of `Sample` in src/record/sample.rs, and a cache update that of `CacheUpdate`. Returns, for each, false if its attempt
-- lost its lease.
--
-- Every lookup here is by key. The planner settings keep it so, even in a plan cached while the tables were empty.
CREATE OR REPLACE FUNCTION finish_scans(of_jobs bigint[], of_attempts integer[], settings jsonb[], samples jsonb[], cache_updates jsonb[])
RETURNS boolean[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = icepatrol_private, pg_temp
SET jit = off SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_hashjoin = off
SET enable_mergejoin = off SET enable_bitmapscan = off SET enable_memoize = off SET enable_material = off AS $$
DECLARE
    leased bigint[] := lock_leased_jobs(of_jobs, of_attempts);
    -- A deep scan loads the table a second time, so what was found may differ from what begin_scans was told.
    ids bigint[] := identify_tables(of_jobs, leased, ARRAY(SELECT sample -> 'description' FROM unnest(samples) sample));
    accepted boolean[] := ARRAY(SELECT id IS NOT NULL FROM unnest(ids) id);
    new_findings findings[];
    deep record;
BEGIN
    IF false = ANY (accepted) THEN
        SELECT array_agg(b.of_job), array_agg(b.id), array_agg(b.used), array_agg(b.sample), array_agg(b.cache_update)
        INTO of_jobs, ids, settings, samples, cache_updates
        FROM unnest(of_jobs, ids, settings, samples, cache_updates) b(of_job, id, used, sample, cache_update) WHERE b.id IS NOT NULL;
        IF ids IS NULL THEN RETURN accepted; END IF;
    END IF;
    -- Samples of one format and tier have the same keys.
    PERFORM require_sample_keys(settings[min(n)], samples[min(n)]) FROM generate_subscripts(samples, 1) n
    GROUP BY samples[n] -> 'files' ? 'lance_uri', samples[n] -> 'orphans' = 'null';

    -- Starting from the old row keeps the last deep scan's figures.
    new_findings := ARRAY(
        SELECT jsonb_populate_record(jsonb_populate_record(f, sample -> 'files'), (sample -> 'description') || jsonb_build_object(
            'table_id', id, 'target_file_bytes', used -> 'target_file_bytes', 'min_input_files', used -> 'min_input_files',
            'owned_folders', coalesce((f).owned_folders, '{}'), 'mirror_of', sample -> 'mirror_of',
            'fingerprint', md5((sample -> 'description')::text), 'deep_error', coalesce(sample ->> 'deep_error', (f).deep_error))
            || CASE WHEN sample #> '{files,clustering}' = 'null' AND (f).clustering IS NULL THEN '{}' ELSE clustering_history(f, sample -> 'files') END)
        FROM unnest(ids, settings, samples) b(id, used, sample), LATERAL (SELECT (SELECT f FROM findings f WHERE table_id = id) OFFSET 0) old(f));
    DELETE FROM findings WHERE table_id = ANY (ids);
    INSERT INTO findings SELECT * FROM unnest(new_findings);

    SELECT array_agg(of_job) AS jobs, array_agg(id) AS tables, array_agg(nullif(sample -> 'orphans', 'null') || used) AS orphans,
        array_agg(nullif(sample -> 'references', 'null')) AS reports
    INTO deep FROM unnest(of_jobs, ids, settings, samples) b(of_job, id, used, sample)
    WHERE sample -> 'orphans' <> 'null' OR sample -> 'references' <> 'null';
    IF deep.jobs IS NOT NULL THEN CALL store_deep_facts(deep.jobs, deep.tables, deep.orphans, deep.reports); END IF;

    DELETE FROM partitions WHERE table_id = ANY (ids);
    INSERT INTO partitions
    SELECT id, n, spec_id, partition, data_files, data_bytes, small_files, mergeable_files, delete_files
    FROM unnest(ids, samples) b(id, sample), ROWS FROM (jsonb_populate_recordset(NULL::partitions, sample #> '{files,worst_partitions}'))
        WITH ORDINALITY p(table_id, rank, spec_id, partition, data_files, data_bytes, small_files, mergeable_files, delete_files, n);

    DELETE FROM snapshots WHERE table_id = ANY (ids);
    INSERT INTO snapshots
    SELECT id, snapshot_id, parent_id, committed_at, operation, is_current, in_current_lineage, depth, pinned_by,
        last_checkpoint, branch_retention_ms, total_bytes, total_files, total_records, removed_bytes, stream_sink,
        stream_committed_at
    FROM unnest(ids, samples) b(id, sample), jsonb_populate_recordset(NULL::snapshots, sample -> 'snapshots');

    CALL store_manifest_summaries(ids, cache_updates);
    UPDATE jobs SET (state, lease_until, finished_at, note, error) = (
        SELECT 'succeeded', NULL::timestamptz, clock_timestamp(), CASE sample -> 'orphans' WHEN 'null' THEN 'quick' ELSE 'deep' END,
            sample ->> 'deep_error'
        FROM (SELECT samples[array_position(of_jobs, job_id)] AS sample OFFSET 0) s)
    WHERE job_id = ANY (of_jobs);
    CALL record_checks(ids, of_jobs);
    RETURN accepted;
END $$;
CALL grant_to('worker', 'EXECUTE ON FUNCTION finish_scans');
