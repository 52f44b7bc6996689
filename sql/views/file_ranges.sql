-- The ranges of some files in a key's columns, for charts.
CREATE OR REPLACE VIEW icepatrol.file_ranges WITH (security_barrier) AS
SELECT t.table_id, t.workspace, t.catalog, t.namespace, t.full_name, s.stage, s.ranges ->> 'partition' AS partition, r.key_position,
    f.clustering -> 'columns' -> (r.key_position - 1) ->> 'column_name' AS column_name, r.number::integer, r.lower_rank, r.upper_rank,
    r.bytes, r.is_rewritten
FROM visible_tables t JOIN findings f USING (table_id)
CROSS JOIN LATERAL (VALUES ('before', f.ranges_before, 'now'), ('now', f.clustering -> 'ranges', 'now'),
    ('predicted', f.clustering -> 'ranges', 'predicted')) s(stage, ranges, list)
CROSS JOIN ROWS FROM (jsonb_to_recordset(s.ranges -> s.list) AS (
    key_position integer, lower_rank double precision, upper_rank double precision, bytes bigint, is_rewritten boolean))
    WITH ORDINALITY r(key_position, lower_rank, upper_rank, bytes, is_rewritten, number)
WHERE f.clustering IS NOT NULL;
CALL publish_view('file_ranges', 'The ranges of up to 40 files of one partition, in up to three key columns of each table. Key: table_id, stage, number.', $$
    stage: now; predicted, if files are worth sorting; or before, for the last scan at which some were.
    partition: The partition that would gain most, or else the largest.
    key_position: The column's place in the key, from 1.
    column_name: The column's current name.
    number: The row's place in its stage: by column, and then by lower bound.
    lower_rank: The estimated share of the partition's rows that lie below the file's lower bound.
    upper_rank: The share that lie at or below its upper bound.
    bytes: The file's size.
    is_rewritten: cluster_data rewrites the file or, in a prediction, writes it.
$$);
