-- Validates one value of a configuration, and spells it and its keys as an export would. `stored` has each row of
-- stored_config under its path.
CREATE OR REPLACE FUNCTION parse_config_entry(typed_path text[], typed jsonb, stored jsonb) RETURNS config_entry
LANGUAGE plpgsql AS $$
DECLARE
    path text[] := typed_path;
    last integer := cardinality(path);
    items text[] := ARRAY(SELECT btrim(jsonb_array_elements_text(CASE jsonb_typeof(typed) WHEN 'array' THEN typed END)));
    word text := CASE jsonb_typeof(typed) WHEN 'array' THEN array_to_string(items, ',') ELSE btrim(typed #>> '{}', E' \t\r\n') END;
    parsed jsonb;
BEGIN
    -- What an export printed is no change, even if a later release would refuse it.
    IF stored -> path::text -> 'value' = typed THEN
        RETURN (path, typed_path, typed, nullif(stored -> path::text -> 'parsed', 'null'))::config_entry;
    END IF;

    IF path[1] = 'logins' THEN
        path[2] := (find_role(path[2])).rolname;
        IF jsonb_typeof(typed) <> 'array' AND lower(word) <> 'all' OR '' = ANY (items) THEN
            RAISE invalid_parameter_value USING MESSAGE = 'workspaces takes a list of names, such as ["sales"], or "all"';
        END IF;
        RETURN (path, typed_path, CASE jsonb_typeof(typed) WHEN 'array' THEN to_jsonb(ARRAY(SELECT DISTINCT unnest(items) ORDER BY 1))
            ELSE '"all"' END, NULL)::config_entry;
    END IF;
    IF path[1] IN ('catalogs', 'groups') THEN
        path := ARRAY(SELECT btrim(key) FROM unnest(path) key);
        IF path[1] = 'groups' THEN
            word := regexp_replace(lower(word), '^icepatrol_', '');
        ELSIF path[3] = 'workspace' THEN
            word := coalesce(nullif(word, ''), 'default');
        ELSIF path[3] = 'source' THEN
            PERFORM check_source(word, '{}');
        ELSIF path[3] = 'options' THEN
            PERFORM check_source('/', jsonb_build_object(path[4], word));
        END IF;
        IF path[3] <> 'policy' THEN RETURN (path, typed_path, to_jsonb(word), NULL)::config_entry; END IF;
    ELSIF path[1] <> 'policy' THEN
        path[2] := (config_scope(path)).label;
    END IF;
    path[last] := find_setting(path[last]);
    IF (SELECT unit FROM setting_definitions WHERE setting = path[last]) = 'bytes' AND word ~ '^[1-9][0-9]{0,4}$' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('%1$s needs its unit: write "%2$sMB", or "%2$sB" for bytes', path[last], word);
    END IF;
    parsed := parse_setting(path[last], word);
    -- A file whose "all" was applied before there was a kind cluster_data must not turn that on.
    IF path[last] = 'auto_apply' AND lower(word) = 'all' AND stored -> path::text -> 'parsed' = parsed - 'cluster_data' THEN
        parsed := parsed - 'cluster_data';
    END IF;
    RETURN (path, typed_path, export_setting(path[last], parsed), parsed)::config_entry;
END $$;
