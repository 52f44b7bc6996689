-- A string literal for Spark, which reads backslashes in strings, and replaces ${...}.
CREATE OR REPLACE FUNCTION spark_string(content text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN '''' || replace(replace(replace(content, '\', '\\'), '''', '\'''), '${', '$\{') || '''';
