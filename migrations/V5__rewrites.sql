-- Runs with search_path = icepatrol_private.

-- All NULL but for a rewrite of an Iceberg table, which has one apply job for each of its groups.
ALTER TABLE plans
    ADD COLUMN groups integer,
    ADD COLUMN rewritten_files bigint,
    ADD COLUMN rewritten_bytes bigint,
    ADD COLUMN written_files bigint,
    ADD COLUMN written_bytes bigint,
    ADD COLUMN dropped_delete_files bigint,
    -- The attempt that may commit, for as long as it runs.
    ADD COLUMN turn_job bigint,
    ADD COLUMN turn_attempt integer,
    -- The first bad ending of a group, and its cause. The plan takes them when its last group ends.
    ADD COLUMN setback text,
    ADD COLUMN setback_cause text;

-- A rewrite's input may lie outside the plan's location. Its path is then a slash and the whole path.
ALTER TABLE plan_files
    ADD COLUMN group_number integer,
    ADD COLUMN bin_number integer,
    DROP CONSTRAINT plan_files_state_check,
    ADD CONSTRAINT plan_files_state_check CHECK (state IN ('planned', 'deleted', 'rewritten', 'kept', 'missing', 'failed'));

ALTER TABLE jobs ADD COLUMN group_number integer;
DROP INDEX one_running_job_per_table, one_open_job_per_plan;
CREATE UNIQUE INDEX one_running_job_per_table ON jobs (table_id, coalesce(group_number, 0)) WHERE state = 'running';
CREATE UNIQUE INDEX one_open_job_per_group ON jobs (plan_id, coalesce(group_number, 0))
WHERE plan_id IS NOT NULL AND finished_at IS NULL;
