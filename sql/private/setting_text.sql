-- A stored value as plain text, or with `human` as people write it.
CREATE OR REPLACE FUNCTION setting_text(unit text, value jsonb, human boolean) RETURNS text LANGUAGE sql STABLE RETURN CASE
    WHEN value = '[]' THEN 'none'
    WHEN jsonb_typeof(value) = 'array' THEN translate(value::text, '[]" ', '')
    WHEN human AND unit = 'bytes' THEN human_bytes(value::numeric)
    WHEN human AND unit = 'days' THEN human_days(value::float8)
    WHEN human AND unit = 'ratio' THEN trim_scale(value::numeric * 100)::text || '%'
    WHEN human AND unit = 'factor' THEN value::text || 'x'
    ELSE value #>> '{}' END;
CALL grant_to('reader', 'EXECUTE ON FUNCTION setting_text');
