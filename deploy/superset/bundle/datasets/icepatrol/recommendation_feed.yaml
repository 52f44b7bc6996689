table_name: recommendation_feed
schema: icepatrol
uuid: c27447c9-15a7-5e59-b285-8b4c30f8326d
database_uuid: aaeb0797-0830-5b5e-9998-d53850534623
version: 1.0.0
metrics:
- {metric_name: recommendations, verbose_name: Recommendations, expression: COUNT(*), d3format: ',d'}
columns:
- {column_name: rank, verbose_name: Rank, type: BIGINT}
- {column_name: severity, verbose_name: Severity, type: TEXT}
- {column_name: kind, verbose_name: Kind, type: TEXT}
- {column_name: full_name, verbose_name: Table, type: TEXT}
- {column_name: rationale, verbose_name: Rationale, type: TEXT}
- {column_name: estimated_impact, verbose_name: Impact, type: TEXT}
