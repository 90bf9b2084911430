# Policies, bindings and workloads. On a new cluster azbind's kinds may not exist yet, so the
# sync skips their dry run, and retries until they do.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: apps
  namespace: argocd
spec:
  project: default
  destination:
    server: https://kubernetes.default.svc
  source:
    repoURL: https://git.example.com/fleet.git
    path: apps
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [SkipDryRunOnMissingResource=true]
    retry:
      limit: 10
      # A retry takes the newest commit. Otherwise a fix waits until all ten have failed.
      refresh: true
      backoff: {duration: 10s, factor: 2, maxDuration: 2m}
