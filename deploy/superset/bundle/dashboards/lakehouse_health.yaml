dashboard_title: Lakehouse Health
slug: icepatrol
published: true
uuid: 1dd1fbcd-e1e9-50d7-9435-8e028a9dfe82
version: 1.0.0
metadata:
  label_colors: {healthy: '#2f9e6b', fair: '#dd9a1a', needs_attention: '#d9483f', unknown: '#97a4b5', critical: '#d9483f',
    warning: '#dd9a1a'}
position:
  DASHBOARD_VERSION_KEY: v2
  ROOT_ID:
    type: ROOT
    id: ROOT_ID
    children: [GRID_ID]
  GRID_ID:
    type: GRID
    id: GRID_ID
    children: [ROW-1, ROW-2, ROW-3, ROW-4, ROW-5]
    parents: [ROOT_ID]
  ROW-1:
    type: ROW
    id: ROW-1
    children: [CHART-1, CHART-2, CHART-3, CHART-4]
    parents: [ROOT_ID, GRID_ID]
    meta: {background: BACKGROUND_TRANSPARENT}
  CHART-1:
    type: CHART
    id: CHART-1
    children: []
    parents: [ROOT_ID, GRID_ID, ROW-1]
    meta: {chartId: 1, uuid: 15499496-5b4a-5c7d-8a52-aa470c28f436, sliceName: Health score, width: 3, height: 22}
  CHART-2:
    type: CHART
    id: CHART-2
    children: []
    parents: [ROOT_ID, GRID_ID, ROW-1]
    meta: {chartId: 2, uuid: 5131dbc9-8c85-5643-87a1-3ec2eb37b4f6, sliceName: Tables needing attention, width: 3, height: 22}
  CHART-3:
    type: CHART
    id: CHART-3
    children: []
    parents: [ROOT_ID, GRID_ID, ROW-1]
    meta: {chartId: 3, uuid: cf6dffea-a645-5351-9b3a-f0eadfc8086f, sliceName: Critical recommendations, width: 3, height: 22}
  CHART-4:
    type: CHART
    id: CHART-4
    children: []
    parents: [ROOT_ID, GRID_ID, ROW-1]
    meta: {chartId: 4, uuid: bdb7c9ad-f1a7-5e99-ba6a-2d696b1f8b0a, sliceName: Reclaimable storage, width: 3, height: 22}
  ROW-2:
    type: ROW
    id: ROW-2
    children: [CHART-5, CHART-6, CHART-7]
    parents: [ROOT_ID, GRID_ID]
    meta: {background: BACKGROUND_TRANSPARENT}
  CHART-5:
    type: CHART
    id: CHART-5
    children: []
    parents: [ROOT_ID, GRID_ID, ROW-2]
    meta: {chartId: 5, uuid: c00d7f9b-1724-5f6c-b230-6ee24045866f, sliceName: Score by workspace, width: 5, height: 44}
  CHART-6:
    type: CHART
    id: CHART-6
    children: []
    parents: [ROOT_ID, GRID_ID, ROW-2]
    meta: {chartId: 6, uuid: df17de01-a0d7-5129-bf4f-964884f07f50, sliceName: Tables by band, width: 3, height: 44}
  CHART-7:
    type: CHART
    id: CHART-7
    children: []
    parents: [ROOT_ID, GRID_ID, ROW-2]
    meta: {chartId: 7, uuid: d56e52ff-7846-54d9-81bf-78d2beddc11e, sliceName: Open recommendations by kind, width: 4, height: 44}
  ROW-3:
    type: ROW
    id: ROW-3
    children: [CHART-8]
    parents: [ROOT_ID, GRID_ID]
    meta: {background: BACKGROUND_TRANSPARENT}
  CHART-8:
    type: CHART
    id: CHART-8
    children: []
    parents: [ROOT_ID, GRID_ID, ROW-3]
    meta: {chartId: 8, uuid: 96431e6c-a9e3-535f-9715-fe028fa854ca, sliceName: Lowest-scoring tables, width: 12, height: 58}
  ROW-4:
    type: ROW
    id: ROW-4
    children: [CHART-9]
    parents: [ROOT_ID, GRID_ID]
    meta: {background: BACKGROUND_TRANSPARENT}
  CHART-9:
    type: CHART
    id: CHART-9
    children: []
    parents: [ROOT_ID, GRID_ID, ROW-4]
    meta: {chartId: 9, uuid: e9e8ef99-cc50-5db5-978a-3340f21d2c3d, sliceName: Most pressing advice, width: 12, height: 70}
  ROW-5:
    type: ROW
    id: ROW-5
    children: [CHART-10]
    parents: [ROOT_ID, GRID_ID]
    meta: {background: BACKGROUND_TRANSPARENT}
  CHART-10:
    type: CHART
    id: CHART-10
    children: []
    parents: [ROOT_ID, GRID_ID, ROW-5]
    meta: {chartId: 10, uuid: 4e77a338-0f12-5423-8960-d484fc500f64, sliceName: Namespaces, width: 12, height: 50}
