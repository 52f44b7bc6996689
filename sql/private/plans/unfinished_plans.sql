-- The plans that must be resumed instead of made anew. After a commit, only its plan knows which files to delete.
CREATE OR REPLACE VIEW unfinished_plans AS
SELECT plan_id, table_id, kind, flags FROM plans
WHERE state IN ('queued', 'applying', 'partial')
    AND CASE state WHEN 'partial' THEN intent IS NOT NULL AND expires_at > now() ELSE intent IS NOT NULL OR expires_at > now() END;
