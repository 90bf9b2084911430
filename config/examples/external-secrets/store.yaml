# external-secrets reads the client and tenant ids from the account. Its chart needs no values.
apiVersion: external-secrets.io/v1
kind: SecretStore
metadata:
  name: vault
  namespace: billing
spec:
  provider:
    azurekv:
      authType: WorkloadIdentity
      vaultUrl: https://billing.vault.azure.net
      serviceAccountRef: {name: vault}
