{{- /*
The guard refuses pods that would start without their identity. It runs inside the API server after
every mutating webhook, so it sees injected sidecars, and it works while the operator is down.
It never looks at Deployments: Flux dry-runs a whole stage, so a refusal there would block the binding too.
*/}}

{{/* Takes the root context and, for a policy with a parameter, the expression for its entries. */}}
{{- define "azbind.guard.pods" -}}
matchConstraints:
  objectSelector:
    matchLabels:
      azure.workload.identity/use: "true"
  resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      resources: [pods]
      operations: [CREATE]
variables:
  - name: skipped
    expression: >-
      object.metadata.?annotations[?'azure.workload.identity/skip-containers'].orValue('')
      .split(';').map(name, name.trim())
  - name: containers
    expression: >-
      (object.spec.?initContainers.orValue([]) + object.spec.containers)
      .filter(c, !(c.name in variables.skipped))
  # Older webhooks inject an empty value where newer ones inject nothing.
  - name: lacking
    expression: >-
      variables.containers.filter(c, !c.?env.orValue([]).exists(e,
      e.name == 'AZURE_CLIENT_ID' && (has(e.valueFrom) || e.?value.orValue('') != '')))
  {{- with rest . }}
  # What the bindings that publish on the pod's account say, as in a GuardIndex.
  - name: entries
    expression: >-
      {{ first . }}
  {{- end }}
matchConditions:
  - name: not-the-operator
    expression: >-
      request.namespace != {{ (first .).Release.Namespace | quote }} || object.spec.serviceAccountName != 'azbind'
{{- end }}

{{- define "azbind.guard.refusals" -}}
validations:
  - expression: size(variables.lacking) == 0
    reason: Forbidden
    messageExpression: >-
      'container ' + variables.lacking[0].name + ' has no AZURE_CLIENT_ID: waiting for ' +
      (variables.entries[0].published
      ? 'the azure-workload-identity webhook to inject the client id that WorkloadIdentityBinding ' + variables.entries[0].binding + ' has published'
      : 'WorkloadIdentityBinding ' + variables.entries[0].binding + ' to publish a client id') +
      ' on ServiceAccount ' + object.spec.serviceAccountName
  {{- $replacers := "variables.entries.filter(b, variables.containers.exists(c, c.?env.orValue([]).exists(e, e.name == 'AZURE_CLIENT_ID' && e.?value.orValue('').lowerAscii() in b.?previousClientIds.orValue([]))))" }}
  - expression: >-
      size({{ $replacers }}) == 0
    reason: Forbidden
    messageExpression: >-
      'a container has an AZURE_CLIENT_ID that WorkloadIdentityBinding ' +
      {{ $replacers }}[0].binding +
      ' has replaced: waiting for the azure-workload-identity webhook to inject the new one from ServiceAccount ' +
      object.spec.serviceAccountName + '. If the pod sets the variable itself, remove it'
  # A full quota hides what a dry run would have been given. The operator then asks here,
  # since policies run before the quota is checked. It parses this message.
  - expression: >-
      !request.?dryRun.orValue(false) || !object.metadata.?annotations[?'azbind.dev/probe'].hasValue()
    reason: Forbidden
    messageExpression: >-
      'azbind probe: ' + variables.containers.map(c, c.name + '=' +
      c.env.filter(e, e.name == 'AZURE_CLIENT_ID')[0].?value.orValue('')).join(',')
{{- end }}

{{- define "azbind.guard.metadata" -}}
metadata:
  name: {{ index . 1 }}
  labels:
    {{- include "azbind.labels" (first .) | nindent 4 }}
{{- end }}

{{- if .Values.guard.enabled }}
# For the accounts that a binding publishes on. The bindings of the pod's namespace are the parameters.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "azbind.guard.metadata" (list . "azbind-guard-bound") }}
spec:
  # Pods must still start once the CRD is gone.
  failurePolicy: Ignore
  paramKind:
    apiVersion: azbind.dev/v1alpha1
    kind: WorkloadIdentityBinding
  {{- $binding := "'binding': dyn(params.metadata.name)" }}
  {{- $published := "'published': dyn(params.?status.?serviceAccounts.orValue([]).exists(a, a.name == object.spec.serviceAccountName && a.state == 'Published'))" }}
  {{- $previous := "'previousClientIds': dyn(params.?status.?previousClientIds.orValue([]))" }}
  {{- include "azbind.guard.pods" (list . (printf "dyn([{%s, %s, %s}])" $binding $published $previous)) | nindent 2 }}
    # A binding that is being deleted will publish nothing more, so there is nothing to wait for.
    - name: bound
      expression: >-
        !has(params.metadata.deletionTimestamp) && (has(params.spec.serviceAccounts)
        ? params.spec.serviceAccounts.exists(a, a.name == object.spec.serviceAccountName && a.mode != 'FederateOnly')
        : params.metadata.name == object.spec.serviceAccountName)
  {{- include "azbind.guard.refusals" . | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "azbind.guard.metadata" (list . "azbind-guard-bound") }}
spec:
  policyName: azbind-guard-bound
  validationActions: [Deny]
  paramRef:
    {{- if .Values.guard.index }}
    selector:
      matchExpressions:
        - {key: azbind.dev/indexed, operator: DoesNotExist}
    {{- else }}
    selector: {}
    {{- end }}
    parameterNotFoundAction: Allow
{{- if .Values.guard.index }}
---
# The same for the bindings that the operator has copied into the namespace's GuardIndex.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "azbind.guard.metadata" (list . "azbind-guard-indexed") }}
spec:
  failurePolicy: Ignore
  paramKind:
    apiVersion: azbind.dev/v1alpha1
    kind: GuardIndex
  {{- include "azbind.guard.pods" (list . "dyn(params.spec.accounts[object.spec.serviceAccountName])") | nindent 2 }}
    - name: bound
      expression: object.spec.serviceAccountName in params.spec.accounts
  {{- include "azbind.guard.refusals" . | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "azbind.guard.metadata" (list . "azbind-guard-indexed") }}
spec:
  policyName: azbind-guard-indexed
  validationActions: [Deny]
  paramRef:
    name: azbind
    parameterNotFoundAction: Allow
{{- end }}
---
# For pods that may arrive before their binding does. It is opt-in, because some workloads
# rightly carry the webhook's label and no client id.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "azbind.guard.metadata" (list . "azbind-guard-strict") }}
spec:
  failurePolicy: Fail
  {{- include "azbind.guard.pods" (list .) | nindent 2 }}
  validations:
    - expression: size(variables.lacking) == 0
      reason: Forbidden
      messageExpression: >-
        'container ' + variables.lacking[0].name + ' has no AZURE_CLIENT_ID: waiting for a WorkloadIdentityBinding ' +
        'to publish a client id on ServiceAccount ' + object.spec.serviceAccountName +
        ', and for the azure-workload-identity webhook to inject it'
{{- range $labelled, $selector := dict "pods" "objectSelector" "namespaces" "namespaceSelector" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "azbind.guard.metadata" (list $ (print "azbind-guard-strict-" $labelled)) }}
spec:
  policyName: azbind-guard-strict
  validationActions: [Deny]
  matchResources:
    {{ $selector }}:
      matchExpressions:
        {{- if and (eq $labelled "namespaces") $.Values.guard.allNamespaces }}
        - {key: azbind.dev/guard, operator: NotIn, values: ["false"]}
        {{- else }}
        - {key: azbind.dev/guard, operator: In, values: ["true"]}
        {{- end }}
{{- end }}
{{- end }}
