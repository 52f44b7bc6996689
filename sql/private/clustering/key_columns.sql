-- The columns of findings.clustering, as rows.
CREATE OR REPLACE FUNCTION key_columns(clustering jsonb) RETURNS TABLE (
    field_id integer, column_name text, path text[], column_type text, read_share double precision,
    read_share_after double precision, unknown_reason text, key_position bigint
) LANGUAGE sql IMMUTABLE PARALLEL SAFE BEGIN ATOMIC
    SELECT * FROM ROWS FROM (jsonb_to_recordset(clustering -> 'columns') AS (
        field_id integer, column_name text, path text[], column_type text, read_share double precision,
        read_share_after double precision, unknown_reason text)) WITH ORDINALITY;
END;
CALL grant_to('reader', 'EXECUTE ON FUNCTION key_columns');
