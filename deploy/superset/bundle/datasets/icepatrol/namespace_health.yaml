table_name: namespace_health
schema: icepatrol
uuid: f57fd767-e943-5c2c-b795-a2e03c8391ca
database_uuid: aaeb0797-0830-5b5e-9998-d53850534623
version: 1.0.0
metrics: []
columns:
- {column_name: catalog, verbose_name: Catalog, type: TEXT}
- {column_name: namespace, verbose_name: Namespace, type: TEXT}
- {column_name: score, verbose_name: Score, type: INTEGER}
- {column_name: table_count, verbose_name: Tables, type: BIGINT}
- {column_name: attention_count, verbose_name: Need attention, type: BIGINT}
- {column_name: data_bytes, verbose_name: Size, type: BIGINT}
