table_name: table_health
schema: icepatrol
uuid: a4d2350c-5cb3-5523-8eab-476222758e90
database_uuid: aaeb0797-0830-5b5e-9998-d53850534623
version: 1.0.0
metrics:
- {metric_name: tables, verbose_name: Tables, expression: COUNT(*), d3format: ',d'}
columns:
- {column_name: full_name, verbose_name: Table, type: TEXT}
- {column_name: band, verbose_name: Band, type: TEXT}
- {column_name: score, verbose_name: Score, type: INTEGER}
- {column_name: fragmentation_score, verbose_name: Fragmentation, type: INTEGER}
- {column_name: snapshots_score, verbose_name: Snapshots, type: INTEGER}
- {column_name: metadata_score, verbose_name: Metadata, type: INTEGER}
- {column_name: storage_score, verbose_name: Storage, type: INTEGER}
- {column_name: data_bytes, verbose_name: Size, type: BIGINT}
- {column_name: reclaimable_bytes, verbose_name: Reclaimable, type: BIGINT}
- {column_name: owner, verbose_name: Owner, type: TEXT}
