apiVersion: v1
kind: Namespace
metadata:
  name: confidential-containers-system
---
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityPolicy
metadata:
  name: peer-pods
spec:
  namespaces:
    names: [confidential-containers-system]
  grants:
    - roles: [Virtual Machine Contributor, Reader]
      scopes: [resourceGroups/peer-pods]
    - roles: [Network Contributor]
      scopes: [resourceGroups/nodes]
---
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityBinding
metadata:
  name: peer-pods
  namespace: confidential-containers-system
spec:
  # The chart creates both: one makes the VMs, and the other removes those left behind.
  serviceAccounts:
    - {name: cloud-api-adaptor, mode: Annotate}
    - {name: peerpodctrl-controller-manager, mode: Annotate}
  roleAssignments:
    - {role: Virtual Machine Contributor, scope: resourceGroups/peer-pods}
    - {role: Reader, scope: resourceGroups/peer-pods}
    # The group of the subnet that the VMs join.
    - {role: Network Contributor, scope: resourceGroups/nodes}
