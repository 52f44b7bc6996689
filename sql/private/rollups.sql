-- Every level on every day. Today's rows are live. A catalog with no tables still has its row today.
CREATE OR REPLACE VIEW rollups AS
SELECT *, band_of(score) AS band FROM (
    SELECT day, live,
        CASE grouping(workspace, catalog, namespace)
            WHEN 0 THEN 'namespace' WHEN 1 THEN 'catalog' WHEN 3 THEN 'workspace' ELSE 'deployment' END AS level,
        workspace, catalog, namespace,
        mean_of(sum((score).weighted), sum((score).weight), sum((score).total), sum((score).scored)) AS score,
        mean_of(sum((fragmentation).weighted), sum((fragmentation).weight), sum((fragmentation).total),
            sum((fragmentation).scored)) AS fragmentation_score,
        mean_of(sum((snapshots).weighted), sum((snapshots).weight), sum((snapshots).total), sum((snapshots).scored))
            AS snapshots_score,
        mean_of(sum((metadata).weighted), sum((metadata).weight), sum((metadata).total), sum((metadata).scored))
            AS metadata_score,
        mean_of(sum((storage).weighted), sum((storage).weight), sum((storage).total), sum((storage).scored))
            AS storage_score,
        coalesce(sum(table_count), 0)::bigint AS table_count,
        coalesce(sum(attention_count), 0)::bigint AS attention_count,
        coalesce(sum(unknown_count), 0)::bigint AS unknown_count,
        coalesce(sum(stale_count), 0)::bigint AS stale_count,
        coalesce(sum(error_count), 0)::bigint AS error_count,
        CASE WHEN count(data_bytes) > 0 THEN least(sum(data_bytes), 9e18)::bigint END AS data_bytes,
        CASE WHEN count(reclaimable_bytes) > 0 THEN least(sum(reclaimable_bytes), 9e18)::bigint END AS reclaimable_bytes
    FROM (
        SELECT true AS live, date_trunc('day', now(), 'UTC') AS day, c.workspace, c.catalog, s.namespace, s.score,
            s.fragmentation, s.snapshots, s.metadata, s.storage, s.table_count, s.attention_count, s.unknown_count,
            s.stale_count, s.error_count, s.data_bytes, s.reclaimable_bytes
        FROM (SELECT) deployment LEFT JOIN visible_catalogs c ON true LEFT JOIN namespace_sums s USING (catalog_id)
        UNION ALL
        SELECT false, s.day, c.workspace, c.catalog, s.namespace, s.score, s.fragmentation, s.snapshots, s.metadata,
            s.storage, s.table_count, s.attention_count, s.unknown_count, s.stale_count, s.error_count, s.data_bytes,
            s.reclaimable_bytes
        FROM daily_sums s JOIN visible_catalogs c USING (catalog_id)
        WHERE s.day < date_trunc('day', now(), 'UTC')
    ) sums
    GROUP BY live, day, ROLLUP (workspace, catalog, namespace)
) levels
WHERE CASE level WHEN 'namespace' THEN namespace WHEN 'catalog' THEN catalog WHEN 'workspace' THEN workspace ELSE '' END
    IS NOT NULL;
