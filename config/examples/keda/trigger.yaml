apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: scaler
  namespace: workers
spec:
  # azbind adds identityId.
  podIdentity:
    provider: azure-workload
