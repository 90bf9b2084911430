apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: scaler
  namespace: workers
spec:
  podIdentity:
    provider: azure-workload
    # From the ConfigMap scaler-azure.
    identityId: ${AZURE_CLIENT_ID}
