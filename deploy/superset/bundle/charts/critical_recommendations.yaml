slice_name: Critical recommendations
viz_type: big_number_total
params:
  viz_type: big_number_total
  metric: recommendations
  subtitle: open now
  y_axis_format: ',d'
  header_font_size: 0.4
  subtitle_font_size: 0.15
  adhoc_filters:
  - {expressionType: SIMPLE, clause: WHERE, subject: severity, operator: ==, comparator: critical}
uuid: cf6dffea-a645-5351-9b3a-f0eadfc8086f
dataset_uuid: c27447c9-15a7-5e59-b285-8b4c30f8326d
version: 1.0.0
