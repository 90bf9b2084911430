apiVersion: v1
kind: Namespace
metadata:
  name: jenkins
---
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityPolicy
metadata:
  name: jenkins
spec:
  namespaces:
    names: [jenkins]
  grants:
    - roles: [Storage Blob Data Contributor]
      scopes: [resourceGroups/jenkins]
---
apiVersion: azbind.dev/v1alpha1
kind: WorkloadIdentityBinding
metadata:
  name: jenkins
  namespace: jenkins
spec:
  serviceAccounts:
    # The Jenkins operator makes and owns this account, and nothing reads an annotation from it.
    - {name: jenkins-operator-jenkins, mode: FederateOnly}
  roleAssignments:
    - role: Storage Blob Data Contributor
      scope: resourceGroups/jenkins/providers/Microsoft.Storage/storageAccounts/artifacts
  configMap:
    name: jenkins-azure
  # The pod has no template to roll. Its owner replaces it when it is evicted.
  restart:
    policy: Evict
