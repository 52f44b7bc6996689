CREATE OR REPLACE FUNCTION icepatrol.resume(target text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = icepatrol_private, pg_temp AS $$
DECLARE
    s scope := resolve_target(target);
    wider text;
BEGIN
    IF target IS NULL THEN CALL require_whole_deployment('resume everything'); END IF;
    SELECT prefix INTO wider FROM pauses
    WHERE starts_with(coalesce(s.prefix, s.label), prefix) AND prefix IS DISTINCT FROM s.prefix ORDER BY length(prefix) LIMIT 1;
    IF FOUND THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('%s is held by the pause on %s: resume that instead',
            s.label, CASE wider WHEN '' THEN 'everything' ELSE left(wider, -1) END);
    END IF;
    DELETE FROM pauses WHERE starts_with(prefix, s.prefix) OR table_id IN (SELECT tables_in(s));
    NOTIFY icepatrol_wake;
END $$;

CALL publish_function('resume', 'admin', 'Lifts every pause on a target (NULL: everything) and on what lies under it.');
