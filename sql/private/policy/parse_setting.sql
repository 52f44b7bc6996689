-- Parses and validates a setting's value as a user typed it, and returns the form that is stored.
CREATE OR REPLACE FUNCTION parse_setting(name text, typed text) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    def setting_definitions := (SELECT d FROM setting_definitions d WHERE setting = name);
    word text := lower(btrim(regexp_replace(left(typed, 500), '[\s\u00a0]+', ' ', 'g')));
    n numeric;
    known text[];
    chosen text[];
    expected text;
BEGIN
    IF length(typed) > 500 THEN
        expected := 'at most 500 characters';
    ELSIF def.unit = 'profile' THEN
        IF word IN ('conservative', 'balanced', 'aggressive', 'streaming') THEN RETURN to_jsonb(word); END IF;
        expected := 'conservative, balanced, aggressive or streaming';
    ELSIF def.unit = 'boolean' THEN
        IF word IN ('true', 'on', 'yes', 't', 'y', '1', 'false', 'off', 'no', 'f', 'n', '0') THEN
            RETURN to_jsonb(word::boolean);
        END IF;
        expected := 'true or false';
    ELSIF def.unit IN ('schedule', 'cron') THEN
        IF def.unit = 'schedule' AND word ~ '^(off|@?hourly|@?daily)$' THEN RETURN to_jsonb(ltrim(word, '@')); END IF;
        IF nearest_tick(word, now(), 1) IS NOT NULL AND word !~ '^(hourly|daily)$' THEN RETURN to_jsonb(word); END IF;
        expected := CASE def.unit WHEN 'schedule' THEN 'off, hourly, daily or ' ELSE '' END
            || 'a cron expression of five fields that names a real time, such as "0 3 * * sun"';
    ELSIF def.unit IN ('kinds', 'operations') THEN
        known := ARRAY(SELECT kind FROM recommendation_kinds WHERE def.unit = 'kinds' OR step IS NOT NULL ORDER BY 1);
        chosen := ARRAY(SELECT DISTINCT replace(k, '-', '_') FROM regexp_split_to_table(word, '[][{}"'',; ]+') k
            WHERE k NOT IN ('', 'none') ORDER BY 1);
        -- `all` is stored as a list, so that a kind from a later release never runs unasked.
        IF word IS NOT NULL AND array_remove(chosen, 'all') <@ known THEN
            RETURN to_jsonb(CASE WHEN 'all' = ANY (chosen) THEN known ELSE chosen END);
        END IF;
        expected := 'all, none, or any of ' || array_to_string(known, ', ');
    ELSIF def.unit = 'price' THEN
        IF word IN ('none', 'off', 'unset') THEN RETURN '"none"'; END IF;
        n := parse_quantity('price', regexp_replace(word, '^([$€£¥]|usd|eur|gbp) ?| ?([$€£¥]|usd|eur|gbp)?( ?(/|per) ?ti?b)?( ?(/|per|a) ?mo(nth)?)?$', '', 'g'));
        IF n BETWEEN def.minimum AND def.maximum THEN RETURN to_jsonb(trim_scale(round(n, 9))); END IF;
        expected := 'none, or the price of a TiB for a month, such as 23.55';
    ELSIF def.unit = 'columns' THEN
        IF spell_cluster_by(typed) IS NOT NULL THEN RETURN to_jsonb(spell_cluster_by(typed)); END IF;
        expected := 'none, or up to eight different columns with no direction, such as customer_id, day or zorder(x, y)';
    ELSIF def.unit = 'folders' THEN
        chosen := ARRAY(SELECT DISTINCT folder_key(f) FROM regexp_split_to_table(btrim(typed, E'[] \t\r\n'), '[,\r\n]') part,
            btrim(part, E'"'' \t') f WHERE lower(f) NOT IN ('', 'none') ORDER BY 1);
        IF word IS NOT NULL AND array_position(chosen, NULL) IS NULL THEN RETURN to_jsonb(chosen); END IF;
        expected := 'none, or folders such as s3://bucket/data/orders or /data/orders, separated by commas';
    ELSIF def.unit IN ('days', 'duration', 'duration_or_off') AND word ~ '^[^m]*[0-9.] ?m$' AND strpos(typed, 'M') > 0 THEN
        expected := format('%1$s months or %1$s minutes, since M is ambiguous', rtrim(word, ' m'));
    ELSIF def.unit IN ('duration', 'duration_or_off') THEN
        n := trim_scale(round(parse_quantity('days', word) * 86400, 3));
        IF def.unit = 'duration_or_off' AND (word IN ('off', 'none', 'never') OR n = 0) THEN RETURN '"off"'; END IF;
        -- A bare number could mean seconds or, as in other settings, days.
        IF n BETWEEN def.minimum AND def.maximum AND (n = 0 OR word ~ '[a-z]$') THEN RETURN to_jsonb(n); END IF;
        expected := format('%sa time with its unit, such as 30s, 5m or 1h, from %s to %s',
            CASE def.unit WHEN 'duration_or_off' THEN 'off, or ' END,
            setting_text(def.unit, to_jsonb(def.minimum), true), setting_text(def.unit, to_jsonb(def.maximum), true));
    ELSE
        n := parse_quantity(def.unit, word);
        -- A number that is too close to zero does not fit a double.
        IF n BETWEEN def.minimum AND def.maximum AND (n = 0 OR n > 1e-120) AND (def.unit NOT IN ('count', 'bytes') OR n = round(n)) THEN
            RETURN to_jsonb(n);
        END IF;
        expected := format('%s from %s to %s', CASE def.unit
                WHEN 'bytes' THEN 'a size such as 512MB,'
                WHEN 'days' THEN 'a time such as 7 (days), 36h or 3 months,'
                WHEN 'ratio' THEN 'a ratio such as 0.3 or 30%,'
                WHEN 'count' THEN 'a whole number'
                ELSE 'a factor' END,
            setting_text(def.unit, to_jsonb(def.minimum), true), setting_text(def.unit, to_jsonb(def.maximum), true));
    END IF;
    RAISE invalid_parameter_value USING MESSAGE = format('%s cannot be %L: it takes %s', name, left(typed, 100), expected);
END $$;
