-- Queues plans for a target, and returns each with its request. It serves plan_maintenance and the command line.
-- `typed_flags` are Lance settings for these plans alone; the kinds that they affect are planned even without advice.
-- `typed_options` are those of a rewrite. With them, no other kind is planned, and nothing for a Lance dataset.
-- With `reuses_unconfirmed`, a plan that is being made, or was just made from the same facts and settings, stands for a new one.
CREATE OR REPLACE FUNCTION request_plans(
    target text, typed_kind text, only_advised boolean, excluded_tables bigint[], typed_flags jsonb DEFAULT '{}',
    reuses_unconfirmed boolean DEFAULT false, typed_options jsonb DEFAULT '{}'
) RETURNS TABLE (plan_id bigint, request_id bigint) LANGUAGE plpgsql SECURITY DEFINER SET search_path = icepatrol_private, pg_temp SET jit = off AS $$
DECLARE
    s scope := resolve_target(target);
    of_kind text := CASE WHEN typed_kind IS NOT NULL THEN parse_plan_kind(typed_kind) END;
    parsed_flags jsonb := (SELECT coalesce(jsonb_object_agg(key, parse_setting(key, value)), '{}') FROM jsonb_each_text(typed_flags));
    flagged_kinds text[] := ARRAY(
        SELECT CASE WHEN key LIKE 'compaction%' THEN 'compact_small_files' WHEN key LIKE 'cleanup%' THEN 'expire_snapshots'
            ELSE 'fold_indexes' END FROM jsonb_object_keys(parsed_flags) key);
    options jsonb := parse_rewrite_options(typed_options, CASE WHEN NOT only_advised THEN of_kind END);
    present text[] := ARRAY(SELECT DISTINCT format FROM tables WHERE table_id IN (SELECT tables_in_scope(s)));
    wanted record;
    this_basis text;
BEGIN
    IF present = '{iceberg}' AND parsed_flags <> '{}' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('--%s is for Lance datasets, and %s has none',
            replace((SELECT min(key) FROM jsonb_object_keys(parsed_flags) key), '_', '-'), s.label);
    ELSIF options <> '{}' AND (present = '{lance}' OR parsed_flags <> '{}') THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a filter, splitting and moving are for Iceberg tables, and not for Lance datasets';
    ELSIF NOT only_advised AND present <> '{}' AND NOT present && (SELECT formats FROM requestable_kinds WHERE kind = of_kind) THEN
        RAISE invalid_parameter_value USING MESSAGE = format('icepatrol cannot apply %L to %s tables: the kinds that it applies are %s',
            of_kind, initcap(present[1]), (SELECT string_agg(kind, ', ' ORDER BY step) FROM requestable_kinds WHERE formats && present));
    END IF;
    -- Two presses of one button would otherwise each miss the other's plan.
    IF reuses_unconfirmed THEN PERFORM pg_advisory_xact_lock(hashtext('icepatrol plan'), 0); END IF;
    FOR wanted IN
        SELECT t.id, k.kind, u.unfinished, own.flags
        FROM (
            SELECT tables_in_scope(s)
            UNION ALL
            SELECT table_id FROM visible_plan_subjects WHERE of_kind = 'purge_trash' AND is_abandoned AND starts_with(full_name, s.prefix)
        ) t(id)
        JOIN tables o ON o.table_id = t.id
        JOIN requestable_kinds k ON o.format = ANY (k.formats) AND coalesce(k.kind = of_kind, k.is_advice)
        LEFT JOIN table_scores sc ON sc.table_id = t.id
        CROSS JOIN LATERAL (
            SELECT CASE o.format WHEN 'lance' THEN parsed_flags ELSE rewrite_options_for(k.kind, options, only_advised) END AS flags) own
        CROSS JOIN LATERAL (
            SELECT min(p.plan_id) AS unfinished FROM unfinished_plans p
            WHERE p.table_id = t.id AND p.kind = k.kind AND (options = '{}' OR p.flags = own.flags)) u
        WHERE t.id <> ALL (excluded_tables) AND (s.table_id IS NOT NULL OR sc.enabled IS NOT FALSE)
            AND (k.kind <> 'purge_trash' OR s.table_id IS NOT NULL OR EXISTS (SELECT FROM trash_entries e WHERE e.table_id = t.id))
            AND (options = '{}' OR o.format = 'iceberg' AND own.flags <> '{}')
            -- Among many tables, those with no key are passed over.
            AND (k.kind <> 'cluster_data' OR s.table_id IS NOT NULL
                OR (SELECT clustering IS NULL AND column_types IS NOT NULL FROM findings WHERE table_id = t.id) IS NOT TRUE)
            AND (NOT only_advised OR own.flags ?| '{split_large_files,move_old_specs}' OR u.unfinished IS NOT NULL OR o.format = 'lance' AND k.kind = ANY (flagged_kinds)
                OR EXISTS (SELECT FROM applicable_advice a WHERE a.table_id = t.id AND a.kind = k.kind))
        ORDER BY t.id, k.step
    LOOP
        IF request_id IS NULL THEN
            INSERT INTO requests AS r (subject, requested_by) VALUES ('plan', acting_user()) RETURNING r.request_id INTO request_id;
        END IF;
        this_basis := plan_basis(wanted.id, wanted.kind = 'rewrite_deletes' AND only_advised, wanted.flags);
        plan_id := coalesce(wanted.unfinished, (
            SELECT max(p.plan_id) FROM plans p
            WHERE reuses_unconfirmed AND p.table_id = wanted.id AND p.kind = wanted.kind AND p.basis = this_basis
                AND (p.state = 'planning' OR p.state = 'planned' AND p.planned_at > now() - interval '15 minutes' AND p.expires_at > now())));
        IF plan_id IS NULL THEN
            plan_id := queue_plan(wanted.id, wanted.kind, request_id, only_advised);
            UPDATE plans p SET basis = this_basis, flags = wanted.flags WHERE p.plan_id = request_plans.plan_id;
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;
CALL grant_to('admin', 'EXECUTE ON FUNCTION request_plans');
