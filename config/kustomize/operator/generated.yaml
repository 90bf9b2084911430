# Generated from charts/azbind by `make manifests`. Do not edit.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: azbind
  namespace: "azbind-system"
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  # A replica that cannot start must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: azbind

---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: azbind
  namespace: "azbind-system"
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
---
# RBAC cannot name fields, so the azbind-confinement policies narrow the writes further.
# The operator checks for these at start: keep crates/operator/src/preflight.rs in step.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: azbind
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
rules:
  # What is asked for, where it goes, who may have it, and whose access is cut off.
  - apiGroups: [azbind.dev]
    resources:
      - workloadidentitybindings
      - azureprofiles
      - workloadidentitypolicies
      - workloadaccesstemplates
      - workloadidentityquarantines
    verbs: [get, list, watch]
  # Finalizers, status, and the label of a binding that is in the guard's index.
  - apiGroups: [azbind.dev]
    resources:
      - workloadidentitybindings
      - workloadidentitybindings/status
      - azureprofiles
      - azureprofiles/status
      - workloadidentitypolicies/status
      - workloadaccesstemplates/status
      - workloadidentityquarantines/status
    verbs: [patch]
  # The guard's index of a namespace's bindings.
  - apiGroups: [azbind.dev]
    resources: [guardindexes]
    verbs: [list, watch, create, patch, delete]
  # The check at start that its own definitions are installed and current.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - workloadidentitybindings.azbind.dev
      - azureprofiles.azbind.dev
      - workloadidentitypolicies.azbind.dev
      - workloadaccesstemplates.azbind.dev
      - workloadidentityquarantines.azbind.dev
      - guardindexes.azbind.dev
    verbs: [get]
  # Policies select namespaces by their labels.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  # Client ids are published in accounts and ConfigMaps, and withdrawn from them. Holds are ConfigMaps too.
  - apiGroups: [""]
    resources: [serviceaccounts, configmaps]
    verbs: [get, list, watch, create, patch, delete]
  # Live pods show which identity they carry. A dry run shows which one a new pod would get.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create]
  # publishTo. A pod's Key Vault volume may also sign in as a replaced identity, which must then stay.
  - apiGroups: [secrets-store.csi.x-k8s.io]
    resources: [secretproviderclasses]
    verbs: [get, list, watch, patch]
  - apiGroups: [keda.sh]
    resources: [triggerauthentications]
    verbs: [get, list, watch, patch]
  # restart.policy: Evict.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # A template annotation restarts a workload.
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, patch]
  # Those that are short of pods are woken by an annotation.
  - apiGroups: [apps]
    resources: [replicasets, statefulsets, daemonsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch, patch]
  # An Argo Rollout restarts through spec.restartAt.
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [get, patch]
  # nodeMetadata: Block must see whether a namespace restricts egress itself.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch]
  # Where it does not, azbind keeps one NetworkPolicy.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    resourceNames: [azbind-node-metadata]
    verbs: [create, patch, delete]
  # Events say what was done; a repeated one is counted up.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # Federated credentials name the cluster's issuer.
  - nonResourceURLs: [/.well-known/openid-configuration]
    verbs: [get]
---
# Whoever may view a namespace may see its bindings.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: azbind-view
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [azbind.dev]
    resources: [workloadidentitybindings]
    verbs: [get, list, watch]
---
# Whoever may edit a namespace may ask for identities in it. Policies decide what is granted.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: azbind-edit
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [azbind.dev]
    resources: [workloadidentitybindings]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]

---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: azbind
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: azbind
subjects:
  - kind: ServiceAccount
    name: azbind
    namespace: "azbind-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: azbind
  namespace: "azbind-system"
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
rules:
  # Leader election.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [azbind]
    verbs: [get, list, watch, update]
  # The first leader creates the lease, and RBAC cannot limit that by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  # The client secrets that profiles name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: azbind
  namespace: "azbind-system"
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: azbind
subjects:
  - kind: ServiceAccount
    name: azbind
    namespace: "azbind-system"

---
apiVersion: v1
kind: Service
metadata:
  name: azbind
  namespace: "azbind-system"
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: azbind
  ports:
    - name: http
      port: 8080
      targetPort: http

---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: azbind
  namespace: "azbind-system"
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: azbind
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      # Without azure.workload.identity/use, so that neither the webhook nor the guard has a say.
      labels:
        app.kubernetes.io/name: azbind
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: azbind
      # The Service azbind would bring AZBIND_ variables of its own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: "localhost/azbind:0.1.0"
          imagePullPolicy: IfNotPresent
          env:
            - name: AZBIND_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: AZBIND_CREDENTIAL
              value: "workload-identity"
            - name: AZBIND_LOG_FORMAT
              value: "json"
            - name: AZBIND_MAX_ROLLOUTS
              value: "5"
            - name: AZBIND_PACE
              value: "1"
            - name: AZURE_FEDERATED_TOKEN_FILE
              value: "/var/run/secrets/azbind/token"
            - name: RUST_LOG
              value: "info"
          ports:
            - name: http
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # Puts the reason for a failed start into `kubectl describe pod`.
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: credentials
              mountPath: /var/run/secrets/azbind
              readOnly: true
      volumes:
        - name: credentials
          projected:
            sources:
              # Whatever the operator's own credential, since a profile may use workload identity.
              - serviceAccountToken:
                  path: token
                  audience: "api://AzureADTokenExchange"
                  expirationSeconds: 3600
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: azbind
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: azbind
      nodeSelector:
        kubernetes.io/os: linux
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: azbind-confinement-workloads
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:azbind-system:azbind'
  variables:
    - name: new
      expression: "object == null ? dyn({}) : dyn(object)"
    - name: old
      expression: "oldObject == null ? dyn({}) : dyn(oldObject)"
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
        [[variables.new.?metadata.orValue({}), variables.old.?metadata.orValue({})]].all(m, m.all(side, side.all(k, k in ['annotations', 'name', 'namespace', 'uid', 'creationTimestamp', 'resourceVersion', 'generation', 'managedFields'] || m[0][?k] == m[1][?k]))) &&
        [[variables.new.?metadata.?annotations.orValue({}), variables.old.?metadata.?annotations.orValue({})]].all(m, m.all(side, side.all(k, k.startsWith('azbind.dev/') || k == 'deprecated.daemonset.template.generation' || m[0][?k] == m[1][?k]))) &&
        [[variables.new.?spec.orValue({}), variables.old.?spec.orValue({})]].all(m, m.all(side, side.all(k, k in ['template', 'restartAt'] || m[0][?k] == m[1][?k]))) &&
        [[variables.new.?spec.?template.orValue({}), variables.old.?spec.?template.orValue({})]].all(m, m.all(side, side.all(k, k == 'metadata' || m[0][?k] == m[1][?k]))) &&
        [[variables.new.?spec.?template.?metadata.orValue({}), variables.old.?spec.?template.?metadata.orValue({})]].all(m, m.all(side, side.all(k, k == 'annotations' || m[0][?k] == m[1][?k]))) &&
        [[variables.new.?spec.?template.?metadata.?annotations.orValue({}), variables.old.?spec.?template.?metadata.?annotations.orValue({})]].all(m, m.all(side, side.all(k, k.startsWith('azbind.dev/') || m[0][?k] == m[1][?k])))
      reason: Forbidden
      message: >-
        on a workload, azbind may change only azbind.dev/ annotations and spec.restartAt.
        azbind asks for no more, so a mutating webhook changed something else: exempt the operator's account in that webhook
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: azbind-confinement-pods
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:azbind-system:azbind'
  variables:
    - name: new
      expression: "object == null ? dyn({}) : dyn(object)"
    - name: old
      expression: "oldObject == null ? dyn({}) : dyn(oldObject)"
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: azbind-confinement-outputs
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:azbind-system:azbind'
  variables:
    - name: new
      expression: "object == null ? dyn({}) : dyn(object)"
    - name: old
      expression: "oldObject == null ? dyn({}) : dyn(oldObject)"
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
        [[variables.new.?metadata.orValue({}), variables.old.?metadata.orValue({})]].all(m, m.all(side, side.all(k, k in ['annotations', 'labels', 'name', 'namespace', 'uid', 'creationTimestamp', 'resourceVersion', 'generation', 'managedFields'] || m[0][?k] == m[1][?k]))) &&
        [[variables.new.?metadata.?annotations.orValue({}), variables.old.?metadata.?annotations.orValue({})]].all(m, m.all(side, side.all(k, k.startsWith('azbind.dev/') || k.startsWith('azure.workload.identity/') || m[0][?k] == m[1][?k]))) &&
        [[variables.new.?metadata.?labels.orValue({}), variables.old.?metadata.?labels.orValue({})]].all(m, m.all(side, side.all(k, k.startsWith('azbind.dev/') || k.startsWith('azure.workload.identity/') || m[0][?k] == m[1][?k]))) &&
        [variables.new, variables.old].all(side, side.all(k, k == 'metadata' || variables.new[?k] == variables.old[?k]))
      reason: Forbidden
      message: >-
        on what it did not create, azbind may change only azbind.dev/ and azure.workload.identity/ annotations and labels.
        azbind asks for no more, so a mutating webhook changed something else: exempt the operator's account in that webhook
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: azbind-confinement-publish-to
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:azbind-system:azbind'
  variables:
    - name: new
      expression: "object == null ? dyn({}) : dyn(object)"
    - name: old
      expression: "oldObject == null ? dyn({}) : dyn(oldObject)"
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
        [[variables.new.?metadata.orValue({}), variables.old.?metadata.orValue({})]].all(m, m.all(side, side.all(k, k in ['name', 'namespace', 'uid', 'creationTimestamp', 'resourceVersion', 'generation', 'managedFields'] || m[0][?k] == m[1][?k]))) &&
        [[variables.new.?spec.orValue({}), variables.old.?spec.orValue({})]].all(m, m.all(side, side.all(k, k in ['parameters', 'podIdentity'] || m[0][?k] == m[1][?k]))) &&
        [[variables.new.?spec.?parameters.orValue({}), variables.old.?spec.?parameters.orValue({})]].all(m, m.all(side, side.all(k, k in ['clientID', 'tenantID'] || m[0][?k] == m[1][?k]))) &&
        [[variables.new.?spec.?podIdentity.orValue({}), variables.old.?spec.?podIdentity.orValue({})]].all(m, m.all(side, side.all(k, k == 'identityId' || m[0][?k] == m[1][?k])))
      reason: Forbidden
      message: >-
        azbind may change only spec.parameters.clientID and tenantID of a SecretProviderClass, and
        spec.podIdentity.identityId of a TriggerAuthentication. azbind asks for no more, so a mutating webhook changed something else: exempt the operator's account in that webhook
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: azbind-confinement-network
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:azbind-system:azbind'
  variables:
    - name: new
      expression: "object == null ? dyn({}) : dyn(object)"
    - name: old
      expression: "oldObject == null ? dyn({}) : dyn(oldObject)"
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: azbind-confinement-specs
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConditions:
    - name: by-the-operator
      expression: request.userInfo.username == 'system:serviceaccount:azbind-system:azbind'
  variables:
    - name: new
      expression: "object == null ? dyn({}) : dyn(object)"
    - name: old
      expression: "oldObject == null ? dyn({}) : dyn(oldObject)"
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

---
# For the accounts that a binding publishes on. The bindings of the pod's namespace are the parameters.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: azbind-guard-bound
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
spec:
  # Pods must still start once the CRD is gone.
  failurePolicy: Ignore
  paramKind:
    apiVersion: azbind.dev/v1alpha1
    kind: WorkloadIdentityBinding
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
    # What the bindings that publish on the pod's account say, as in a GuardIndex.
    - name: entries
      expression: >-
        dyn([{'binding': dyn(params.metadata.name), 'published': dyn(params.?status.?serviceAccounts.orValue([]).exists(a, a.name == object.spec.serviceAccountName && a.state == 'Published')), 'previousClientIds': dyn(params.?status.?previousClientIds.orValue([]))}])
  matchConditions:
    - name: not-the-operator
      expression: >-
        request.namespace != "azbind-system" || object.spec.serviceAccountName != 'azbind'
    # A binding that is being deleted will publish nothing more, so there is nothing to wait for.
    - name: bound
      expression: >-
        !has(params.metadata.deletionTimestamp) && (has(params.spec.serviceAccounts)
        ? params.spec.serviceAccounts.exists(a, a.name == object.spec.serviceAccountName && a.mode != 'FederateOnly')
        : params.metadata.name == object.spec.serviceAccountName)
  validations:
    - expression: size(variables.lacking) == 0
      reason: Forbidden
      messageExpression: >-
        'container ' + variables.lacking[0].name + ' has no AZURE_CLIENT_ID: waiting for ' +
        (variables.entries[0].published
        ? 'the azure-workload-identity webhook to inject the client id that WorkloadIdentityBinding ' + variables.entries[0].binding + ' has published'
        : 'WorkloadIdentityBinding ' + variables.entries[0].binding + ' to publish a client id') +
        ' on ServiceAccount ' + object.spec.serviceAccountName
    - expression: >-
        size(variables.entries.filter(b, variables.containers.exists(c, c.?env.orValue([]).exists(e, e.name == 'AZURE_CLIENT_ID' && e.?value.orValue('').lowerAscii() in b.?previousClientIds.orValue([]))))) == 0
      reason: Forbidden
      messageExpression: >-
        'a container has an AZURE_CLIENT_ID that WorkloadIdentityBinding ' +
        variables.entries.filter(b, variables.containers.exists(c, c.?env.orValue([]).exists(e, e.name == 'AZURE_CLIENT_ID' && e.?value.orValue('').lowerAscii() in b.?previousClientIds.orValue([]))))[0].binding +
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
---
# The same for the bindings that the operator has copied into the namespace's GuardIndex.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: azbind-guard-indexed
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Ignore
  paramKind:
    apiVersion: azbind.dev/v1alpha1
    kind: GuardIndex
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
    # What the bindings that publish on the pod's account say, as in a GuardIndex.
    - name: entries
      expression: >-
        dyn(params.spec.accounts[object.spec.serviceAccountName])
  matchConditions:
    - name: not-the-operator
      expression: >-
        request.namespace != "azbind-system" || object.spec.serviceAccountName != 'azbind'
    - name: bound
      expression: object.spec.serviceAccountName in params.spec.accounts
  validations:
    - expression: size(variables.lacking) == 0
      reason: Forbidden
      messageExpression: >-
        'container ' + variables.lacking[0].name + ' has no AZURE_CLIENT_ID: waiting for ' +
        (variables.entries[0].published
        ? 'the azure-workload-identity webhook to inject the client id that WorkloadIdentityBinding ' + variables.entries[0].binding + ' has published'
        : 'WorkloadIdentityBinding ' + variables.entries[0].binding + ' to publish a client id') +
        ' on ServiceAccount ' + object.spec.serviceAccountName
    - expression: >-
        size(variables.entries.filter(b, variables.containers.exists(c, c.?env.orValue([]).exists(e, e.name == 'AZURE_CLIENT_ID' && e.?value.orValue('').lowerAscii() in b.?previousClientIds.orValue([]))))) == 0
      reason: Forbidden
      messageExpression: >-
        'a container has an AZURE_CLIENT_ID that WorkloadIdentityBinding ' +
        variables.entries.filter(b, variables.containers.exists(c, c.?env.orValue([]).exists(e, e.name == 'AZURE_CLIENT_ID' && e.?value.orValue('').lowerAscii() in b.?previousClientIds.orValue([]))))[0].binding +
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
---
# For pods that may arrive before their binding does. It is opt-in, because some workloads
# rightly carry the webhook's label and no client id.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: azbind-guard-strict
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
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
  matchConditions:
    - name: not-the-operator
      expression: >-
        request.namespace != "azbind-system" || object.spec.serviceAccountName != 'azbind'
  validations:
    - expression: size(variables.lacking) == 0
      reason: Forbidden
      messageExpression: >-
        'container ' + variables.lacking[0].name + ' has no AZURE_CLIENT_ID: waiting for a WorkloadIdentityBinding ' +
        'to publish a client id on ServiceAccount ' + object.spec.serviceAccountName +
        ', and for the azure-workload-identity webhook to inject it'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: azbind-confinement-workloads
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: azbind-confinement-workloads
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: azbind-confinement-pods
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: azbind-confinement-pods
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: azbind-confinement-outputs
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: azbind-confinement-outputs
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: azbind-confinement-publish-to
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: azbind-confinement-publish-to
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: azbind-confinement-network
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: azbind-confinement-network
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: azbind-confinement-specs
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: azbind-confinement-specs
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: azbind-guard-bound
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: azbind-guard-bound
  validationActions: [Deny]
  paramRef:
    selector:
      matchExpressions:
        - {key: azbind.dev/indexed, operator: DoesNotExist}
    parameterNotFoundAction: Allow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: azbind-guard-indexed
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: azbind-guard-indexed
  validationActions: [Deny]
  paramRef:
    name: azbind
    parameterNotFoundAction: Allow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: azbind-guard-strict-namespaces
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: azbind-guard-strict
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: azbind.dev/guard, operator: In, values: ["true"]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: azbind-guard-strict-pods
  labels:
    app.kubernetes.io/name: azbind
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: azbind-guard-strict
  validationActions: [Deny]
  matchResources:
    objectSelector:
      matchExpressions:
        - {key: azbind.dev/guard, operator: In, values: ["true"]}
