apiVersion: v1
kind: Namespace
metadata:
  name: workers
---
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityPolicy
metadata:
  name: workers
spec:
  namespaces:
    names: [workers]
  foreignServiceAccounts: [keda/keda-operator]
  grants:
    - roles: [Azure Service Bus Data Receiver]
      scopes: [resourceGroups/$(NAMESPACE)]
---
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityBinding
metadata:
  name: scaler
  namespace: workers
spec:
  serviceAccounts:
    # KEDA uses many identities from this one account, so it is trusted and left as it is.
    - {name: keda-operator, namespace: keda, mode: FederateOnly}
  roleAssignments:
    - role: Azure Service Bus Data Receiver
      scope: resourceGroups/workers/providers/Microsoft.ServiceBus/namespaces/workers
  publishTo:
    - {kind: TriggerAuthentication, name: scaler}
