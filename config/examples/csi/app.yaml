apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityBinding
metadata:
  name: app
spec:
  access:
    - template: vault-reader
  publishTo:
    - {kind: SecretProviderClass, name: vault}
---
apiVersion: secrets-store.csi.x-k8s.io/v1
kind: SecretProviderClass
metadata:
  name: vault
spec:
  provider: azure
  # azbind adds clientID and tenantID.
  parameters:
    keyvaultName: kv-shop
    objects: |
      array:
        - |
          objectName: db-password
          objectType: secret
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
    spec:
      serviceAccountName: app
      containers:
        - name: main
          image: example.com/app:1
          volumeMounts:
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: secrets
          csi:
            driver: secrets-store.csi.k8s.io
            readOnly: true
            volumeAttributes: {secretProviderClass: vault}
