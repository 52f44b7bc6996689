-- What a lookup reads in each key column of each table with a sort order or a cluster_by.
CREATE OR REPLACE VIEW icepatrol.clustering_health WITH (security_barrier) AS
SELECT t.table_id, t.workspace, t.catalog, t.namespace, t.full_name, f.clustering ->> 'key' AS cluster_key,
    CASE f.clustering ->> 'setting' WHEN 'none' THEN 'sort_order' ELSE 'cluster_by' END AS key_source,
    (f.clustering -> 'is_zorder')::boolean AS is_zorder, c.key_position::integer, c.column_name, c.field_id, c.read_share,
    c.read_share_after, c.unknown_reason, (f.clustering ->> 'rewrite_files')::bigint AS rewrite_files,
    (f.clustering ->> 'rewrite_bytes')::bigint AS rewrite_bytes
FROM visible_tables t JOIN findings f USING (table_id) CROSS JOIN key_columns(f.clustering) c
WHERE f.clustering IS NOT NULL;
CALL publish_view('clustering_health', 'What a lookup reads, for each key column of each table with a sort order or a cluster_by. Key: table_id, key_position.', $$
    cluster_key: The whole key, with its columns' current names.
    key_source: cluster_by or sort_order.
    is_zorder: The key is a z-order.
    key_position: The column's place in the key, from 1.
    column_name: The column's current name.
    field_id: Its field id, by which a rename is followed; NULL if the table has no such column.
    read_share: The share of its partition's bytes that a lookup of one value reads, from 0 to 1; NULL if unknown.
    read_share_after: The same once cluster_data has rewritten rewrite_bytes; NULL if unknown.
    unknown_reason: Why a share is NULL, such as missing or truncated bounds.
    rewrite_files: The table's data files that are worth sorting; NULL if unknown.
    rewrite_bytes: Bytes in those files.
$$);
