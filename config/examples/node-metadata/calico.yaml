# In place of nodeMetadata: Block. The tier comes before the one that holds NetworkPolicies, and
# passes all other traffic on to them.
apiVersion: projectcalico.org/v3
kind: Tier
metadata:
  name: platform
spec:
  order: 100
---
apiVersion: projectcalico.org/v3
kind: GlobalNetworkPolicy
metadata:
  name: platform.no-node-identity
spec:
  tier: platform
  namespaceSelector: >-
    has(projectcalico.org/name) && projectcalico.org/name not in
    {'kube-system', 'gatekeeper-system', 'flux-system', 'app-routing-system'}
  types: [Egress]
  egress:
    - action: Deny
      destination:
        nets: [169.254.169.254/32]
    - action: Pass
