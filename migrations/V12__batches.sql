-- Adds what it takes to claim, score and rank in time that does not grow with the number of tables.

-- How often a worker stopped answering while it ran the job.
ALTER TABLE jobs ADD COLUMN lost_leases integer NOT NULL DEFAULT 0;
DROP INDEX jobs_to_claim;
CREATE INDEX jobs_to_claim ON jobs (catalog_id, priority, run_at) WHERE state = 'queued';
-- A request's listings are looked up for each of its plans.
DROP INDEX jobs_by_request;
CREATE INDEX jobs_by_request ON jobs (request_id, kind) WHERE request_id IS NOT NULL;

-- What a check of an unchanged table needs in order to tell whether its scores and advice still hold.
ALTER TABLE table_scores
    -- The table's checked_at when it was scored, and the time from which its age may change the result.
    ADD COLUMN scored_at timestamptz,
    ADD COLUMN rescore_at timestamptz,
    -- The revision of the schema whose rules scored it.
    ADD COLUMN revision integer,
    -- The reason that its advice took into account. Other tables can change it.
    ADD COLUMN no_delete_reason text;

ALTER TABLE recommendations
    -- A copy of its table's, so that the feed is ranked from an index alone.
    ADD COLUMN catalog_id bigint,
    -- The feed's order as one value of fixed width: critical first, then by falling gain, then by id. The bits of a float
    -- that is not negative sort as its value does.
    ADD COLUMN rank_key uuid NOT NULL GENERATED ALWAYS AS (encode(
        int8send(~ ('x' || encode(float8send(greatest(gain, 0)), 'hex'))::bit(64)::bigint
            # CASE severity WHEN 'critical' THEN 1::bigint << 63 ELSE 0 END)
        || int8send(recommendation_id), 'hex')::uuid) STORED;
UPDATE recommendations r SET catalog_id = t.catalog_id FROM tables t WHERE t.table_id = r.table_id;
ALTER TABLE recommendations ALTER catalog_id SET NOT NULL;
CREATE INDEX recommendations_by_rank ON recommendations (rank_key) INCLUDE (catalog_id) WHERE status = 'open';
CREATE INDEX dropped_tables ON tables (table_id) WHERE dropped_at IS NOT NULL;

-- A plan looks for the tables whose location or external references are not known. Every Iceberg table now has a row in
-- reference_checks, so that an index finds them.
CREATE INDEX unscanned_tables ON tables (catalog_id) WHERE location IS NULL AND dropped_at IS NULL;
INSERT INTO reference_checks (table_id) SELECT table_id FROM tables WHERE format = 'iceberg' ON CONFLICT DO NOTHING;
CREATE INDEX reference_checks_by_age ON reference_checks (coalesce(checked_at, '-infinity'));

-- A scan writes dozens of these rows, while it holds the lock on their table's row. Checking each against that row took a
-- tenth of its time in Postgres, so the trigger delete_table_rows stands in for the foreign keys.
ALTER TABLE snapshots DROP CONSTRAINT snapshots_table_id_fkey;
ALTER TABLE partitions DROP CONSTRAINT partitions_table_id_fkey;
ALTER TABLE manifest_summaries DROP CONSTRAINT manifest_summaries_table_id_fkey;
