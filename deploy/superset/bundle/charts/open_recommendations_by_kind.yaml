slice_name: Open recommendations by kind
viz_type: echarts_timeseries_bar
params:
  viz_type: echarts_timeseries_bar
  x_axis: kind
  metrics: [recommendations]
  groupby: [severity]
  stack: Stack
  orientation: horizontal
  show_legend: true
  y_axis_format: ~g
  row_limit: 100
uuid: d56e52ff-7846-54d9-81bf-78d2beddc11e
dataset_uuid: c27447c9-15a7-5e59-b285-8b4c30f8326d
version: 1.0.0
