# Prometheus alerts on tracetop's metrics. The limits are a starting point.
groups:
  - name: tracetop
    rules:
      - alert: CgroupThrottled
        expr: rate(tracetop_cgroup_throttled_seconds_total[5m]) > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} on {{ $labels.instance }} is held back by its CPU quota"

      - alert: CgroupWaitingForMemory
        expr: rate(tracetop_lost_seconds_total{cause="memory", cgroup!="/"}[5m]) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} on {{ $labels.instance }} is losing time to memory stalls"

      - alert: OomKill
        expr: increase(tracetop_oom_kills_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A process was killed for memory on {{ $labels.instance }}"

      - alert: DiskSlow
        expr: histogram_quantile(0.99, rate(tracetop_disk_request_seconds_bucket[5m])) > 0.27
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.disk }} on {{ $labels.instance }} is slow"

      - alert: DiskHung
        expr: tracetop_disk_oldest_pending_seconds > 30
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.disk }} on {{ $labels.instance }} is not completing a request"

      - alert: TracetopStale
        expr: time() - tracetop_written_time_seconds > 4 * tracetop_write_interval_seconds
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "tracetop's figures on {{ $labels.instance }} are no longer being written"

      # Remove this rule where tracetop-record.service is not meant to run.
      - alert: TracetopNotRecording
        expr: avg_over_time(tracetop_recorders_watching[10m]) < 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "No recorder is watching for incidents on {{ $labels.instance }}"

      - alert: TracetopNotSeeing
        expr: tracetop_tracing == 0 or rate(tracetop_unseen_seconds_total[15m]) > 0.1
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "tracetop's figures on {{ $labels.instance }} are missing or too low"
