-- Sets an override or, when `new_value` is NULL, removes it. The caller then checks the thresholds' order and rescores.
CREATE OR REPLACE PROCEDURE store_override(s scope, name text, new_value jsonb) LANGUAGE plpgsql AS $$
DECLARE
    narrowest text := (SELECT level FROM setting_definitions WHERE setting = name);
    old_schedule text;
BEGIN
    IF s.prefix = '' THEN
        CALL require_all_workspaces('change a setting for the whole deployment');
    ELSIF narrowest = 'deployment' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('%s is for the whole deployment: set it with no target', name);
    ELSIF narrowest = 'catalog' AND s.label <> (SELECT quote_part(c.name) FROM catalogs c WHERE catalog_id = s.catalog_id) THEN
        RAISE invalid_parameter_value USING MESSAGE = format('%s is set on a catalog or the whole deployment, not on %s', name, s.label);
    END IF;
    IF name = 'owned_locations' THEN CALL check_owned_locations(s, new_value); END IF;
    IF name = 'cluster_by' THEN CALL check_cluster_by(s, new_value #>> '{}'); END IF;

    CALL lock_policy(to_edit => true);
    old_schedule := deployment_setting('schedule');
    IF new_value IS NULL THEN
        DELETE FROM overrides WHERE setting = name AND (prefix = s.prefix OR table_id = s.table_id);
    ELSE
        UPDATE overrides SET value = new_value, set_by = acting_user(), set_at = now()
        WHERE setting = name AND (prefix = s.prefix OR table_id = s.table_id);
        INSERT INTO overrides (catalog_id, table_id, prefix, setting, value, set_by)
        SELECT s.catalog_id, s.table_id, s.prefix, name, new_value, acting_user() WHERE NOT FOUND;
    END IF;
    IF name = 'cluster_by' THEN
        -- A name that is set again means the column that has it now, and no longer one that was renamed.
        UPDATE findings SET clustering = NULL
        WHERE table_id = s.table_id AND clustering -> 'setting' = new_value AND lower(clustering ->> 'key') <> lower(new_value #>> '{}');
    END IF;
    IF deployment_setting('schedule') <> old_schedule THEN
        UPDATE deployment SET ticked_at = now(); -- A new schedule starts with no missed ticks.
    END IF;
END $$;
