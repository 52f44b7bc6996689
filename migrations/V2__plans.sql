-- Runs with search_path = icepatrol_private.

CREATE TABLE plans (
    plan_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    table_id bigint NOT NULL REFERENCES tables ON DELETE CASCADE,
    kind text NOT NULL,
    state text NOT NULL DEFAULT 'planning' CHECK (state IN (
        'planning', 'planned', 'nothing_to_do', 'queued', 'applying', 'applied', 'partial', 'refused', 'failed',
        'expired', 'cancelled')),
    -- The table that was planned for. Another one under the same name is refused.
    uuid text,
    location text,
    summary text,
    -- What the operation needs to know at apply time, besides its files.
    details jsonb,
    -- What it wrote down before a commit. Set means that the table may have changed, and that work may be left.
    intent jsonb,
    predicted_files bigint,
    predicted_bytes bigint,
    predicted_snapshots bigint,
    needs_force boolean NOT NULL DEFAULT false,
    forced boolean NOT NULL DEFAULT false,
    deleted_files bigint,
    freed_bytes bigint,
    removed_snapshots bigint,
    failed_files bigint,
    score_before integer,
    score_after integer,
    -- The table's next check gives score_after.
    awaits_score boolean NOT NULL DEFAULT false,
    outcome text,
    error text,
    requested_by text NOT NULL,
    applied_by text,
    automatic boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    planned_at timestamptz,
    expires_at timestamptz,
    applied_at timestamptz,
    finished_at timestamptz,
    CONSTRAINT ended_plan_has_a_time CHECK ((state IN ('planning', 'planned', 'queued', 'applying')) = (finished_at IS NULL)),
    CONSTRAINT bad_end_has_an_error CHECK (state NOT IN ('partial', 'refused', 'failed') OR error IS NOT NULL),
    CONSTRAINT large_removal_is_forced CHECK (state NOT IN ('queued', 'applying') OR forced OR NOT needs_force),
    CONSTRAINT unasked_is_never_forced CHECK (NOT (automatic AND forced))
);
CREATE INDEX plans_by_table ON plans (table_id, kind, plan_id);
CREATE INDEX plans_awaiting_a_score ON plans (table_id) WHERE awaits_score;
CREATE INDEX plans_to_prune ON plans (finished_at);

CREATE TABLE plan_files (
    plan_id bigint NOT NULL REFERENCES plans ON DELETE CASCADE,
    number bigint NOT NULL,
    -- Below the plan's location, as the store spells it.
    path text NOT NULL,
    bytes bigint NOT NULL,
    modified_us bigint NOT NULL,
    role text NOT NULL,
    state text NOT NULL DEFAULT 'planned' CHECK (state IN ('planned', 'deleted', 'kept', 'missing', 'failed')),
    error text,
    PRIMARY KEY (plan_id, number)
);

ALTER TABLE jobs ADD COLUMN plan_id bigint REFERENCES plans ON DELETE CASCADE;
CREATE INDEX jobs_by_plan ON jobs (plan_id) WHERE plan_id IS NOT NULL;
CREATE UNIQUE INDEX one_open_job_per_plan ON jobs (plan_id) WHERE plan_id IS NOT NULL AND finished_at IS NULL;

-- The folders outside its own in which a table's snapshots held files at its last deep scan, each ending in a slash.
CREATE TABLE borrowed_folders (
    table_id bigint NOT NULL REFERENCES tables ON DELETE CASCADE,
    folder text COLLATE "C" NOT NULL
);
CREATE INDEX borrowed_folders_by_table ON borrowed_folders (table_id);
CREATE INDEX borrowed_folders_by_folder ON borrowed_folders (folder);
