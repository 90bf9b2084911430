# For `promtool test rules`: an hour of ordinary life that must be quiet, then lasting trouble.
rule_files: [charts/azbind/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'azbind_leader{pod="a"}', values: 1x60 0x120}
      - {series: 'azbind_leader{pod="b"}', values: 0x180}
      - {series: 'azbind_cache_stale{kind="policies"}', values: 0x20 1x1 0x38 1x120}
      - {series: 'azbind_profiles{state="unready"}', values: 0x60 1x120}
      - {series: 'azbind_profiles{state="ready"}', values: 1x180}
      - {series: 'azbind_bindings{state="stalled"}', values: 0x60 2x120}
      - {series: 'azbind_bindings{state="ready"}', values: 9x180}
      - {series: 'azbind_bindings{state="progressing"}', values: 1x30 0x30 1x120}
      - {series: 'azbind_quarantines{state="ready"}', values: 0x21 1x159}
      - {series: 'azbind_quarantines{state="progressing"}', values: 0x20 1x1 0x38 1x120}
      - {series: 'azbind_unsynced_bindings', values: 0x60 1x120}
      - {series: 'azbind_azure_calls_total{result="ok"}', values: 0+100x180}
      - {series: 'azbind_azure_calls_total{result="throttled"}', values: 0+1x60 60+50x120}
      - {series: 'azbind_drift_repairs_total{kind="role"}', values: 0x10 1x50 1+1x120}
      - {series: 'azbind_outdated_pods', values: 3x20 0x40 3x120}
      - {series: 'azbind_unmanaged_grants', values: 2x10 0x50 1x120}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 1h
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3h
        exp_samples:
          - {labels: '{alertname="AzbindNoLeader"}', value: 1}
          - {labels: '{alertname="AzbindCacheStale"}', value: 1}
          - {labels: '{alertname="AzbindProfileNotReady"}', value: 1}
          - {labels: '{alertname="AzbindQuarantineIncomplete"}', value: 1}
          - {labels: '{alertname="AzbindBindingsStalled"}', value: 1}
          - {labels: '{alertname="AzbindBindingsSlow"}', value: 1}
          - {labels: '{alertname="AzbindDriftChecksFailing"}', value: 1}
          - {labels: '{alertname="AzbindAzureThrottling"}', value: 1}
          - {labels: '{alertname="AzbindRepeatedDrift"}', value: 1}
          - {labels: '{alertname="AzbindPodsOutOfDate"}', value: 1}
          - {labels: '{alertname="AzbindUnmanagedGrants"}', value: 1}
