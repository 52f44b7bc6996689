CREATE OR REPLACE PROCEDURE recount_advice(of_table bigint) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE verdicts SET (open_recommendations, worst_severity, has_critical, wake_at) = (SELECT * FROM advice_totals(of_table))
    WHERE table_id = of_table;
END $$;
