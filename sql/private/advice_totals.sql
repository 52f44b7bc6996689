-- What a table's unresolved recommendations add up to. A dismissal hides advice; it does not make the table healthier.
CREATE OR REPLACE FUNCTION advice_totals(of_table bigint)
RETURNS TABLE (open_recommendations integer, worst_severity text, has_critical boolean, wake_at timestamptz)
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT (count(*) FILTER (WHERE status = 'open' OR dismissed_until <= now()))::integer,
        min(severity) FILTER (WHERE status = 'open' OR dismissed_until <= now()),
        coalesce(bool_or(severity = 'critical'), false),
        min(dismissed_until) FILTER (WHERE status = 'dismissed' AND dismissed_until > now())
    FROM recommendations WHERE table_id = of_table AND status <> 'resolved';
END;
