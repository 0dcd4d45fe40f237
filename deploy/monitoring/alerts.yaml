# Prometheus alert rules for Brine: list this file under `rule_files`. They need no particular job
# name. The thresholds are starting points, so set them by what your clients need.
groups:
  - name: brine
    rules:
      - alert: BrineDown
        # Any target that has had Brine's metrics in the last day is a Brine server.
        expr: up == 0 and on (job, instance) last_over_time(brine_open_connections[1d])
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Brine at {{ $labels.instance }} does not answer scrapes.
          description: Its log says why it ended, and names any model that failed at start.

      - alert: BrineRunsFailing
        expr: >
          sum by (job, model, version) (rate(nv_inference_request_failure{reason="BACKEND"}[5m]))
          / (sum by (job, model, version) (rate(nv_inference_request_failure[5m]))
             + sum by (job, model, version) (rate(nv_inference_request_success[5m])))
          > 0.01
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: >-
            Version {{ $labels.version }} of {{ $labels.model }} fails to run
            {{ $value | humanizePercentage }} of its requests.
          description: The replies give the cause, such as a lack of memory or a device's error.

      - alert: BrineOverloaded
        expr: >
          sum by (job, model) (rate(nv_inference_request_failure{reason="REJECTED"}[5m]))
          / (sum by (job, model) (rate(nv_inference_request_failure[5m]))
             + sum by (job, model) (rate(nv_inference_request_success[5m])))
          > 0.01
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the requests to {{ $labels.model }} are refused or
            time out.
          description: Add replicas. The dashboard shows whether the time goes to decoding or the device.

      - alert: BrineVersionFailsMore
        # Bad requests count too: all versions get the same ones, unless one of them is stricter.
        expr: >
          sum by (job, model, version) (rate(nv_inference_request_failure[10m]))
          / (sum by (job, model, version) (rate(nv_inference_request_failure[10m]))
             + sum by (job, model, version) (rate(nv_inference_request_success[10m])))
          - on (job, model) group_left ()
          min by (job, model) (
            sum by (job, model, version) (rate(nv_inference_request_failure[10m]))
            / (sum by (job, model, version) (rate(nv_inference_request_failure[10m]))
               + sum by (job, model, version) (rate(nv_inference_request_success[10m])))
            and on (job, model, version) brine_traffic_ratio > 0)
          > 0.05
          and on (job, model, version) brine_traffic_ratio > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Version {{ $labels.version }} of {{ $labels.model }} fails more requests than a version
            that it shares the traffic with.
          description: To roll back, replace traffic in brine.json with default_version, and reload.

      - alert: BrineSlow
        expr: >
          histogram_quantile(0.99,
            sum by (job, model, version, le) (rate(brine_request_duration_seconds_bucket[5m])))
          > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            One request in a hundred to version {{ $labels.version }} of {{ $labels.model }} takes
            over {{ $value | humanizeDuration }}.
          description: The dashboard, the access log and Server-Timing show which phase is slow.

      - alert: BrineLoadFailed
        expr: brine_last_load_failed == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: The latest load of {{ $labels.model }} failed at {{ $labels.instance }}.
          description: What was loaded before still serves. POST /v2/repository/index gives the reason.

      - alert: BrineRescanFailed
        expr: increase(brine_rescan_failures_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: Brine at {{ $labels.instance }} could not read a path of its models.
          description: The loaded models still serve, but a restart would fail. The log names the path.

      - alert: BrineReplicasDisagree
        # Each replica's shares add up to 1, so the largest of each do only if all are the same.
        expr: sum by (job, model) (max by (job, model, version) (brine_traffic_ratio)) > 1.0001
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The replicas send the requests for {{ $labels.model }} to different versions.
          description: A reload reaches one replica only. Reload or restart the others.

      - alert: BrineMemoryNearLimit
        expr: brine_memory_used_bytes / brine_memory_limit_bytes > 0.9
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            Brine at {{ $labels.instance }} uses {{ $value | humanizePercentage }} of its memory
            limit on {{ $labels.device }}.
          description: Large requests and reloads will fail. Unload a model, or raise --memory-limit.

      - alert: BrineRefusesConnections
        expr: rate(brine_refused_requests_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Brine at {{ $labels.instance }} has more clients than --max-connections.
          description: Raise that limit, or add replicas.

      - alert: BrineTruncatesTexts
        expr: >
          sum by (job, model) (rate(brine_truncated_texts_total[30m]))
          / sum by (job, model) (rate(nv_inference_count[30m]))
          > 0.1
        for: 30m
        labels:
          severity: info
        annotations:
          summary: '{{ $labels.model }} cuts {{ $value | humanizePercentage }} of its texts short.'
          description: The model never sees their ends. Split them, or serve a model that takes more.
