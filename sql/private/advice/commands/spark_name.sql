-- Quotes each part of a name for Spark, and joins them by dots. A procedure that parses a name replaces ${...} in it, so a
-- variable that is not set splits the two.
CREATE OR REPLACE FUNCTION spark_name(parts text[]) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    name text := '';
    part text;
BEGIN
    FOREACH part IN ARRAY parts LOOP
        name := name || '.`' || replace(part, '`', '``') || '`';
    END LOOP;
    RETURN regexp_replace(substr(name, 2), '\$(?=\{\S+?\})', '$' || '${icepatrol.unset}', 'g');
END $$;
