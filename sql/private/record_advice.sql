-- The life cycle of one table's recommendations: opens, refreshes, reopens and resolves them.
CREATE OR REPLACE PROCEDURE record_advice(of_table bigint, given advice[], muted jsonb) LANGUAGE plpgsql AS $$
DECLARE
    n advice;
    unresolved text[] := ARRAY(SELECT kind FROM recommendations WHERE table_id = of_table AND status <> 'resolved');
    new_severity text;
    new_gain double precision;
BEGIN
    FOREACH n IN ARRAY given LOOP
        IF muted ? n.kind OR NOT n.fires THEN
            IF n.kind = ANY (unresolved) THEN
                UPDATE recommendations SET status = 'resolved', resolved_at = now(),
                    resolution = CASE WHEN muted ? n.kind THEN 'muted' ELSE 'cleared' END
                WHERE table_id = of_table AND kind = n.kind AND status <> 'resolved';
            END IF;
            CONTINUE;
        END IF;
        CONTINUE WHEN n.fires IS NULL;

        new_severity := CASE WHEN n.critical THEN 'critical' ELSE 'warning' END;
        -- Iceberg's own planner prices opening a file at 4 MiB, which makes files and bytes comparable.
        new_gain := coalesce(n.reclaimable_bytes, 0) + 4194304::float8 * coalesce(n.files_saved, 0);
        IF n.kind = ANY (unresolved) THEN
            UPDATE recommendations SET severity = new_severity, confidence = n.confidence, amount = n.amount,
                files_saved = n.files_saved, reclaimable_bytes = n.reclaimable_bytes, gain = new_gain,
                rationale = n.rationale, estimated_impact = n.estimated_impact, spark_command = n.spark_command,
                trino_command = n.trino_command, python_command = n.python_command,
                icepatrol_command = n.icepatrol_command,
                status = CASE
                    WHEN status = 'open' OR dismissed_until <= now() THEN 'open'
                    WHEN dismissed_until IS NOT NULL THEN status
                    WHEN n.critical AND dismissed_severity = 'warning' OR n.amount >= 1.25 * dismissed_amount THEN 'open'
                    ELSE status END
            WHERE table_id = of_table AND kind = n.kind AND status <> 'resolved';
        ELSE
            INSERT INTO recommendations (table_id, kind, severity, confidence, amount, files_saved, reclaimable_bytes,
                gain, rationale, estimated_impact, spark_command, trino_command, python_command, icepatrol_command)
            VALUES (of_table, n.kind, new_severity, n.confidence, n.amount, n.files_saved, n.reclaimable_bytes,
                new_gain, n.rationale, n.estimated_impact, n.spark_command, n.trino_command, n.python_command,
                n.icepatrol_command);
        END IF;
    END LOOP;
END $$;
