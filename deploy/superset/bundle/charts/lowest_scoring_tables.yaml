slice_name: Lowest-scoring tables
viz_type: table
params:
  viz_type: table
  query_mode: raw
  all_columns: [full_name, score, band, fragmentation_score, snapshots_score, metadata_score, storage_score, data_bytes, reclaimable_bytes,
    owner]
  order_by_cols: ['["score", true]']
  row_limit: 100
  include_search: true
  page_length: 10
  show_cell_bars: false
  allow_render_html: false
  column_config:
    data_bytes: {d3NumberFormat: MEMORY_BINARY}
    reclaimable_bytes: {d3NumberFormat: MEMORY_BINARY}
uuid: 96431e6c-a9e3-535f-9715-fe028fa854ca
dataset_uuid: a4d2350c-5cb3-5523-8eab-476222758e90
version: 1.0.0
