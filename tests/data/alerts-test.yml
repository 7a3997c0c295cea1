# For `promtool test rules`.
rule_files: [../../contrib/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: tracetop_written_time_seconds{instance="dead"}
        values: 0x20
      - series: tracetop_written_time_seconds{instance="alive"}
        values: 0+60x20
      - series: tracetop_write_interval_seconds{instance="dead"}
        values: 15x20
      - series: tracetop_write_interval_seconds{instance="alive"}
        values: 15x20
      - series: tracetop_cgroup_throttled_seconds_total{instance="alive", name="api"}
        values: 0+30x20
      - series: tracetop_cgroup_throttled_seconds_total{instance="alive", name="db"}
        values: 0+1x20
      - series: tracetop_recorders_watching{instance="alive"}
        values: 1x8 0 1x10
      - series: tracetop_recorders_watching{instance="unwatched"}
        values: 1x4 0x15
    alert_rule_test:
      - eval_time: 20m
        alertname: TracetopNotRecording
        exp_alerts:
          - exp_labels: {instance: unwatched, severity: warning}
            exp_annotations: {summary: "No recorder is watching for incidents on unwatched"}
      - eval_time: 20m
        alertname: TracetopStale
        exp_alerts:
          - exp_labels: {instance: dead, severity: warning}
            exp_annotations: {summary: "tracetop's figures on dead are no longer being written"}
      - eval_time: 20m
        alertname: CgroupThrottled
        exp_alerts:
          - exp_labels: {instance: alive, name: api, severity: warning}
            exp_annotations: {summary: "api on alive is held back by its CPU quota"}
