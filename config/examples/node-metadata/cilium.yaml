# In place of nodeMetadata: Block. A deny rule wins over every allowance.
apiVersion: cilium.io/v2
kind: CiliumClusterwideNetworkPolicy
metadata:
  name: no-node-identity
spec:
  endpointSelector:
    matchExpressions:
      - key: k8s:io.kubernetes.pod.namespace
        operator: NotIn
        values: [kube-system, gatekeeper-system, flux-system, app-routing-system]
  # Without this, being selected would deny a pod all other egress too.
  enableDefaultDeny: {egress: false, ingress: false}
  egressDeny:
    - toCIDR: [169.254.169.254/32]
