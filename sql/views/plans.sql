-- The maintenance plans, with their predicted and actual effects.
CREATE OR REPLACE VIEW icepatrol.plans WITH (security_barrier) AS
SELECT p.plan_id, p.table_id, c.workspace, c.catalog, t.namespace, t.full_name, p.kind,
    CASE WHEN p.state = 'planned' AND p.expires_at <= now() THEN 'expired' ELSE p.state END AS state,
    p.summary, p.predicted_files, p.predicted_bytes, p.predicted_snapshots, p.needs_force, p.deleted_files, p.freed_bytes,
    p.removed_snapshots, p.failed_files, p.score_before, p.score_after, p.outcome, p.error, p.requested_by, p.applied_by,
    p.automatic, p.created_at, p.planned_at, p.expires_at, p.applied_at, p.finished_at, p.forced, p.details::text AS details,
    (SELECT job_id FROM jobs j WHERE j.plan_id = p.plan_id ORDER BY finished_at IS NULL DESC, job_id DESC LIMIT 1) AS job_id,
    CASE WHEN p.on_trino THEN 'trino' ELSE 'icepatrol' END AS engine, p.groups, p.rewritten_files, p.rewritten_bytes, p.written_files,
    p.written_bytes, p.dropped_delete_files, p.trash_entry, p.trashed_files, p.trashed_bytes, p.restored_files, p.restored_bytes,
    p.undoes_plan_id, CASE WHEN t.is_abandoned THEN t.location END AS abandoned_location,
    p.flags ->> 'partition_filter' AS partition_filter, p.flags ? 'split_large_files' AS split_large_files,
    p.flags ? 'move_old_specs' AS move_old_specs
FROM plans p JOIN tables t USING (table_id) JOIN visible_catalogs c USING (catalog_id);
CALL publish_view('plans', 'What maintenance was planned, and what came of it. Key: plan_id.', $$
    plan_id: The key.
    state: planning, planned, nothing_to_do, queued, applying, applied, partial, refused, failed, expired or cancelled.
    summary: What it would do, in numbers.
    predicted_files: The files that it would remove, put back, rewrite, or convert the deletes of.
    predicted_bytes: Bytes in those files.
    predicted_snapshots: The snapshots that it would remove.
    needs_force: It would remove over half of the bytes under the table's location, lose rows or whole snapshots in a repair, or remove a path-based table, so it runs only when forced.
    deleted_files: The files that it has deleted for good; NULL until it is applied.
    freed_bytes: Bytes in those files.
    removed_snapshots: The snapshots that it has removed.
    failed_files: The files that it could not delete or move.
    score_before: The table's score before it.
    score_after: The table's score at the first check after it.
    outcome: What it did, in words.
    error: Why it was refused, failed or stopped.
    requested_by: The person or database role that asked for the plan, or the setting: auto_apply or trash_days.
    applied_by: The person or database role that last asked for it to be applied, or that setting.
    automatic: auto_apply ran it, or it is a purge that was due, and no person did.
    created_at: When it was asked for.
    planned_at: When it was made.
    expires_at: When it can no longer be applied.
    applied_at: When its apply began.
    finished_at: When it ended.
    forced: It was applied with force.
    details: What it covers besides files, as JSON. For expire_snapshots, the snapshots and the refs.
    job_id: Its latest job, to follow in jobs or to cancel.
    engine: What does the work: icepatrol or trino.
    groups: For a rewrite of an Iceberg table, how many jobs share it. NULL for other plans, like the five after it.
    rewritten_files: The data files or manifests that it has replaced.
    rewritten_bytes: Bytes in those files.
    written_files: The files that have taken their place, or the delete files that a conversion has written.
    written_bytes: Bytes in those files.
    dropped_delete_files: The delete files and deletion vectors that it has taken out of the table.
    trash_entry: The entry of the trash that its files go to, or that a restore takes them from.
    trashed_files: The files that it has moved to the trash; NULL if it deletes outright.
    trashed_bytes: Bytes in those files. They count as freed by the purge that deletes them.
    restored_files: The files that it has put back from the trash; NULL if none.
    restored_bytes: Bytes in those files.
    undoes_plan_id: For a restore or a rollback, the plan that it takes back.
    abandoned_location: The folder, if the plan is for one of the abandoned_locations and not for a table.
    partition_filter: The partitions that a rewrite was limited to, as it was typed.
    split_large_files: The rewrite was asked to split files far over the target size.
    move_old_specs: The rewrite was asked to move the files of older partition specs to the current one.
$$);
