groups:
  - name: azbind
    rules:
      - alert: AzbindNoLeader
        expr: absent(azbind_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No azbind replica is working
          description: "Running workloads are unaffected, but new bindings wait. See `kubectl describe pod -l app.kubernetes.io/name=azbind` in its namespace."
      - alert: AzbindCacheStale
        expr: max by (kind) (azbind_cache_stale) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A watch of the API server keeps failing
          description: "Running workloads are unaffected, but nothing is granted or revoked from a stale cache. The operator's log says why, under `watch failed`."
      - alert: AzbindProfileNotReady
        expr: max(azbind_profiles{state="unready"}) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: An AzureProfile is not ready
          description: "`kubectl get azureprofile` names the cause."
      - alert: AzbindQuarantineIncomplete
        expr: max(azbind_quarantines{state!="ready"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A quarantine has not cut all access off
          description: "`kubectl get wiq` names the cause, and status.remaining has the commands."
      - alert: AzbindBindingsStalled
        expr: max(azbind_bindings{state="stalled"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Bindings need a person to act
          description: "`kubectl get wib -A` names the cause and the remedy."
      - alert: AzbindBindingsSlow
        expr: max(azbind_bindings{state=~"progressing|deleting"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Bindings have been unfinished for an hour
          description: "`kubectl get wib -A` says what each is waiting for."
      - alert: AzbindDriftChecksFailing
        expr: max(azbind_unsynced_bindings) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Bindings cannot be checked against Azure
          description: "Drift goes unnoticed meanwhile. See the Synced condition of the bindings."
      - alert: AzbindAzureThrottling
        expr: sum(rate(azbind_azure_calls_total{result="throttled"}[10m])) / sum(rate(azbind_azure_calls_total[10m])) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Azure throttles more than a tenth of azbind's calls
          description: "Other clients share the limits. Lower tuning.pace, or raise the profile's resyncInterval."
      - alert: AzbindRepeatedDrift
        expr: sum by (kind) (increase(azbind_drift_repairs_total[1h])) > 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Something keeps undoing azbind's work
          description: "Look for another tool that manages the same objects, in the bindings' Events and Azure's activity log."
      - alert: AzbindPodsOutOfDate
        expr: max(azbind_outdated_pods) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Pods do not carry their binding's identity
          description: "status.outdatedWorkloads of the bindings says why they are not replaced."
      - alert: AzbindUnmanagedGrants
        expr: max(azbind_unmanaged_grants) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Identities hold access that no binding asks for
          description: "`azbind access -A` lists it. Add it to the binding, or remove it in Azure."
