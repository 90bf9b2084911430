# In the fleet repository as azbind/azbind.yaml.
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: azbind
  namespace: flux-system
spec:
  type: oci
  url: oci://registry.example.com/azbind/charts
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: azbind-crds
  namespace: flux-system
spec:
  interval: 1h
  releaseName: azbind-crds
  targetNamespace: azbind-system
  install:
    createNamespace: true
    remediation: {retries: -1}
  chart:
    spec:
      chart: azbind-crds
      version: 0.1.0
      sourceRef: {kind: HelmRepository, name: azbind}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: azbind
  namespace: flux-system
spec:
  interval: 1h
  releaseName: azbind
  targetNamespace: azbind-system
  install:
    createNamespace: true
    remediation: {retries: -1}
  chart:
    spec:
      chart: azbind
      version: 0.1.0
      sourceRef: {kind: HelmRepository, name: azbind}
  dependsOn:
    - name: azbind-crds
  values:
    profile:
      clusterName: prod
      subscriptionId: 00000000-0000-0000-0000-000000000000
      resourceGroup: identities
    credential:
      clientId: 11111111-1111-1111-1111-111111111111
