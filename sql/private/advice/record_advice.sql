-- Opens, updates, reopens and resolves recommendations from the results of the advice rules. The arrays run in parallel,
-- and a resolution is NULL where the advice still holds.
CREATE OR REPLACE PROCEDURE record_advice(table_ids bigint[], results advice[], resolutions text[]) LANGUAGE plpgsql AS $$
BEGIN
    MERGE INTO recommendations r
    USING (
        SELECT n.*, table_ids[ordinality] AS table_id, resolutions[ordinality] AS resolution,
            CASE WHEN critical THEN 'critical' ELSE 'warning' END AS severity,
            -- Iceberg's own planner prices opening a file at 4 MiB, which makes files and bytes comparable.
            coalesce(reclaimable_bytes, 0) + 4194304::float8 * coalesce(files_saved, 0) AS gain
        FROM unnest(results) WITH ORDINALITY n OFFSET 0
    ) n ON r.table_id = n.table_id AND r.kind = n.kind AND r.status <> 'resolved'
    WHEN MATCHED AND n.resolution IS NOT NULL THEN
        UPDATE SET status = 'resolved', resolved_at = now(), resolution = n.resolution
    WHEN MATCHED AND (r.severity, r.confidence, r.amount, r.gain, r.rationale, r.estimated_impact, r.spark_command,
            r.trino_command, r.python_command, r.icepatrol_command)
        IS DISTINCT FROM (n.severity, n.confidence, n.amount, n.gain, n.rationale, n.estimated_impact, n.spark_command,
            n.trino_command, n.python_command, n.icepatrol_command) THEN
        UPDATE SET severity = n.severity, confidence = n.confidence, amount = n.amount, files_saved = n.files_saved,
            reclaimable_bytes = n.reclaimable_bytes, gain = n.gain, rationale = n.rationale,
            estimated_impact = n.estimated_impact, spark_command = n.spark_command, trino_command = n.trino_command,
            python_command = n.python_command, icepatrol_command = n.icepatrol_command,
            status = CASE
                WHEN r.status = 'open' OR r.dismissed_until <= now() THEN 'open'
                WHEN r.dismissed_until IS NOT NULL THEN r.status
                WHEN n.critical AND r.dismissed_severity = 'warning' OR n.amount >= 1.25 * r.dismissed_amount THEN 'open'
                ELSE r.status END
    WHEN NOT MATCHED AND n.resolution IS NULL THEN
        INSERT (table_id, catalog_id, kind, severity, confidence, amount, files_saved, reclaimable_bytes, gain, rationale,
            estimated_impact, spark_command, trino_command, python_command, icepatrol_command)
        VALUES (n.table_id, (SELECT catalog_id FROM tables WHERE table_id = n.table_id), n.kind, n.severity, n.confidence,
            n.amount, n.files_saved, n.reclaimable_bytes, n.gain, n.rationale, n.estimated_impact, n.spark_command,
            n.trino_command, n.python_command, n.icepatrol_command);
END $$;
