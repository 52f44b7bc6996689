-- `step` is the safe order in which icepatrol applies them; NULL for those that it does not apply.
CREATE OR REPLACE VIEW recommendation_kinds AS
SELECT kind, step::integer FROM (VALUES
    ('rewrite_deletes', NULL),
    ('compact_small_files', NULL),
    ('rewrite_manifests', NULL),
    ('expire_snapshots', 40),
    ('cleanup_orphans', 50),
    ('investigate_growth', NULL)
) AS v(kind, step);
