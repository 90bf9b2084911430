# The sync waves wait for the binding only with the health checks of ../argocd/health.yaml.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: orders
  namespace: argocd
spec:
  project: default
  destination:
    server: https://kubernetes.default.svc
    namespace: orders
  source:
    repoURL: https://git.example.com/fleet.git
    path: orders/chart
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    retry: {limit: 10, refresh: true}
