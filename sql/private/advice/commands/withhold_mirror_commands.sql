-- Removes the Spark and Trino commands from a table's advice if its Iceberg metadata only mirrors another format.
CREATE OR REPLACE FUNCTION withhold_mirror_commands(source_format text, results advice[]) RETURNS advice[] LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    r advice;
    edited advice[] := '{}';
BEGIN
    IF source_format IS NULL THEN RETURN results; END IF;
    FOREACH r IN ARRAY results LOOP
        IF num_nonnulls(r.spark_command, r.trino_command) > 0 THEN
            r.rationale := format('%s No command is given: the table is a mirror, so maintain it with %s.', r.rationale, source_format);
            r.spark_command := NULL;
            r.trino_command := NULL;
        END IF;
        edited := edited || r;
    END LOOP;
    RETURN edited;
END $$;
