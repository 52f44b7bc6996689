-- Validates what is asked of one rewrite, and returns it without the defaults: `RewriteOptions` in src/record/plan.rs. The
-- filter itself is checked against the table when the plan is made.
CREATE OR REPLACE FUNCTION parse_rewrite_options(typed jsonb, of_kind text) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    filter text := btrim(typed ->> 'partition_filter', E' \t\r\n');
    options jsonb := jsonb_strip_nulls(jsonb_build_object('partition_filter', filter,
        'split_large_files', nullif(typed -> 'split_large_files', 'false'), 'move_old_specs', nullif(typed -> 'move_old_specs', 'false')));
BEGIN
    -- An empty filter is more likely a script's unset variable than a wish to rewrite everything.
    IF length(filter) NOT BETWEEN 1 AND 10000 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a filter has 1 to 10,000 characters, such as day >= ''2024-01-31''';
    ELSIF of_kind IS NOT NULL AND rewrite_options_for(of_kind, options, false) <> options THEN
        RAISE invalid_parameter_value USING MESSAGE = format('%s takes no %s: that is for cluster_data, compact_small_files and rewrite_deletes',
            of_kind, CASE WHEN options - 'partition_filter' = '{}' THEN 'filter' ELSE 'request to split or move files' END);
    END IF;
    RETURN options;
END $$;
