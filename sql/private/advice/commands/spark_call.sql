-- A call of one of Iceberg's Spark procedures on the table. It has no closing semicolon, which `spark.sql` would refuse.
CREATE OR REPLACE FUNCTION spark_call(a assessments, procedure text, arguments text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN format('CALL `%s`.system.%s(table => %s%s)', replace(a.spark_catalog, '`', '``'), procedure,
        spark_string(spark_name(a.spark_catalog || a.namespace_parts || a.table_name)), ', ' || arguments);
END $$;
