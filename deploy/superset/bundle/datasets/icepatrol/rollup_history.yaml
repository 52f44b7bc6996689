table_name: rollup_history
schema: icepatrol
uuid: a6c7ddf6-fffa-5b9a-a45b-d539499fb628
database_uuid: aaeb0797-0830-5b5e-9998-d53850534623
version: 1.0.0
main_dttm_col: day
metrics:
- {metric_name: health, verbose_name: Score, expression: MAX(score), d3format: ',d'}
columns:
- {column_name: day, verbose_name: Day, type: TIMESTAMP WITH TIME ZONE, is_dttm: true}
- {column_name: level, verbose_name: Level, type: TEXT}
- {column_name: workspace, verbose_name: Workspace, type: TEXT}
- {column_name: score, verbose_name: Score, type: INTEGER}
