apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: orders
  namespace: orders
spec:
  interval: 10m
  # Long enough for Azure, and for the profile's propagationDelay.
  timeout: 10m
  chart:
    spec:
      chart: ./orders/chart
      sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}
