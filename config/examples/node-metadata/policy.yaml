# Every namespace but those whose pods still sign in as the node.
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityPolicy
metadata:
  name: no-node-identity
spec:
  namespaces:
    selector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, gatekeeper-system, flux-system, app-routing-system]
  # A policy lets its namespaces have identities through its profiles. This one is only to block,
  # so it names a profile that does not exist.
  profiles: [none]
  nodeMetadata: Block
