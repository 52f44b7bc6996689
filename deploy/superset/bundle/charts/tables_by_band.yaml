slice_name: Tables by band
viz_type: echarts_timeseries_bar
params:
  viz_type: echarts_timeseries_bar
  x_axis: band
  metrics: [tables]
  orientation: horizontal
  show_value: true
  show_legend: false
  y_axis_format: ~g
  row_limit: 10
uuid: df17de01-a0d7-5129-bf4f-964884f07f50
dataset_uuid: a4d2350c-5cb3-5523-8eab-476222758e90
version: 1.0.0
