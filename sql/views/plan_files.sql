CREATE OR REPLACE VIEW icepatrol.plan_files WITH (security_barrier) AS
SELECT f.plan_id, t.full_name, p.location || '/' || f.path AS path, f.bytes, f.role, f.state, f.error
FROM plan_files f JOIN plans p USING (plan_id) JOIN tables t USING (table_id) JOIN visible_catalogs c USING (catalog_id);

CALL publish_view('plan_files', 'Each file that a plan lists, and what became of it. Key: plan_id, path.', $$
    plan_id: The plan.
    path: Where it is, or was.
    bytes: Its size.
    role: What it is to the table: orphan, data, deletes, manifest, manifest_list, statistics, index or transaction.
    state: planned, deleted, kept (in use again, or changed), missing (already gone) or failed.
    error: Why it could not be deleted.
$$);
