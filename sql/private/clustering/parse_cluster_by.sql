-- Splits a value of cluster_by into its columns. They are NULL if it is not a list of names, alone or in zorder() or sort().
CREATE OR REPLACE FUNCTION parse_cluster_by(typed text, OUT is_zorder boolean, OUT columns text[]) LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    part CONSTANT text := '(?:"(?:[^"]|"")+"|`(?:[^`]|``)+`|''[^'']+''|[^][\s\u00a0,.()"`'']+)';
    item CONSTANT text := format('[\s\u00a0]*(%1$s(?:\.%1$s)*)(?:\s+asc)?[\s\u00a0]*', part);
    call text[] := regexp_match(typed, '^\s*(?:(z[-_ ]?order|sort|order)(?:\s+by)?\s*)?[[(](.*)[])][\s;]*$', 'i');
    list text := coalesce(call[2], typed);
BEGIN
    is_zorder := coalesce(lower(call[1]) LIKE 'z%', false);
    IF list !~* format('^%1$s(?:,%1$s)*,?\s*$', item) THEN RETURN; END IF;
    columns := ARRAY(
        SELECT (
            SELECT string_agg(CASE WHEN p[1] ~ '^["`'']' THEN replace(substr(p[1], 2, length(p[1]) - 2), repeat(left(p[1], 1), 2), left(p[1], 1))
                ELSE p[1] END, '.' ORDER BY place)
            FROM regexp_matches(name[1], part, 'g') WITH ORDINALITY parts(p, place))
        FROM regexp_matches(list || ',', item || ',', 'gi') WITH ORDINALITY names(name, n) ORDER BY n);
END $$;
