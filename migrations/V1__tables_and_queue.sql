-- Runs with search_path = icepatrol_private.

-- A resolved target: one table, or every table whose full name starts with `prefix` ('' is everything).
CREATE TYPE scope AS (catalog_id bigint, table_id bigint, prefix text, label text);

-- Exactly one row.
CREATE TABLE deployment (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    -- Which release's sql/ is installed, and the oldest release whose workers may go on with it.
    revision integer NOT NULL DEFAULT 0,
    compatible_from integer NOT NULL DEFAULT 0,
    definitions_hash text NOT NULL DEFAULT '',
    -- Every tick of the schedule up to this time has been dealt with.
    ticked_at timestamptz NOT NULL DEFAULT now(),
    tidied_at timestamptz NOT NULL DEFAULT '-infinity'
);
INSERT INTO deployment DEFAULT VALUES;

CREATE TABLE catalogs (
    catalog_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    workspace text NOT NULL,
    source text NOT NULL,
    options jsonb NOT NULL,
    added_at timestamptz NOT NULL DEFAULT now(),
    discovered_at timestamptz,
    error text,
    -- Set while the catalog cannot be listed at all, as opposed to in part.
    failed_at timestamptz
);

CREATE TABLE tables (
    table_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    catalog_id bigint NOT NULL REFERENCES catalogs ON DELETE CASCADE,
    namespace_parts text[] NOT NULL,
    namespace text NOT NULL,
    table_name text NOT NULL,
    full_name text COLLATE "C" NOT NULL,
    -- Every prefix of full_name that a target can name, from '' on.
    prefixes text[] NOT NULL,
    -- The worker's exact name for the table, as JSON in text: jsonb cannot hold every name.
    reference text NOT NULL,
    format text NOT NULL DEFAULT 'iceberg',
    uuid text,
    location text,
    properties jsonb NOT NULL DEFAULT '{}',
    first_seen_at timestamptz NOT NULL DEFAULT now(),
    -- A dropped table is kept for a while, because it may turn up under another name.
    dropped_at timestamptz,
    checked_at timestamptz,
    error text,
    failed_at timestamptz,
    failed_checks integer NOT NULL DEFAULT 0
) WITH (fillfactor = 80);
CREATE UNIQUE INDEX tables_by_name ON tables (full_name) WHERE dropped_at IS NULL;
CREATE INDEX tables_by_uuid ON tables (catalog_id, uuid);

-- The folders that each table writes to, each ending in a slash.
CREATE TABLE table_roots (
    table_id bigint NOT NULL REFERENCES tables ON DELETE CASCADE,
    root text COLLATE "C" NOT NULL,
    PRIMARY KEY (table_id, root)
);
CREATE INDEX table_roots_by_root ON table_roots (root);

-- The facts of each table's latest scan. The orphan columns are those of its latest deep scan.
CREATE TABLE findings (
    table_id bigint PRIMARY KEY REFERENCES tables ON DELETE CASCADE,
    fingerprint text NOT NULL,
    target_file_bytes bigint NOT NULL,
    min_input_files bigint NOT NULL,
    format_version integer,
    metadata_location text,
    existed_at timestamptz,
    read_only_reason text,
    no_delete_reason text,
    branch_min_keep bigint,
    branch_max_age_ms bigint,
    data_files bigint NOT NULL,
    data_bytes bigint NOT NULL,
    data_records bigint,
    small_files bigint,
    mergeable_files bigint,
    mergeable_bytes bigint,
    packed_files bigint,
    delete_files bigint,
    delete_bytes bigint,
    delete_records bigint,
    equality_delete_files bigint,
    manifests bigint,
    manifest_bytes bigint,
    packed_manifests bigint,
    partitions bigint,
    outside_files bigint,
    size_buckets jsonb NOT NULL,
    deep_scanned_at timestamptz,
    deep_error text,
    orphan_min_age_days double precision,
    orphan_files bigint,
    orphan_bytes bigint,
    stored_files bigint,
    stored_bytes bigint,
    doubt text,
    spark_hazard text,
    trino_hazard text
);

CREATE TABLE snapshots (
    table_id bigint NOT NULL REFERENCES tables ON DELETE CASCADE,
    snapshot_id bigint NOT NULL,
    parent_id bigint,
    committed_at timestamptz NOT NULL,
    operation text,
    is_current boolean NOT NULL,
    in_current_lineage boolean NOT NULL,
    depth bigint,
    pinned_by text,
    last_checkpoint boolean NOT NULL,
    branch_retention_ms bigint,
    total_bytes bigint,
    total_files bigint,
    total_records bigint,
    removed_bytes bigint,
    PRIMARY KEY (table_id, snapshot_id)
);

CREATE TABLE partitions (
    table_id bigint NOT NULL REFERENCES tables ON DELETE CASCADE,
    rank integer NOT NULL,
    spec_id integer NOT NULL,
    partition text NOT NULL,
    data_files bigint NOT NULL,
    data_bytes bigint NOT NULL,
    small_files bigint NOT NULL,
    mergeable_files bigint NOT NULL,
    delete_files bigint NOT NULL,
    PRIMARY KEY (table_id, rank)
);

CREATE TABLE orphans (
    table_id bigint NOT NULL REFERENCES tables ON DELETE CASCADE,
    rank integer NOT NULL,
    path text NOT NULL,
    bytes bigint NOT NULL,
    modified_at timestamptz NOT NULL,
    PRIMARY KEY (table_id, rank)
);

-- The findings under the policy in force. Only `judge` writes here, whenever either changes.
CREATE TABLE verdicts (
    table_id bigint PRIMARY KEY REFERENCES tables ON DELETE CASCADE,
    score integer CHECK (score BETWEEN 0 AND 100),
    fragmentation_score integer,
    snapshots_score integer,
    metadata_score integer,
    storage_score integer,
    fragmentation_value double precision,
    snapshots_value double precision,
    metadata_value double precision,
    storage_value double precision,
    data_bytes bigint NOT NULL,
    snapshots bigint NOT NULL,
    expirable_snapshots bigint NOT NULL,
    expirable_bytes bigint,
    oldest_snapshot_at timestamptz,
    enabled boolean NOT NULL,
    open_recommendations integer NOT NULL DEFAULT 0,
    worst_severity text,
    has_critical boolean NOT NULL DEFAULT false,
    reclaimable_bytes bigint,
    -- When a dismissal next runs out, and the two columns on open recommendations stop being true.
    wake_at timestamptz
) WITH (fillfactor = 70);

-- A table's history: one row for each scan that measured, and for each day on which it was only checked.
CREATE TABLE samples (
    sample_id bigint GENERATED ALWAYS AS IDENTITY,
    table_id bigint NOT NULL REFERENCES tables ON DELETE CASCADE,
    sampled_at timestamptz NOT NULL,
    job_id bigint,
    data_files bigint NOT NULL,
    data_bytes bigint NOT NULL,
    small_files bigint,
    mergeable_files bigint,
    delete_files bigint,
    manifests bigint,
    orphan_files bigint,
    orphan_bytes bigint,
    -- As judged while this was the table's latest sample.
    snapshots bigint,
    score integer,
    has_critical boolean NOT NULL DEFAULT false,
    fragmentation_score integer,
    snapshots_score integer,
    metadata_score integer,
    storage_score integer,
    PRIMARY KEY (table_id, sampled_at)
);
CREATE INDEX samples_by_age ON samples (sampled_at);

-- Each namespace at the end of each day, as sums, so that any level can be rolled up from them.
CREATE TYPE mean AS (weighted double precision, weight double precision, total double precision, scored integer);
CREATE TABLE daily_sums (
    day timestamptz NOT NULL,
    catalog_id bigint NOT NULL REFERENCES catalogs ON DELETE CASCADE,
    namespace text NOT NULL,
    score mean NOT NULL,
    fragmentation mean NOT NULL,
    snapshots mean NOT NULL,
    metadata mean NOT NULL,
    storage mean NOT NULL,
    table_count bigint NOT NULL,
    attention_count bigint NOT NULL,
    unknown_count bigint NOT NULL,
    stale_count bigint NOT NULL,
    error_count bigint NOT NULL,
    data_bytes numeric,
    reclaimable_bytes numeric,
    PRIMARY KEY (day, catalog_id, namespace)
);

CREATE TABLE recommendations (
    recommendation_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    table_id bigint NOT NULL REFERENCES tables ON DELETE CASCADE,
    kind text NOT NULL,
    status text NOT NULL DEFAULT 'open' CHECK (status IN ('open', 'dismissed', 'resolved')),
    severity text NOT NULL CHECK (severity IN ('warning', 'critical')),
    confidence text NOT NULL CHECK (confidence IN ('low', 'medium', 'high')),
    amount bigint NOT NULL,
    files_saved bigint,
    reclaimable_bytes bigint,
    gain double precision NOT NULL,
    rationale text NOT NULL,
    estimated_impact text NOT NULL,
    spark_command text,
    trino_command text,
    python_command text,
    icepatrol_command text,
    opened_at timestamptz NOT NULL DEFAULT now(),
    resolved_at timestamptz,
    resolution text,
    dismissed_at timestamptz,
    dismissed_by text,
    dismissed_reason text,
    dismissed_until timestamptz,
    dismissed_severity text,
    dismissed_amount bigint,
    CONSTRAINT resolved_has_a_time CHECK ((status = 'resolved') = (resolved_at IS NOT NULL)),
    CONSTRAINT dismissed_has_an_author CHECK (status <> 'dismissed' OR dismissed_by IS NOT NULL)
);
CREATE UNIQUE INDEX one_unresolved_per_kind ON recommendations (table_id, kind) WHERE status <> 'resolved';
CREATE INDEX recommendations_by_table ON recommendations (table_id);
CREATE INDEX recommendations_to_wake ON recommendations (dismissed_until) WHERE status = 'dismissed';

CREATE TABLE overrides (
    catalog_id bigint REFERENCES catalogs ON DELETE CASCADE,
    table_id bigint REFERENCES tables ON DELETE CASCADE,
    prefix text,
    setting text NOT NULL,
    value jsonb NOT NULL,
    set_by text NOT NULL,
    set_at timestamptz NOT NULL DEFAULT now(),
    CONSTRAINT override_has_one_target CHECK ((table_id IS NULL) <> (prefix IS NULL)),
    UNIQUE (prefix, setting),
    UNIQUE (table_id, setting)
);

CREATE TABLE pauses (
    catalog_id bigint REFERENCES catalogs ON DELETE CASCADE,
    table_id bigint UNIQUE REFERENCES tables ON DELETE CASCADE,
    prefix text UNIQUE,
    paused_by text NOT NULL,
    paused_at timestamptz NOT NULL DEFAULT now(),
    CONSTRAINT pause_has_one_target CHECK ((table_id IS NULL) <> (prefix IS NULL))
);

-- A role listed here sees only these workspaces. It is matched by id or by name, so that neither renaming it nor
-- recreating it lifts the limit.
CREATE TABLE limited_roles (
    role_name text PRIMARY KEY,
    role_id regrole NOT NULL,
    workspaces text[] NOT NULL
);

CREATE TABLE cycles (
    cycle_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tick timestamptz NOT NULL UNIQUE,
    started_at timestamptz NOT NULL DEFAULT now(),
    skipped_ticks bigint NOT NULL,
    budget_left bigint NOT NULL,
    -- Catalogs that were listed, and whose tables are not queued yet.
    listed bigint[] NOT NULL DEFAULT '{}'
);

CREATE TABLE requests (
    request_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- Equal for requests that would queue the same jobs.
    subject text NOT NULL,
    by_notify boolean NOT NULL DEFAULT false,
    requested_by text NOT NULL,
    requested_at timestamptz NOT NULL DEFAULT now(),
    due_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX requests_by_subject ON requests (subject, request_id);
CREATE INDEX requests_by_age ON requests (requested_at);

CREATE TABLE jobs (
    job_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind text NOT NULL,
    catalog_id bigint REFERENCES catalogs ON DELETE CASCADE,
    table_id bigint REFERENCES tables ON DELETE CASCADE,
    -- The part of the catalog whose tables a discover job queues.
    prefix text,
    request_id bigint,
    cycle_id bigint,
    -- 'auto' follows the table's deep clock.
    tier text NOT NULL DEFAULT 'auto' CHECK (tier IN ('auto', 'quick', 'deep')),
    -- 0: someone is waiting. 1: a bare NOTIFY. 2: the background.
    priority smallint NOT NULL,
    state text NOT NULL DEFAULT 'queued'
        CHECK (state IN ('queued', 'running', 'succeeded', 'skipped', 'failed', 'cancelled')),
    -- Rises at every claim, and fences every write.
    attempt integer NOT NULL DEFAULT 0,
    max_attempts integer NOT NULL DEFAULT 5,
    worker text,
    error text,
    note text,
    queued_at timestamptz NOT NULL DEFAULT now(),
    run_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    started_at timestamptz,
    lease_until timestamptz,
    finished_at timestamptz,
    CONSTRAINT running_has_a_lease CHECK ((state = 'running') = (lease_until IS NOT NULL)),
    CONSTRAINT ended_has_a_time CHECK ((state IN ('queued', 'running')) = (finished_at IS NULL)),
    CONSTRAINT failed_has_an_error CHECK (state <> 'failed' OR error IS NOT NULL)
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX jobs_to_claim ON jobs (priority, run_at) WHERE state = 'queued';
-- The running jobs. With that as its condition, the planner would read all of it to find one table's, and under an old
-- snapshot it holds every job that has run since.
CREATE INDEX jobs_by_lease ON jobs (lease_until) WHERE lease_until IS NOT NULL;
CREATE UNIQUE INDEX one_running_job_per_table ON jobs (table_id) WHERE state = 'running';
CREATE INDEX jobs_by_table ON jobs (table_id, state);
CREATE INDEX jobs_by_request ON jobs (request_id) WHERE request_id IS NOT NULL;
CREATE INDEX jobs_by_cycle ON jobs (cycle_id, kind) WHERE cycle_id IS NOT NULL;
CREATE INDEX jobs_to_prune ON jobs (finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX discoveries_by_catalog ON jobs (catalog_id, state) WHERE kind = 'discover';

CREATE TABLE workers (
    worker text PRIMARY KEY,
    version text NOT NULL,
    concurrency integer NOT NULL,
    fires_schedule boolean NOT NULL,
    allows_apply boolean NOT NULL,
    started_at timestamptz NOT NULL DEFAULT now(),
    seen_at timestamptz NOT NULL DEFAULT now(),
    alive_until timestamptz NOT NULL
);

-- What one rule makes of one table.
CREATE TYPE advice AS (
    kind text, fires boolean, critical boolean, confidence text, amount bigint, files_saved bigint,
    reclaimable_bytes bigint, rationale text, estimated_impact text,
    spark_command text, trino_command text, python_command text, icepatrol_command text
);
