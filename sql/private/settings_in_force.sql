-- Resolves every setting for a table, or for a wider target when `of_table` is NULL. `properties` in the result has the
-- settings where a table property won.
CREATE OR REPLACE FUNCTION settings_in_force(of_prefixes text[], of_table bigint, table_properties jsonb)
RETURNS TABLE (settings jsonb, from_properties jsonb) LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT (profile_defaults() -> coalesce(explicit ->> 'profile', 'balanced')) || explicit || won, won
    FROM (
        SELECT explicit, CASE WHEN table_properties = '{}' THEN table_properties ELSE jsonb_strip_nulls(jsonb_build_object(
            'target_file_bytes', CASE WHEN NOT own_size AND size <= 1099511627776 THEN size END,
            -- Against an explicit setting, the one that keeps more wins.
            'snapshot_retention_days',
                CASE WHEN days > coalesce((explicit -> 'snapshot_retention_days')::numeric, -1)
                    THEN trim_scale(least(days, 36500)) END,
            'snapshot_min_keep',
                CASE WHEN keep > coalesce((explicit -> 'snapshot_min_keep')::numeric, -1) THEN least(keep, 1e9) END
        )) END AS won
        FROM (
            SELECT coalesce(jsonb_object_agg(setting, value ORDER BY length(prefix) NULLS LAST), '{}') AS explicit,
                coalesce(bool_or(prefix IS NULL AND setting = 'target_file_bytes'), false) AS own_size
            FROM overrides WHERE prefix = ANY (of_prefixes) OR table_id = of_table
        ) o, LATERAL (
            SELECT whole_property(table_properties ->> 'write.target-file-size-bytes') AS size,
                whole_property(table_properties ->> 'history.expire.max-snapshot-age-ms') / 86400000 AS days,
                whole_property(table_properties ->> 'history.expire.min-snapshots-to-keep') AS keep
        ) p
        OFFSET 0
    ) resolved
    OFFSET 0;
END;
CALL grant_to('reader', 'EXECUTE ON FUNCTION settings_in_force');
