{{- if .Values.confinement.enabled }}
{{- $ours := "k.startsWith('azbind.dev/')" }}
{{- $byServer := "'name', 'namespace', 'uid', 'creationTimestamp', 'resourceVersion', 'generation', 'managedFields'" }}
{{- $mutated := "azbind asks for no more, so a mutating webhook changed something else: exempt the operator's account in that webhook" }}
{{- include "azbind.confine" (list . "azbind-confinement-workloads") }}
  matchConstraints:
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, replicasets, statefulsets, daemonsets]
        operations: [UPDATE]
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs]
        operations: [UPDATE]
      - apiGroups: [argoproj.io]
        apiVersions: ["*"]
        resources: [rollouts]
        operations: [UPDATE]
  validations:
    # The API server itself counts up a DaemonSet's template generation, in an annotation.
    - expression: >-
        {{ include "azbind.unchanged" (list ".?metadata" (printf "k in ['annotations', %s]" $byServer)) }} &&
        {{ include "azbind.unchanged" (list ".?metadata.?annotations" (print $ours " || k == 'deprecated.daemonset.template.generation'")) }} &&
        {{ include "azbind.unchanged" (list ".?spec" "k in ['template', 'restartAt']") }} &&
        {{ include "azbind.unchanged" (list ".?spec.?template" "k == 'metadata'") }} &&
        {{ include "azbind.unchanged" (list ".?spec.?template.?metadata" "k == 'annotations'") }} &&
        {{ include "azbind.unchanged" (list ".?spec.?template.?metadata.?annotations" $ours) }}
      reason: Forbidden
      message: >-
        on a workload, azbind may change only azbind.dev/ annotations and spec.restartAt.
        {{ $mutated }}
---
{{ include "azbind.confine" (list . "azbind-confinement-pods") }}
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
  validations:
    - expression: request.?dryRun.orValue(false)
      reason: Forbidden
      message: azbind may create pods only as dry runs
---
{{- $published := print $ours " || k.startsWith('azure.workload.identity/')" }}
{{ include "azbind.confine" (list . "azbind-confinement-outputs") }}
    - name: marked
      expression: "[variables.old, variables.new].map(o, 'azbind.dev/created' in o.?metadata.?annotations.orValue({}))"
    # The mark counts only from birth, or it would be a way to claim anything.
    - name: created
      expression: "variables.marked[request.operation == 'CREATE' ? 1 : 0]"
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [serviceaccounts, configmaps]
        operations: [CREATE, UPDATE, DELETE]
  validations:
    - expression: variables.created || (request.operation == 'UPDATE' && !variables.marked[1])
      reason: Forbidden
      message: azbind must mark what it creates with azbind.dev/created, may mark nothing else so, and may delete only what is marked
    - expression: >-
        variables.created || request.operation != 'UPDATE' ||
        {{ include "azbind.unchanged" (list ".?metadata" (printf "k in ['annotations', 'labels', %s]" $byServer)) }} &&
        {{ include "azbind.unchanged" (list ".?metadata.?annotations" $published) }} &&
        {{ include "azbind.unchanged" (list ".?metadata.?labels" $published) }} &&
        [variables.new, variables.old].all(side, side.all(k, k == 'metadata' || variables.new[?k] == variables.old[?k]))
      reason: Forbidden
      message: >-
        on what it did not create, azbind may change only azbind.dev/ and azure.workload.identity/ annotations and labels.
        {{ $mutated }}
---
{{ include "azbind.confine" (list . "azbind-confinement-publish-to") }}
  matchConstraints:
    resourceRules:
      - apiGroups: [secrets-store.csi.x-k8s.io]
        apiVersions: ["*"]
        resources: [secretproviderclasses]
        operations: [UPDATE]
      - apiGroups: [keda.sh]
        apiVersions: ["*"]
        resources: [triggerauthentications]
        operations: [UPDATE]
  validations:
    - expression: >-
        {{ include "azbind.unchanged" (list ".?metadata" (printf "k in [%s]" $byServer)) }} &&
        {{ include "azbind.unchanged" (list ".?spec" "k in ['parameters', 'podIdentity']") }} &&
        {{ include "azbind.unchanged" (list ".?spec.?parameters" "k in ['clientID', 'tenantID']") }} &&
        {{ include "azbind.unchanged" (list ".?spec.?podIdentity" "k == 'identityId'") }}
      reason: Forbidden
      message: >-
        azbind may change only spec.parameters.clientID and tenantID of a SecretProviderClass, and
        spec.podIdentity.identityId of a TriggerAuthentication. {{ $mutated }}
---
{{ include "azbind.confine" (list . "azbind-confinement-network") }}
  matchConstraints:
    resourceRules:
      - apiGroups: [networking.k8s.io]
        apiVersions: [v1]
        resources: [networkpolicies]
        operations: [CREATE, UPDATE, DELETE]
  validations:
    - expression: "[variables.old, variables.new].all(o, size(o) == 0 || 'azbind.dev/created' in o.metadata.?annotations.orValue({}))"
      reason: Forbidden
      message: azbind may write only a NetworkPolicy that is marked with azbind.dev/created
    - expression: request.operation == 'DELETE' || variables.new.spec.policyTypes == ['Egress']
      reason: Forbidden
      message: azbind's NetworkPolicy may concern only egress
---
{{ include "azbind.confine" (list . "azbind-confinement-specs") }}
  matchConstraints:
    resourceRules:
      - apiGroups: [azbind.dev]
        apiVersions: ["*"]
        resources: [workloadidentitybindings, azureprofiles]
        operations: [UPDATE]
  validations:
    - expression: variables.new.?spec == variables.old.?spec
      reason: Forbidden
      message: azbind may not change the spec of a binding or a profile
{{- end }}
