# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 5m

tests:
  - name: a score that falls by ten alerts once, however many workers report it
    interval: 5m
    input_series:
      - {series: 'icepatrol_catalog_score{instance="a", workspace="w", catalog="prod"}', values: 95x12 80x24}
      - {series: 'icepatrol_catalog_score{instance="b", workspace="w", catalog="prod"}', values: _x13 80x24}
      - {series: 'icepatrol_catalog_score{instance="a", workspace="w", catalog="dev"}', values: 60x12 55x24}
    promql_expr_test:
      - {eval_time: 1h, expr: 'ALERTS{alertname="IcepatrolScoreFalling"}', exp_samples: []}
    alert_rule_test:
      - eval_time: 3h
        alertname: IcepatrolScoreFalling
        exp_alerts:
          - exp_labels: {severity: warning, workspace: w, catalog: prod}
            exp_annotations:
              summary: The health score of prod has fallen by 15 points within three days.
              description: Run `icepatrol health prod` to list its worst tables.

  - name: only a critical recommendation alerts, and only while it is open
    interval: 5m
    input_series:
      - series: 'icepatrol_open_recommendations{workspace="w", catalog="prod", kind="cleanup_orphans", severity="critical"}'
        values: 2x12 stale
      - series: 'icepatrol_open_recommendations{workspace="w", catalog="prod", kind="expire_snapshots", severity="warning"}'
        values: 9x24
    alert_rule_test:
      - eval_time: 30m
        alertname: IcepatrolCriticalRecommendation
        exp_alerts:
          - exp_labels: {severity: critical, workspace: w, catalog: prod, kind: cleanup_orphans}
            exp_annotations:
              summary: "prod has critical cleanup_orphans recommendations: 2 open."
              description: Run `icepatrol recommendations prod`, then follow or dismiss them.
      - {eval_time: 90m, alertname: IcepatrolCriticalRecommendation, exp_alerts: []}

  - name: an old queue alerts only once scans have stopped
    interval: 5m
    input_series:
      - {series: icepatrol_queue_age_seconds, values: 0+300x60}
      - {series: icepatrol_last_scan_timestamp_seconds, values: 0+300x24 7200x36}
    alert_rule_test:
      - {eval_time: 2h, alertname: IcepatrolQueueStalled, exp_alerts: []}
      - eval_time: 4h
        alertname: IcepatrolQueueStalled
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Jobs are waiting, and no table has been checked for an hour.
              description: Run `icepatrol status`, and read the workers' logs.

  - name: a catalog that is mostly stale alerts, and an empty one does not
    interval: 5m
    input_series:
      - {series: 'icepatrol_tables{workspace="w", catalog="prod"}', values: 10x24}
      - {series: 'icepatrol_tables_stale{workspace="w", catalog="prod"}', values: 6x24}
      - {series: 'icepatrol_tables{workspace="w", catalog="new"}', values: 0x24}
      - {series: 'icepatrol_tables_stale{workspace="w", catalog="new"}', values: 0x24}
    alert_rule_test:
      - eval_time: 90m
        alertname: IcepatrolScansStale
        exp_alerts:
          - exp_labels: {severity: warning, workspace: w, catalog: prod}
            exp_annotations:
              summary: Most tables of prod have missed two scans.
              description: Run `icepatrol status`. The catalog may be failing or paused, or no worker fires the schedule.

  - name: one sound worker is enough
    interval: 5m
    input_series:
      - {series: 'icepatrol_database_up{instance="a"}', values: 1x12 stale}
      - {series: 'icepatrol_database_up{instance="b"}', values: 0x24}
    alert_rule_test:
      - {eval_time: 1h, alertname: IcepatrolScannerDown, exp_alerts: []}
      - eval_time: 2h
        alertname: IcepatrolScannerDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No icepatrol worker is up and able to read its database.
              description: Nothing is being scanned, and the other icepatrol alerts cannot fire.
