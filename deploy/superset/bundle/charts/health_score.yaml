slice_name: Health score
viz_type: big_number_total
params: {viz_type: big_number_total, metric: health, subtitle: 'of 100, weighted by table size', y_axis_format: ',d', header_font_size: 0.4,
  subtitle_font_size: 0.15}
uuid: 15499496-5b4a-5c7d-8a52-aa470c28f436
dataset_uuid: df015597-8ef6-53b4-8360-2258233b6a23
version: 1.0.0
