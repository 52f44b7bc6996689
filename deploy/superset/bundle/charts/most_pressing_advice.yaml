slice_name: Most pressing advice
viz_type: table
params:
  viz_type: table
  query_mode: raw
  all_columns: [rank, severity, kind, full_name, rationale, estimated_impact]
  order_by_cols: ['["rank", true]']
  row_limit: 100
  include_search: true
  page_length: 10
  show_cell_bars: false
  allow_render_html: false
uuid: e9e8ef99-cc50-5db5-978a-3340f21d2c3d
dataset_uuid: c27447c9-15a7-5e59-b285-8b4c30f8326d
version: 1.0.0
