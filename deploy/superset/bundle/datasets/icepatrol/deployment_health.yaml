table_name: deployment_health
schema: icepatrol
uuid: df015597-8ef6-53b4-8360-2258233b6a23
database_uuid: aaeb0797-0830-5b5e-9998-d53850534623
version: 1.0.0
metrics:
- {metric_name: health, verbose_name: Score, expression: MAX(score), d3format: ',d'}
- {metric_name: attention, verbose_name: Tables, expression: MAX(attention_count), d3format: ',d'}
- {metric_name: reclaimable, verbose_name: Reclaimable, expression: MAX(reclaimable_bytes), d3format: MEMORY_BINARY}
columns:
- {column_name: score, verbose_name: Score, type: INTEGER}
- {column_name: attention_count, verbose_name: Need attention, type: BIGINT}
- {column_name: reclaimable_bytes, verbose_name: Reclaimable, type: BIGINT}
