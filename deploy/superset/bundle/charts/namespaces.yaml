slice_name: Namespaces
viz_type: table
params:
  viz_type: table
  query_mode: raw
  all_columns: [catalog, namespace, score, table_count, attention_count, data_bytes]
  order_by_cols: ['["score", true]']
  row_limit: 1000
  include_search: true
  page_length: 10
  show_cell_bars: false
  allow_render_html: false
  column_config:
    data_bytes: {d3NumberFormat: MEMORY_BINARY}
uuid: 4e77a338-0f12-5423-8960-d484fc500f64
dataset_uuid: f57fd767-e943-5c2c-b795-a2e03c8391ca
version: 1.0.0
