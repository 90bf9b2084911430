# Fills in the issuer from the binding's ConfigMap, which must be in the same namespace as this.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: issuer
  namespace: cert-manager
spec:
  interval: 10m
  retryInterval: 30s
  sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}
  path: ./cert-manager/issuer
  prune: true
  postBuild:
    substituteFrom:
      - {kind: ConfigMap, name: azure-ids}
