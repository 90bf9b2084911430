# For the chart jetstack/cert-manager. podLabels go on the controller only.
crds:
  enabled: true
serviceAccount:
  name: cert-manager
podLabels:
  azure.workload.identity/use: "true"
  azbind.dev/guard: "true"
