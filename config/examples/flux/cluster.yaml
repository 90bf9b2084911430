# In the fleet repository as clusters/prod/cluster.yaml.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: azbind
  namespace: flux-system
spec:
  interval: 1h
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./azbind
  prune: true
  wait: true
---
# Policies, bindings and workloads. Flux dry-runs them together, which fails while azbind's
# kinds are unknown: hence dependsOn.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: apps
  namespace: flux-system
spec:
  dependsOn:
    - name: azbind
  interval: 10m
  retryInterval: 1m
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./apps
  prune: true
  wait: true
  timeout: 15m
