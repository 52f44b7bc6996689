-- plan_maintenance for the command line, which also needs the request, and which follows advice one kind at a time.
CREATE OR REPLACE FUNCTION request_plans(target text, typed_kind text, only_advised boolean, passed_over bigint[])
RETURNS TABLE (plan_id bigint, request_id bigint) LANGUAGE plpgsql SECURITY DEFINER SET search_path = icepatrol_private, pg_temp SET jit = off AS $$
DECLARE
    s scope := resolve_target(target);
    of_kind text := CASE WHEN typed_kind IS NOT NULL THEN find_operation(typed_kind) END;
    wanted record;
BEGIN
    FOR wanted IN
        SELECT t.id, k.kind, u.unfinished
        FROM tables_in(s) t(id)
        JOIN recommendation_kinds k ON k.step IS NOT NULL AND k.kind = coalesce(of_kind, k.kind)
        LEFT JOIN verdicts v ON v.table_id = t.id
        CROSS JOIN LATERAL (
            SELECT min(p.plan_id) AS unfinished FROM unfinished_plans p WHERE p.table_id = t.id AND p.kind = k.kind) u
        WHERE t.id <> ALL (passed_over) AND (s.table_id IS NOT NULL OR v.enabled IS NOT FALSE)
            AND (NOT only_advised OR u.unfinished IS NOT NULL
                OR EXISTS (SELECT FROM applicable_advice a WHERE a.table_id = t.id AND a.kind = k.kind))
        ORDER BY t.id, k.step
    LOOP
        IF request_id IS NULL THEN
            INSERT INTO requests AS r (subject, requested_by) VALUES ('plan', acting_user()) RETURNING r.request_id INTO request_id;
        END IF;
        plan_id := coalesce(wanted.unfinished, queue_plan(wanted.id, wanted.kind, request_id));
        RETURN NEXT;
    END LOOP;
END $$;
CALL grant_to('admin', 'EXECUTE ON FUNCTION request_plans');
