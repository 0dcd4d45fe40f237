# For `promtool test rules`. Each case has a series that should raise an alert, beside one that
# should not, and lists all the alerts that fire. `0+60x70` is a counter that gains 1 a second.
rule_files: [../../deploy/monitoring/alerts.yaml]
tests:
  - name: servers
    interval: 1m
    input_series:
      - {series: 'up{instance="ended"}', values: 1x5 0x20}
      - {series: 'brine_open_connections{instance="ended"}', values: 1x5 stale}
      - {series: 'up{instance="sound"}', values: 1x26}
      - {series: 'brine_open_connections{instance="sound"}', values: 1x26}
      - {series: 'up{instance="another program"}', values: 0x26}
      - {series: 'brine_memory_used_bytes{instance="full"}', values: 95x26}
      - {series: 'brine_memory_limit_bytes{instance="full"}', values: 100x26}
      - {series: 'brine_memory_used_bytes{instance="sound"}', values: 85x26}
      - {series: 'brine_memory_limit_bytes{instance="sound"}', values: 100x26}
      - {series: 'brine_refused_requests_total{instance="full"}', values: 0+1x26}
      - {series: 'brine_refused_requests_total{instance="sound"}', values: 7x26}
      - {series: 'brine_rescan_failures_total{instance="unmounted"}', values: 0x20 1x5}
      - {series: 'brine_rescan_failures_total{instance="sound"}', values: 0 1x25}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="BrineDown", instance="ended"}', value: 1}
          - {labels: '{alertname="BrineMemoryNearLimit", instance="full"}', value: 1}
          - {labels: '{alertname="BrineRefusesConnections", instance="full"}', value: 1}
          - {labels: '{alertname="BrineRescanFailed", instance="unmounted"}', value: 1}

  - name: requests
    interval: 1m
    input_series:
      - {series: 'nv_inference_request_success{model="failing"}', values: 0+60x70}
      - {series: 'nv_inference_request_failure{model="failing", reason="BACKEND"}', values: 0+2x70}
      - {series: 'nv_inference_request_success{model="flooded"}', values: 0x70}
      - {series: 'nv_inference_request_failure{model="flooded", reason="REJECTED"}', values: 0+60x70}
      - {series: 'nv_inference_request_success{model="sound"}', values: 0+600x70}
      - {series: 'nv_inference_request_failure{model="sound", reason="BACKEND"}', values: 0+1x70}
      - {series: 'nv_inference_request_failure{model="sound", reason="REJECTED"}', values: 0+1x70}
      - {series: 'nv_inference_request_failure{model="sound", reason="OTHER"}', values: 0+600x70}
      - {series: 'nv_inference_request_success{model="idle"}', values: 9x70}
      - {series: 'nv_inference_request_failure{model="idle", reason="BACKEND"}', values: 9x70}
      - {series: 'brine_request_duration_seconds_bucket{model="slow", le="1"}', values: 0+95x70}
      - {series: 'brine_request_duration_seconds_bucket{model="slow", le="2.5"}', values: 0+100x70}
      - {series: 'brine_request_duration_seconds_bucket{model="slow", le="+Inf"}', values: 0+100x70}
      - {series: 'brine_request_duration_seconds_bucket{model="sound", le="1"}', values: 0+995x70}
      - {series: 'brine_request_duration_seconds_bucket{model="sound", le="+Inf"}', values: 0+1000x70}
      - {series: 'brine_truncated_texts_total{model="short"}', values: 0+20x70}
      - {series: 'nv_inference_count{model="short"}', values: 0+100x70}
      - {series: 'brine_truncated_texts_total{model="sound"}', values: 0+5x70}
      - {series: 'nv_inference_count{model="sound"}', values: 0+100x70}
    promql_expr_test:
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="BrineRunsFailing", model="failing"}', value: 1}
          - {labels: '{alertname="BrineOverloaded", model="flooded"}', value: 1}
          - {labels: '{alertname="BrineSlow", model="slow"}', value: 1}
          - {labels: '{alertname="BrineTruncatesTexts", model="short"}', value: 1}

  - name: versions
    interval: 1m
    input_series:
      # Version 2 refuses a fifth of its share. Version 3 fails too, but only for those who name it.
      - {series: 'brine_traffic_ratio{model="tried", version="1"}', values: 0.9x30}
      - {series: 'brine_traffic_ratio{model="tried", version="2"}', values: 0.1x30}
      - {series: 'brine_traffic_ratio{model="tried", version="3"}', values: 0x30}
      - {series: 'nv_inference_request_success{model="tried", version="1"}', values: 0+81x30}
      - {series: 'nv_inference_request_failure{model="tried", version="1"}', values: 0+9x30}
      - {series: 'nv_inference_request_success{model="tried", version="2"}', values: 0+8x30}
      - {series: 'nv_inference_request_failure{model="tried", version="2"}', values: 0+2x30}
      - {series: 'nv_inference_request_success{model="tried", version="3"}', values: 0x30}
      - {series: 'nv_inference_request_failure{model="tried", version="3"}', values: 0+2x30}
      - {series: 'brine_traffic_ratio{model="split", version="1", instance="a"}', values: 1x30}
      - {series: 'brine_traffic_ratio{model="split", version="2", instance="b"}', values: 1x30}
      - {series: 'brine_traffic_ratio{model="sound", version="1", instance="a"}', values: 1x30}
      - {series: 'brine_traffic_ratio{model="sound", version="1", instance="b"}', values: 1x30}
      - {series: 'brine_last_load_failed{model="broken"}', values: 0x20 1x9}
      - {series: 'brine_last_load_failed{model="sound"}', values: 1x20 0x9}
    promql_expr_test:
      - expr: count by (alertname, model, version) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="BrineVersionFailsMore", model="tried", version="2"}', value: 1}
          - {labels: '{alertname="BrineReplicasDisagree", model="split"}', value: 1}
          - {labels: '{alertname="BrineLoadFailed", model="broken"}', value: 1}
