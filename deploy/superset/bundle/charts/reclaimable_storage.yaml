slice_name: Reclaimable storage
viz_type: big_number_total
params: {viz_type: big_number_total, metric: reclaimable, subtitle: by following the advice, y_axis_format: MEMORY_BINARY,
  header_font_size: 0.4, subtitle_font_size: 0.15}
uuid: bdb7c9ad-f1a7-5e99-ba6a-2d696b1f8b0a
dataset_uuid: df015597-8ef6-53b4-8360-2258233b6a23
version: 1.0.0
