# Fills in config/ from the binding's ConfigMap, which must be in the same namespace as this.
# It fails, and is retried, until that exists, so the binding cannot be among its own files.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: external-dns-config
  namespace: shop
spec:
  interval: 10m
  retryInterval: 30s
  sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}
  path: ./external-dns-flux/config
  targetNamespace: shop
  prune: true
  postBuild:
    substituteFrom:
      - {kind: ConfigMap, name: azure-ids}
