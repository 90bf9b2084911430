# One Application for both charts: Argo CD applies definitions before the objects of their kinds.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: azbind
  namespace: argocd
spec:
  project: default
  destination:
    server: https://kubernetes.default.svc
    namespace: azbind-system
  sources:
    - repoURL: registry.example.com/azbind/charts
      chart: azbind-crds
      targetRevision: 0.1.0
    - repoURL: registry.example.com/azbind/charts
      chart: azbind
      targetRevision: 0.1.0
      helm:
        valuesObject:
          profile:
            clusterName: prod
            subscriptionId: 00000000-0000-0000-0000-000000000000
            resourceGroup: identities
          credential:
            clientId: 11111111-1111-1111-1111-111111111111
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
