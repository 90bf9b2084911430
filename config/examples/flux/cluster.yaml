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
# Namespaces, profiles and policies. Flux dry-runs them together, which fails while azbind's
# kinds are unknown: hence dependsOn.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: policies
  namespace: flux-system
spec:
  dependsOn:
    - name: azbind
  interval: 10m
  retryInterval: 1m
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./policies
  prune: true
  wait: true
---
# Bindings and workloads. They follow the policies of the same commit, so a binding that the
# commit allows has time to leave Stalled before Flux checks it.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: apps
  namespace: flux-system
spec:
  dependsOn:
    - name: policies
  interval: 10m
  retryInterval: 1m
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./apps
  prune: true
  wait: true
  timeout: 15m
