slice_name: Score by workspace
viz_type: echarts_timeseries_line
params:
  viz_type: echarts_timeseries_line
  x_axis: day
  metrics: [health]
  groupby: [workspace]
  adhoc_filters:
  - {expressionType: SIMPLE, clause: WHERE, subject: level, operator: ==, comparator: workspace}
  markerEnabled: true
  markerSize: 4
  truncateYAxis: true
  y_axis_bounds: [0, 100]
  show_legend: true
  rich_tooltip: true
  row_limit: 10000
uuid: c00d7f9b-1724-5f6c-b230-6ee24045866f
dataset_uuid: a6c7ddf6-fffa-5b9a-a45b-d539499fb628
version: 1.0.0
