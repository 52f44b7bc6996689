slice_name: Tables needing attention
viz_type: big_number_total
params: {viz_type: big_number_total, metric: attention, subtitle: score under 70, y_axis_format: ',d', header_font_size: 0.4,
  subtitle_font_size: 0.15}
uuid: 5131dbc9-8c85-5643-87a1-3ec2eb37b4f6
dataset_uuid: df015597-8ef6-53b4-8360-2258233b6a23
version: 1.0.0
