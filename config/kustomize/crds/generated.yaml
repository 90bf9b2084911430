# Generated from charts/azbind-crds by `make manifests`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: azureprofiles.azbind.dev
spec:
  group: azbind.dev
  names:
    categories:
    - azbind
    kind: AzureProfile
    plural: azureprofiles
    singular: azureprofile
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.clusterName
      name: Cluster
      type: string
    - jsonPath: .spec.resourceGroup
      name: Group
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Where identities live in Azure, and as whom azbind acts there.
        properties:
          spec:
            description: Where identities live, and as whom azbind acts.
            properties:
              audience:
                default: api://AzureADTokenExchange
                description: The audience of the tokens that the webhook projects.
                maxLength: 600
                minLength: 1
                type: string
              cloud:
                default: AzurePublic
                description: The Azure cloud.
                enum:
                - AzurePublic
                - AzureUSGovernment
                - AzureChina
                type: string
              clusterName:
                description: The owner's name in Azure. A rebuilt cluster with the
                  same name finds its identities again.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: must be letters, digits, '-', '.' and '_', starting with
                    a letter or digit
                  rule: self.matches(r'^[A-Za-z0-9][-A-Za-z0-9._]*$')
              credential:
                description: As whom azbind acts. When omitted, the operator's own
                  credential.
                nullable: true
                properties:
                  clientSecret:
                    description: Use an application's client secret.
                    nullable: true
                    properties:
                      clientId:
                        description: The application's client id.
                        maxLength: 36
                        type: string
                        x-kubernetes-validations:
                        - message: must be a GUID such as 00000000-0000-0000-0000-000000000000
                          rule: self.matches(r'^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$')
                      secretRef:
                        description: A Secret in the operator's namespace.
                        properties:
                          key:
                            default: clientSecret
                            description: The key that holds the client secret.
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: The Secret's name.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be a Kubernetes name: lower-case letters,
                                digits, ''-'' and ''.'''
                              rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                        required:
                        - name
                        type: object
                      tenantId:
                        description: When omitted, the operator's tenant.
                        maxLength: 36
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a GUID such as 00000000-0000-0000-0000-000000000000
                          rule: self.matches(r'^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$')
                    required:
                    - clientId
                    - secretRef
                    type: object
                  managedIdentity:
                    description: Use an identity of the operator's node.
                    nullable: true
                    properties:
                      clientId:
                        description: A user-assigned identity of the node. When omitted,
                          its system-assigned one.
                        maxLength: 36
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a GUID such as 00000000-0000-0000-0000-000000000000
                          rule: self.matches(r'^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$')
                    type: object
                  workloadIdentity:
                    description: Exchange the operator's ServiceAccount token.
                    nullable: true
                    properties:
                      clientId:
                        description: An identity that trusts the operator's ServiceAccount.
                        maxLength: 36
                        type: string
                        x-kubernetes-validations:
                        - message: must be a GUID such as 00000000-0000-0000-0000-000000000000
                          rule: self.matches(r'^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$')
                      tenantId:
                        description: When omitted, the operator's tenant.
                        maxLength: 36
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a GUID such as 00000000-0000-0000-0000-000000000000
                          rule: self.matches(r'^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$')
                    required:
                    - clientId
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set exactly one of workloadIdentity, managedIdentity and
                    clientSecret
                  rule: '[has(self.workloadIdentity), has(self.managedIdentity), has(self.clientSecret)].exists_one(x,
                    x)'
              endpoints:
                description: Overrides the cloud's endpoints.
                nullable: true
                properties:
                  authorityHost:
                    description: Entra ID, such as https://login.microsoftonline.com/.
                    maxLength: 600
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be an https:// URL with no query
                      rule: self.matches(r'^https://[^\s/?#]+[^\s?#]*$')
                  graph:
                    description: Microsoft Graph, such as https://graph.microsoft.com.
                    maxLength: 600
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be an https:// URL with no query
                      rule: self.matches(r'^https://[^\s/?#]+[^\s?#]*$')
                  resourceManager:
                    description: Azure Resource Manager, such as https://management.azure.com.
                    maxLength: 600
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be an https:// URL with no query
                      rule: self.matches(r'^https://[^\s/?#]+[^\s?#]*$')
                  resourceManagerAudience:
                    description: The audience of tokens for Resource Manager, such
                      as https://management.core.windows.net/.
                    maxLength: 600
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              graph:
                description: Whether azbind may call Microsoft Graph, which groups
                  and appRoles need.
                nullable: true
                properties:
                  enabled:
                    default: false
                    description: While this is false, azbind asks for no Graph token.
                    type: boolean
                type: object
              identityName:
                description: |-
                  The stem of derived identity names, from $(CLUSTER), $(NAMESPACE) and $(NAME), the binding's.
                  A hash of the owner is appended. When omitted, $(CLUSTER)-$(NAMESPACE)-$(NAME).
                maxLength: 107
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be letters, digits, '-', '_', $(CLUSTER), $(NAMESPACE)
                    and $(NAME), and not start with '-' or '_'
                  rule: self.matches(r'^([A-Za-z0-9]|\$\((CLUSTER|NAMESPACE|NAME)\))([-A-Za-z0-9_]|\$\((CLUSTER|NAMESPACE|NAME)\))*$')
              issuer:
                description: |-
                  The issuer of the cluster's tokens, byte for byte: a trailing slash counts.
                  When omitted, it is read from the API server.
                maxLength: 600
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be an https:// URL with no query
                  rule: self.matches(r'^https://[^\s/?#]+[^\s?#]*$')
              location:
                description: The region of new identities. When omitted, the group's.
                maxLength: 64
                minLength: 1
                nullable: true
                type: string
              onPolicyViolation:
                default: Report
                description: Report freezes grants that policy no longer allows. Revoke
                  removes them after five minutes.
                enum:
                - Report
                - Revoke
                type: string
              propagationDelay:
                default: 30s
                description: The wait between the last Azure write and publishing
                  a new client id.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration with units of h, m, s or ms, such as
                    30s, 10m or 1h30m
                  rule: self.matches('^([0-9]{1,6}(ms|s|m|h)){1,4}$')
              replacementDelay:
                default: 10m
                description: The same wait when the old identity still works.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration with units of h, m, s or ms, such as
                    30s, 10m or 1h30m
                  rule: self.matches('^([0-9]{1,6}(ms|s|m|h)){1,4}$')
              resourceGroup:
                description: The resource group in which identities are created.
                maxLength: 90
                type: string
                x-kubernetes-validations:
                - message: 'must be the name of a resource group, not its id: letters,
                    digits, ''-'', ''_'', ''.'' and brackets'
                  rule: self.matches(r'^[-\pL\pN_.()]*[-\pL\pN_()]$')
              resyncInterval:
                default: 10m
                description: How often each binding is checked for drift in Azure.
                  Less than 1s counts as 1s.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration with units of h, m, s or ms, such as
                    30s, 10m or 1h30m
                  rule: self.matches('^([0-9]{1,6}(ms|s|m|h)){1,4}$')
              retireAfter:
                default: 24h
                description: The least time that a replaced identity is kept.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration with units of h, m, s or ms, such as
                    30s, 10m or 1h30m
                  rule: self.matches('^([0-9]{1,6}(ms|s|m|h)){1,4}$')
              retiredIssuers:
                description: |-
                  Issuers of clusters that are gone. azbind removes their credentials and their claims
                  on roles.
                items:
                  maxLength: 600
                  minLength: 1
                  type: string
                maxItems: 100
                type: array
              subscriptionId:
                description: The subscription of the identities, and of scopes that
                  start with resourceGroups/.
                maxLength: 36
                type: string
                x-kubernetes-validations:
                - message: must be a GUID such as 00000000-0000-0000-0000-000000000000
                  rule: self.matches(r'^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$')
              tags:
                additionalProperties:
                  maxLength: 256
                  type: string
                description: Tags for every identity. A value may use $(NAMESPACE)
                  and $(LABEL:key).
                maxProperties: 47
                type: object
                x-kubernetes-validations:
                - message: the tag prefix azbind- is reserved for ownership marks
                  rule: self.all(k, !k.matches(r'(?i)^azbind-'))
                - message: tag keys are 1 to 512 characters, without a leading space
                    or any of < > % & \ ? /
                  rule: self.all(k, size(k) <= 512 && k.matches(r'^[^<>%&\\?/\pC ][^<>%&\\?/\pC]*$'))
              variables:
                additionalProperties:
                  maxLength: 512
                  type: string
                description: Names for scopes, groups and APIs, used as $(NAME) in
                  bindings and policies.
                maxProperties: 100
                type: object
                x-kubernetes-validations:
                - message: variable names are letters, digits and '_', and NAMESPACE
                    is reserved
                  rule: self.all(k, k != 'NAMESPACE' && k.matches(r'^[A-Za-z_][A-Za-z0-9_]*$'))
                - message: 'a variable is a part of an ARM id: not empty, and without
                    ''*'', ''//'', ''%'', ''?'' or ''\'''
                  rule: self.all(k, !self[k].matches(r'[*%?\\]|//|^\s*$'))
            required:
            - clusterName
            - resourceGroup
            - subscriptionId
            type: object
            x-kubernetes-validations:
            - fieldPath: .retiredIssuers
              message: retiredIssuers must not hold the profile's own issuer
              rule: '!has(self.issuer) || !has(self.retiredIssuers) || !(self.issuer
                in self.retiredIssuers)'
          status:
            default:
              observedGeneration: -1
            description: Whether the credential works, the group exists and the issuer
              is known.
            properties:
              clientId:
                description: The client id as which azbind acts.
                nullable: true
                type: string
              conditions:
                description: Ready sums up CredentialReady, ResourceGroupReady and
                  IssuerReady.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              frozen:
                description: |-
                  azbind has written to Azure with this profile, so clusterName, subscriptionId,
                  resourceGroup and identityName can no longer change.
                type: boolean
              issuer:
                description: The issuer in use.
                nullable: true
                type: string
              location:
                description: The region of new identities.
                nullable: true
                type: string
              observedGeneration:
                default: -1
                description: The generation that this status describes, or -1 before
                  the first look.
                format: int64
                type: integer
              sweptIssuers:
                description: The retired issuers whose credentials and claims have
                  been removed.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: AzureProfile
        type: object
        x-kubernetes-validations:
        - fieldPath: .spec.clusterName
          message: is frozen, since azbind has written to Azure with it; create another
            profile and move the bindings to it
          rule: '!has(oldSelf.status) || !has(oldSelf.status.frozen) || !oldSelf.status.frozen
            || self.spec.clusterName == oldSelf.spec.clusterName'
        - fieldPath: .spec.subscriptionId
          message: is frozen, since azbind has written to Azure with it; create another
            profile and move the bindings to it
          rule: '!has(oldSelf.status) || !has(oldSelf.status.frozen) || !oldSelf.status.frozen
            || self.spec.subscriptionId == oldSelf.spec.subscriptionId'
        - fieldPath: .spec.resourceGroup
          message: is frozen, since azbind has written to Azure with it; create another
            profile and move the bindings to it
          rule: '!has(oldSelf.status) || !has(oldSelf.status.frozen) || !oldSelf.status.frozen
            || self.spec.resourceGroup == oldSelf.spec.resourceGroup'
        - fieldPath: .spec.identityName
          message: is frozen, since azbind has written to Azure with it; create another
            profile and move the bindings to it
          rule: '!has(oldSelf.status) || !has(oldSelf.status.frozen) || !oldSelf.status.frozen
            || (has(self.spec.identityName) ? self.spec.identityName : '''') == (has(oldSelf.spec.identityName)
            ? oldSelf.spec.identityName : '''')'
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: guardindexes.azbind.dev
spec:
  group: azbind.dev
  names:
    kind: GuardIndex
    plural: guardindexes
    singular: guardindex
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Lets the guard look a pod's account up. The operator writes it,
          in namespaces with many bindings.
        properties:
          spec:
            description: Lets the guard look a pod's account up, where it would read
              every binding of the namespace.
            properties:
              accounts:
                additionalProperties:
                  items:
                    properties:
                      binding:
                        description: The binding's name.
                        type: string
                      previousClientIds:
                        description: As in the binding's status.
                        items:
                          type: string
                        type: array
                      published:
                        description: The account shows the binding's client id.
                        type: boolean
                    required:
                    - binding
                    - published
                    type: object
                  type: array
                default: {}
                description: By the name of a ServiceAccount, the bindings that publish
                  on it.
                type: object
                x-kubernetes-map-type: atomic
            type: object
        required:
        - spec
        title: GuardIndex
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: workloadaccesstemplates.azbind.dev
spec:
  group: azbind.dev
  names:
    categories:
    - azbind
    kind: WorkloadAccessTemplate
    plural: workloadaccesstemplates
    shortNames:
    - wat
    singular: workloadaccesstemplate
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.bindings
      name: Bindings
      type: integer
    - jsonPath: .spec.description
      name: Description
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A set of grants with parameters, which bindings ask for by name.
        properties:
          spec:
            description: A set of grants with parameters, which bindings ask for by
              name.
            properties:
              appRoles:
                description: As in a binding.
                items:
                  properties:
                    api:
                      description: The API's application (client) id, or a variable
                        of the profile.
                      maxLength: 256
                      type: string
                      x-kubernetes-validations:
                      - message: must be the API's application id or a $(VARIABLE),
                          not its name or api:// URI; az ad sp list --display-name
                          NAME --query [].appId gives it
                        rule: self.matches(r'^\s*([0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|\$\((\w+|LABEL:[-\w./]+)\))\s*$')
                    role:
                      description: The role's value, such as Invoices.Read, or its
                        GUID.
                      maxLength: 512
                      type: string
                      x-kubernetes-validations:
                      - message: must be a role's name, GUID or definition id; roles
                          have no wildcard
                        rule: self.matches(r'^\s*[^\s*][^*\pC]*$')
                  required:
                  - api
                  - role
                  type: object
                maxItems: 10
                type: array
              cosmosRoles:
                description: As in a binding.
                items:
                  properties:
                    account:
                      description: The account's ARM id, or resourceGroups/... within
                        the profile's subscription.
                      maxLength: 512
                      type: string
                      x-kubernetes-validations:
                      - message: must start with /subscriptions/, resourceGroups/
                          or a $(VARIABLE); for a portal URL, use the Resource ID
                          from the resource's Properties page
                        rule: self.matches(r'(?i)^\s*/?(subscriptions|resourcegroups|providers|\$\()')
                      - message: must be a plain ARM id, without '..', '//', '%',
                          '?' or '\', or a '#' in a group's name
                        rule: '!self.matches(r''(?i)[%?\\]|resourcegroups/[^/]*#|//|/\.+(/|\s*$)'')'
                      - message: must end in /providers/Microsoft.DocumentDB/databaseAccounts/NAME
                        rule: self.contains('$(') || self.matches(r'(?i)/providers/Microsoft.DocumentDB/databaseAccounts/[-a-z0-9]+/?\s*$')
                    container:
                      description: Narrows the role to this container of the database.
                        Its case counts.
                      maxLength: 100
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be the plain name of one database or container,
                          without any of / \ ? # *'
                        rule: self.matches(r'^\s*(\$\(LABEL:[-\w./]+\)|[^\s/\\?#*])(\$\(LABEL:[-\w./]+\)|[^/\\?#*])*$')
                    database:
                      description: Narrows the role to this database. Its case counts.
                      maxLength: 100
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be the plain name of one database or container,
                          without any of / \ ? # *'
                        rule: self.matches(r'^\s*(\$\(LABEL:[-\w./]+\)|[^\s/\\?#*])(\$\(LABEL:[-\w./]+\)|[^/\\?#*])*$')
                    role:
                      description: 'A data-plane role of the account, built-in or
                        custom: its name or GUID.'
                      maxLength: 512
                      type: string
                      x-kubernetes-validations:
                      - message: must be a role's name, GUID or definition id; roles
                          have no wildcard
                        rule: self.matches(r'^\s*[^\s*][^*\pC]*$')
                  required:
                  - account
                  - role
                  type: object
                  x-kubernetes-validations:
                  - message: a container needs its database
                    rule: '!has(self.container) || has(self.database)'
                maxItems: 10
                type: array
              description:
                description: What the access is for. `azbind allowed` shows it to
                  tenants.
                maxLength: 512
                nullable: true
                type: string
              groups:
                description: As in a binding.
                items:
                  properties:
                    id:
                      description: The group's object id, or a variable of the profile.
                      maxLength: 256
                      type: string
                      x-kubernetes-validations:
                      - message: must be the group's object id or a $(VARIABLE), since
                          names are not unique; az ad group show --group NAME --query
                          id gives it
                        rule: self.matches(r'^\s*([0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|\$\((\w+|LABEL:[-\w./]+)\))\s*$')
                  required:
                  - id
                  type: object
                maxItems: 10
                type: array
              keyVaultPolicies:
                description: As in a binding.
                items:
                  properties:
                    certificates:
                      description: Permissions on the vault's certificates, such as
                        get and list.
                      items:
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be one of get, list, create, update, import,
                            delete, backup, restore, recover, purge, managecontacts,
                            getissuers, listissuers, setissuers, deleteissuers, manageissuers,
                            all
                          rule: self.matches(r'(?i)^\s*(get|list|create|update|import|delete|backup|restore|recover|purge|managecontacts|getissuers|listissuers|setissuers|deleteissuers|manageissuers|all)\s*$')
                      maxItems: 17
                      type: array
                    keys:
                      description: Permissions on the vault's keys, such as wrapKey
                        and unwrapKey.
                      items:
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be one of get, list, create, update, import,
                            delete, backup, restore, recover, purge, encrypt, decrypt,
                            wrapKey, unwrapKey, sign, verify, release, rotate, getrotationpolicy,
                            setrotationpolicy, all
                          rule: self.matches(r'(?i)^\s*(get|list|create|update|import|delete|backup|restore|recover|purge|encrypt|decrypt|wrapKey|unwrapKey|sign|verify|release|rotate|getrotationpolicy|setrotationpolicy|all)\s*$')
                      maxItems: 21
                      type: array
                    secrets:
                      description: Permissions on the vault's secrets, such as get
                        and list.
                      items:
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be one of get, list, set, delete, backup,
                            restore, recover, purge, all
                          rule: self.matches(r'(?i)^\s*(get|list|set|delete|backup|restore|recover|purge|all)\s*$')
                      maxItems: 9
                      type: array
                    vault:
                      description: The vault's ARM id, or resourceGroups/... within
                        the profile's subscription.
                      maxLength: 512
                      type: string
                      x-kubernetes-validations:
                      - message: must start with /subscriptions/, resourceGroups/
                          or a $(VARIABLE); for a portal URL, use the Resource ID
                          from the resource's Properties page
                        rule: self.matches(r'(?i)^\s*/?(subscriptions|resourcegroups|providers|\$\()')
                      - message: must be a plain ARM id, without '..', '//', '%',
                          '?' or '\', or a '#' in a group's name
                        rule: '!self.matches(r''(?i)[%?\\]|resourcegroups/[^/]*#|//|/\.+(/|\s*$)'')'
                      - message: must end in /providers/Microsoft.KeyVault/vaults/NAME
                        rule: self.contains('$(') || self.matches(r'(?i)/providers/Microsoft.KeyVault/vaults/[-a-z0-9]+/?\s*$')
                  required:
                  - vault
                  type: object
                  x-kubernetes-validations:
                  - message: list at least one permission under secrets, keys or certificates
                    rule: has(self.secrets) && size(self.secrets) > 0 || has(self.keys)
                      && size(self.keys) > 0 || has(self.certificates) && size(self.certificates)
                      > 0
                maxItems: 10
                type: array
              parameters:
                description: What a binding fills in. The grants use each as $(NAME),
                  anywhere but in a role.
                items:
                  properties:
                    allowed:
                      description: |-
                        Patterns for the value. '*' matches any text, so ["*"] allows any name. $(NAMESPACE),
                        $(LABEL:key) and the profile's variables are expanded.
                      items:
                        maxLength: 512
                        minLength: 1
                        type: string
                      maxItems: 50
                      minItems: 1
                      type: array
                    default:
                      description: The value where a binding gives none. It may use
                        the same variables, and must be allowed.
                      maxLength: 512
                      minLength: 1
                      nullable: true
                      type: string
                    description:
                      description: What to fill in.
                      maxLength: 512
                      nullable: true
                      type: string
                    name:
                      description: It hides a variable of the profile that has the
                        same name.
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: must be letters, digits and '_', and not start with
                          a digit
                        rule: self.matches(r'^[A-Za-z_][A-Za-z0-9_]*$')
                      - message: NAMESPACE is reserved
                        rule: self != 'NAMESPACE'
                  required:
                  - allowed
                  - name
                  type: object
                maxItems: 10
                type: array
                x-kubernetes-validations:
                - message: lists the same parameter twice
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
              roleAssignments:
                description: As in a binding. A condition may use variables too.
                items:
                  properties:
                    condition:
                      description: An Azure ABAC condition that narrows the role.
                      maxLength: 8192
                      nullable: true
                      type: string
                    role:
                      description: 'A built-in or custom role: its name, GUID or full
                        definition id.'
                      maxLength: 512
                      type: string
                      x-kubernetes-validations:
                      - message: must be a role's name, GUID or definition id; roles
                          have no wildcard
                        rule: self.matches(r'^\s*[^\s*][^*\pC]*$')
                    scope:
                      description: |-
                        A full ARM id, or resourceGroups/... within the profile's subscription.
                        May use $(NAMESPACE), $(LABEL:key) and the profile's variables.
                      maxLength: 1024
                      type: string
                      x-kubernetes-validations:
                      - message: must start with /subscriptions/, resourceGroups/
                          or a $(VARIABLE); for a portal URL, use the Resource ID
                          from the resource's Properties page
                        rule: self.matches(r'(?i)^\s*/?(subscriptions|resourcegroups|providers|\$\()')
                      - message: must be a plain ARM id, without '..', '//', '%',
                          '?' or '\', or a '#' in a group's name
                        rule: '!self.matches(r''(?i)[%?\\]|resourcegroups/[^/]*#|//|/\.+(/|\s*$)'')'
                      - message: 'must name one scope: ''*'' works only in policies'
                        rule: '!self.contains(''*'')'
                      - message: must be a whole ARM id, such as /subscriptions/GUID,
                          resourceGroups/NAME or resourceGroups/NAME/providers/NAMESPACE/TYPE/NAME
                        rule: self.contains('$(') || self.matches(r'(?i)^\s*/?((subscriptions/[0-9a-f-]{36}|resourcegroups/[^/]+|subscriptions/[0-9a-f-]{36}/resourcegroups/[^/]+)(/providers/[^/]+(/[^/]+/[^/]+)+)?|providers/microsoft.management/managementgroups/[^/]+)/?\s*$')
                  required:
                  - role
                  - scope
                  type: object
                maxItems: 20
                type: array
            type: object
          status:
            default:
              observedGeneration: -1
            properties:
              bindings:
                description: How many bindings use it.
                format: int32
                nullable: true
                type: integer
              conditions:
                description: Ready says that the template is valid.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                default: -1
                description: The generation that this status describes, or -1 before
                  the first look.
                format: int64
                type: integer
            type: object
        required:
        - spec
        title: WorkloadAccessTemplate
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: workloadidentitybindings.azbind.dev
spec:
  group: azbind.dev
  names:
    categories:
    - azbind
    kind: WorkloadIdentityBinding
    plural: workloadidentitybindings
    shortNames:
    - wib
    singular: workloadidentitybinding
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.clientId
      name: Client ID
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An Azure identity with its roles, and the ServiceAccounts that
          may use it.
        properties:
          spec:
            default: {}
            description: An Azure identity with its roles, and the ServiceAccounts
              that may use it.
            properties:
              access:
                description: Access by WorkloadAccessTemplate. Its grants are added
                  to those below.
                items:
                  description: An entry of a binding's `spec.access`.
                  properties:
                    template:
                      description: The name of a WorkloadAccessTemplate.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be a Kubernetes name: lower-case letters, digits,
                          ''-'' and ''.'''
                        rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                    with:
                      additionalProperties:
                        maxLength: 253
                        type: string
                      description: 'A value for each of its parameters: one name,
                        of letters, digits, ''-'', ''_'' and ''.''.'
                      maxProperties: 10
                      type: object
                  required:
                  - template
                  type: object
                maxItems: 20
                type: array
              appRoles:
                description: |-
                  The identity's roles in APIs that Entra protects. They need Graph in the profile.
                  A token that has been issued keeps a role for up to 24 hours after it leaves this list.
                items:
                  properties:
                    api:
                      description: The API's application (client) id, or a variable
                        of the profile.
                      maxLength: 256
                      type: string
                      x-kubernetes-validations:
                      - message: must be the API's application id or a $(VARIABLE),
                          not its name or api:// URI; az ad sp list --display-name
                          NAME --query [].appId gives it
                        rule: self.matches(r'^\s*([0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|\$\((\w+|LABEL:[-\w./]+)\))\s*$')
                    role:
                      description: The role's value, such as Invoices.Read, or its
                        GUID.
                      maxLength: 512
                      type: string
                      x-kubernetes-validations:
                      - message: must be a role's name, GUID or definition id; roles
                          have no wildcard
                        rule: self.matches(r'^\s*[^\s*][^*\pC]*$')
                  required:
                  - api
                  - role
                  type: object
                maxItems: 40
                type: array
              configMap:
                description: Also publish the identity's ids in a ConfigMap.
                nullable: true
                properties:
                  azureJson:
                    description: Add the key azure.json, for external-dns.
                    nullable: true
                    properties:
                      enabled:
                        default: false
                        description: Whether to add the key.
                        type: boolean
                      resourceGroup:
                        description: When omitted, the group of the binding's DNS
                          zones.
                        maxLength: 90
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be the name of a resource group, not its
                            id: letters, digits, ''-'', ''_'', ''.'' and brackets'
                          rule: self.matches(r'^[-\pL\pN_.()]*[-\pL\pN_()]$')
                      subscriptionId:
                        description: When omitted, the subscription of the binding's
                          DNS zones.
                        maxLength: 36
                        nullable: true
                        type: string
                        x-kubernetes-validations:
                        - message: must be a GUID such as 00000000-0000-0000-0000-000000000000
                          rule: self.matches(r'^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$')
                    type: object
                  data:
                    additionalProperties:
                      maxLength: 4096
                      type: string
                    description: |-
                      Further keys. A value may use $(CLIENT_ID), $(TENANT_ID), $(PRINCIPAL_ID),
                      $(SUBSCRIPTION_ID), $(IDENTITY_NAME) and $(IDENTITY_ID). $$( stands for $( itself.
                    maxProperties: 32
                    type: object
                    x-kubernetes-validations:
                    - message: a ConfigMap's keys are letters, digits, '-', '_' and
                        '.'
                      rule: self.all(k, size(k) <= 253 && k.matches(r'^\.?[-\w][-\w.]*$'))
                  name:
                    description: The ConfigMap's name. azbind creates it, and never
                      overwrites somebody else's.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be a Kubernetes name: lower-case letters, digits,
                        ''-'' and ''.'''
                      rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                required:
                - name
                type: object
              cosmosRoles:
                description: The identity's data-plane roles in Cosmos DB for NoSQL.
                items:
                  properties:
                    account:
                      description: The account's ARM id, or resourceGroups/... within
                        the profile's subscription.
                      maxLength: 512
                      type: string
                      x-kubernetes-validations:
                      - message: must start with /subscriptions/, resourceGroups/
                          or a $(VARIABLE); for a portal URL, use the Resource ID
                          from the resource's Properties page
                        rule: self.matches(r'(?i)^\s*/?(subscriptions|resourcegroups|providers|\$\()')
                      - message: must be a plain ARM id, without '..', '//', '%',
                          '?' or '\', or a '#' in a group's name
                        rule: '!self.matches(r''(?i)[%?\\]|resourcegroups/[^/]*#|//|/\.+(/|\s*$)'')'
                      - message: must end in /providers/Microsoft.DocumentDB/databaseAccounts/NAME
                        rule: self.contains('$(') || self.matches(r'(?i)/providers/Microsoft.DocumentDB/databaseAccounts/[-a-z0-9]+/?\s*$')
                    container:
                      description: Narrows the role to this container of the database.
                        Its case counts.
                      maxLength: 100
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be the plain name of one database or container,
                          without any of / \ ? # *'
                        rule: self.matches(r'^\s*(\$\(LABEL:[-\w./]+\)|[^\s/\\?#*])(\$\(LABEL:[-\w./]+\)|[^/\\?#*])*$')
                    database:
                      description: Narrows the role to this database. Its case counts.
                      maxLength: 100
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be the plain name of one database or container,
                          without any of / \ ? # *'
                        rule: self.matches(r'^\s*(\$\(LABEL:[-\w./]+\)|[^\s/\\?#*])(\$\(LABEL:[-\w./]+\)|[^/\\?#*])*$')
                    role:
                      description: 'A data-plane role of the account, built-in or
                        custom: its name or GUID.'
                      maxLength: 512
                      type: string
                      x-kubernetes-validations:
                      - message: must be a role's name, GUID or definition id; roles
                          have no wildcard
                        rule: self.matches(r'^\s*[^\s*][^*\pC]*$')
                  required:
                  - account
                  - role
                  type: object
                  x-kubernetes-validations:
                  - message: a container needs its database
                    rule: '!has(self.container) || has(self.database)'
                maxItems: 40
                type: array
              deletionPolicy:
                description: |-
                  What happens in Azure when the binding is deleted or its identity is replaced:
                  Delete (when omitted), RetainIdentity or Orphan.
                enum:
                - Delete
                - RetainIdentity
                - Orphan
                - null
                nullable: true
                type: string
              groups:
                description: |-
                  The Entra security groups that the identity is a member of. They need Graph in the profile.
                  A token that has been issued keeps a group for up to 24 hours after it leaves this list.
                items:
                  properties:
                    id:
                      description: The group's object id, or a variable of the profile.
                      maxLength: 256
                      type: string
                      x-kubernetes-validations:
                      - message: must be the group's object id or a $(VARIABLE), since
                          names are not unique; az ad group show --group NAME --query
                          id gives it
                        rule: self.matches(r'^\s*([0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|\$\((\w+|LABEL:[-\w./]+)\))\s*$')
                  required:
                  - id
                  type: object
                maxItems: 40
                type: array
              identity:
                description: The identity. When omitted, azbind creates one with a
                  derived name.
                nullable: true
                properties:
                  existing:
                    description: |-
                      Use an identity that exists already. Unless it is adopted, azbind never changes or
                      deletes it.
                    nullable: true
                    properties:
                      adopt:
                        description: |-
                          Take over the identity in place, with the credentials of the binding's accounts and the
                          grants that it lists. They are then treated as azbind's own, deletionPolicy included.
                          Clearing this hands them back. It needs adoptableIdentities in a policy.
                        type: boolean
                      id:
                        description: The identity's ARM id. It is waited for if it
                          does not exist yet.
                        maxLength: 1024
                        type: string
                        x-kubernetes-validations:
                        - message: must start with /subscriptions/, resourceGroups/
                            or a $(VARIABLE); for a portal URL, use the Resource ID
                            from the resource's Properties page
                          rule: self.matches(r'(?i)^\s*/?(subscriptions|resourcegroups|providers|\$\()')
                        - message: must be a plain ARM id, without '..', '//', '%',
                            '?' or '\', or a '#' in a group's name
                          rule: '!self.matches(r''(?i)[%?\\]|resourcegroups/[^/]*#|//|/\.+(/|\s*$)'')'
                        - message: 'must name one scope: ''*'' works only in policies'
                          rule: '!self.contains(''*'')'
                        - message: must be a whole ARM id, such as /subscriptions/GUID,
                            resourceGroups/NAME or resourceGroups/NAME/providers/NAMESPACE/TYPE/NAME
                          rule: self.contains('$(') || self.matches(r'(?i)^\s*/?((subscriptions/[0-9a-f-]{36}|resourcegroups/[^/]+|subscriptions/[0-9a-f-]{36}/resourcegroups/[^/]+)(/providers/[^/]+(/[^/]+/[^/]+)+)?|providers/microsoft.management/managementgroups/[^/]+)/?\s*$')
                        - message: must end in /providers/Microsoft.ManagedIdentity/userAssignedIdentities/NAME
                          rule: self.contains('$(') || self.matches(r'(?i)/providers/microsoft.managedidentity/userassignedidentities/[^/]+/?\s*$')
                    required:
                    - id
                    type: object
                  name:
                    description: |-
                      The stem of the identity's name, to which a hash of the owner is appended.
                      Changing it replaces the identity.
                    maxLength: 107
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: must be letters, digits, '-' and '_', starting with
                        a letter or digit; Azure allows no dots
                      rule: self.matches(r'^[A-Za-z0-9][-A-Za-z0-9_]*$')
                  tags:
                    additionalProperties:
                      maxLength: 256
                      type: string
                    description: |-
                      Extra Azure tags. The profile's tags win over these. A value may use $(NAMESPACE) and
                      $(LABEL:key).
                    maxProperties: 47
                    type: object
                    x-kubernetes-validations:
                    - message: the tag prefix azbind- is reserved for ownership marks
                      rule: self.all(k, !k.matches(r'(?i)^azbind-'))
                    - message: tag keys are 1 to 512 characters, without a leading
                        space or any of < > % & \ ? /
                      rule: self.all(k, size(k) <= 512 && k.matches(r'^[^<>%&\\?/\pC
                        ][^<>%&\\?/\pC]*$'))
                type: object
                x-kubernetes-validations:
                - message: 'existing excludes name and tags: azbind never changes
                    somebody else''s identity'
                  rule: '!has(self.existing) || !(has(self.name) || has(self.tags))'
              keyVaultPolicies:
                description: The identity's permissions in vaults that do not use
                  Azure RBAC.
                items:
                  properties:
                    certificates:
                      description: Permissions on the vault's certificates, such as
                        get and list.
                      items:
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be one of get, list, create, update, import,
                            delete, backup, restore, recover, purge, managecontacts,
                            getissuers, listissuers, setissuers, deleteissuers, manageissuers,
                            all
                          rule: self.matches(r'(?i)^\s*(get|list|create|update|import|delete|backup|restore|recover|purge|managecontacts|getissuers|listissuers|setissuers|deleteissuers|manageissuers|all)\s*$')
                      maxItems: 17
                      type: array
                    keys:
                      description: Permissions on the vault's keys, such as wrapKey
                        and unwrapKey.
                      items:
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be one of get, list, create, update, import,
                            delete, backup, restore, recover, purge, encrypt, decrypt,
                            wrapKey, unwrapKey, sign, verify, release, rotate, getrotationpolicy,
                            setrotationpolicy, all
                          rule: self.matches(r'(?i)^\s*(get|list|create|update|import|delete|backup|restore|recover|purge|encrypt|decrypt|wrapKey|unwrapKey|sign|verify|release|rotate|getrotationpolicy|setrotationpolicy|all)\s*$')
                      maxItems: 21
                      type: array
                    secrets:
                      description: Permissions on the vault's secrets, such as get
                        and list.
                      items:
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be one of get, list, set, delete, backup,
                            restore, recover, purge, all
                          rule: self.matches(r'(?i)^\s*(get|list|set|delete|backup|restore|recover|purge|all)\s*$')
                      maxItems: 9
                      type: array
                    vault:
                      description: The vault's ARM id, or resourceGroups/... within
                        the profile's subscription.
                      maxLength: 512
                      type: string
                      x-kubernetes-validations:
                      - message: must start with /subscriptions/, resourceGroups/
                          or a $(VARIABLE); for a portal URL, use the Resource ID
                          from the resource's Properties page
                        rule: self.matches(r'(?i)^\s*/?(subscriptions|resourcegroups|providers|\$\()')
                      - message: must be a plain ARM id, without '..', '//', '%',
                          '?' or '\', or a '#' in a group's name
                        rule: '!self.matches(r''(?i)[%?\\]|resourcegroups/[^/]*#|//|/\.+(/|\s*$)'')'
                      - message: must end in /providers/Microsoft.KeyVault/vaults/NAME
                        rule: self.contains('$(') || self.matches(r'(?i)/providers/Microsoft.KeyVault/vaults/[-a-z0-9]+/?\s*$')
                  required:
                  - vault
                  type: object
                  x-kubernetes-validations:
                  - message: list at least one permission under secrets, keys or certificates
                    rule: has(self.secrets) && size(self.secrets) > 0 || has(self.keys)
                      && size(self.keys) > 0 || has(self.certificates) && size(self.certificates)
                      > 0
                maxItems: 15
                type: array
              profile:
                default: default
                description: The AzureProfile that says where the identity lives.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: 'must be a Kubernetes name: lower-case letters, digits,
                    ''-'' and ''.'''
                  rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
              publishTo:
                description: |-
                  Objects of the namespace that need the client id written into their spec. azbind waits
                  for each, and changes only the fields for the id.
                items:
                  properties:
                    kind:
                      description: |-
                        A SecretProviderClass gets spec.parameters.clientID and tenantID, and a
                        TriggerAuthentication spec.podIdentity.identityId.
                      enum:
                      - SecretProviderClass
                      - TriggerAuthentication
                      maxLength: 32
                      type: string
                    name:
                      description: The object's name.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be a Kubernetes name: lower-case letters, digits,
                          ''-'' and ''.'''
                        rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-validations:
                - message: lists the same object twice
                  rule: self.all(a, self.exists_one(b, a.kind == b.kind && a.name
                    == b.name))
              restart:
                description: What happens to pods that do not carry the published
                  identity.
                nullable: true
                properties:
                  policy:
                    description: |-
                      Rolling (when omitted) rolls the workload, Evict evicts one pod at a time,
                      and Never only reports.
                    enum:
                    - Rolling
                    - Evict
                    - Never
                    - null
                    nullable: true
                    type: string
                type: object
              roleAssignments:
                description: The roles of the identity. A role that leaves this list
                  is revoked.
                items:
                  properties:
                    condition:
                      description: An Azure ABAC condition that narrows the role.
                      maxLength: 8192
                      nullable: true
                      type: string
                    role:
                      description: 'A built-in or custom role: its name, GUID or full
                        definition id.'
                      maxLength: 512
                      type: string
                      x-kubernetes-validations:
                      - message: must be a role's name, GUID or definition id; roles
                          have no wildcard
                        rule: self.matches(r'^\s*[^\s*][^*\pC]*$')
                    scope:
                      description: |-
                        A full ARM id, or resourceGroups/... within the profile's subscription.
                        May use $(NAMESPACE), $(LABEL:key) and the profile's variables.
                      maxLength: 1024
                      type: string
                      x-kubernetes-validations:
                      - message: must start with /subscriptions/, resourceGroups/
                          or a $(VARIABLE); for a portal URL, use the Resource ID
                          from the resource's Properties page
                        rule: self.matches(r'(?i)^\s*/?(subscriptions|resourcegroups|providers|\$\()')
                      - message: must be a plain ARM id, without '..', '//', '%',
                          '?' or '\', or a '#' in a group's name
                        rule: '!self.matches(r''(?i)[%?\\]|resourcegroups/[^/]*#|//|/\.+(/|\s*$)'')'
                      - message: 'must name one scope: ''*'' works only in policies'
                        rule: '!self.contains(''*'')'
                      - message: must be a whole ARM id, such as /subscriptions/GUID,
                          resourceGroups/NAME or resourceGroups/NAME/providers/NAMESPACE/TYPE/NAME
                        rule: self.contains('$(') || self.matches(r'(?i)^\s*/?((subscriptions/[0-9a-f-]{36}|resourcegroups/[^/]+|subscriptions/[0-9a-f-]{36}/resourcegroups/[^/]+)(/providers/[^/]+(/[^/]+/[^/]+)+)?|providers/microsoft.management/managementgroups/[^/]+)/?\s*$')
                  required:
                  - role
                  - scope
                  type: object
                maxItems: 100
                type: array
              serviceAccounts:
                description: The accounts that may use the identity. When omitted,
                  one that is named like the binding.
                items:
                  properties:
                    mode:
                      default: Manage
                      description: |-
                        Manage annotates the account and creates it if it is absent. Annotate waits for it.
                        FederateOnly trusts it and leaves it alone.
                      enum:
                      - Manage
                      - Annotate
                      - FederateOnly
                      type: string
                    name:
                      description: The ServiceAccount's name.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be a Kubernetes name: lower-case letters, digits,
                          ''-'' and ''.'''
                        rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                    namespace:
                      description: |-
                        The binding's namespace when omitted. Another one needs FederateOnly, and a policy
                        that allows the account.
                      maxLength: 63
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be a namespace name: lower-case letters, digits
                          and ''-'''
                        rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                    omitTenantId:
                      default: false
                      description: Leave out the tenant-id annotation.
                      type: boolean
                    takeOver:
                      default: false
                      description: Replace a different client id that somebody else
                        put on the account.
                      type: boolean
                    tokenExpirationSeconds:
                      description: The lifetime of the token that the webhook projects.
                        When omitted, the webhook's default.
                      format: int32
                      maximum: 86400
                      minimum: 3600
                      nullable: true
                      type: integer
                  required:
                  - name
                  type: object
                maxItems: 20
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: lists the same account twice
                  rule: 'self.all(a, self.exists_one(b, a.name == b.name && (has(a.__namespace__)
                    ? a.__namespace__ : '''') == (has(b.__namespace__) ? b.__namespace__
                    : '''')))'
              suspend:
                default: false
                description: Change nothing until this is cleared.
                type: boolean
            type: object
          status:
            default:
              observedGeneration: -1
            description: What azbind last saw and did.
            properties:
              claimsChangedAt:
                description: |-
                  When the published identity last gained a group or an app role. An older pod may hold a
                  token without it, so the restart policy applies to it.
                format: date-time
                nullable: true
                type: string
              clientId:
                description: The client id of the published identity.
                nullable: true
                type: string
              conditions:
                description: |-
                  Ready sums up Authorized, IdentityReady, FederationReady, RolesAssigned and
                  ServiceAccountReady. Synced and WorkloadsCurrent stand apart.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              configMaps:
                description: The binding's ConfigMap, and a renamed one until it is
                  removed.
                items:
                  description: An object in the binding's namespace.
                  properties:
                    changedAt:
                      description: Except for an account, when the published data
                        last changed.
                      format: date-time
                      nullable: true
                      type: string
                    digest:
                      description: Except for an account, a digest of the published
                        data.
                      nullable: true
                      type: string
                    name:
                      description: The object's name.
                      type: string
                    state:
                      description: Published means that the object shows status.clientId.
                      enum:
                      - Pending
                      - Published
                      - Missing
                      - Conflict
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
              grants:
                description: The groups, Cosmos DB roles, vault permissions and app
                  roles.
                items:
                  properties:
                    allowedBy:
                      description: The WorkloadIdentityPolicy that allows it. Of several,
                        the first by name.
                      nullable: true
                      type: string
                    ids:
                      description: How azbind tells the grant from others, or each
                        of a vault's permissions.
                      items:
                        type: string
                      type: array
                    kind:
                      description: Group, CosmosRole, KeyVaultPolicy or AppRole.
                      type: string
                    message:
                      description: Why it is in this state, where that needs saying.
                      nullable: true
                      type: string
                    role:
                      description: |-
                        The role as the spec names it, or a vault's permissions. Those in different states have
                        an entry each.
                      nullable: true
                      type: string
                    since:
                      description: When it was created, where Azure says so.
                      format: date-time
                      nullable: true
                      type: string
                    state:
                      description: As in roleAssignments.
                      enum:
                      - Pending
                      - Assigned
                      - External
                      - Denied
                      - Conflict
                      - Failed
                      - Dropped
                      type: string
                    target:
                      description: The group's id, the Cosmos DB scope, the vault's
                        id or the API's application id.
                      type: string
                    template:
                      description: The WorkloadAccessTemplate that it came from, or
                        that alone allows it.
                      nullable: true
                      type: string
                  required:
                  - kind
                  - state
                  - target
                  type: object
                type: array
              identityId:
                description: The ARM id of the published identity.
                nullable: true
                type: string
              inventory:
                description: |-
                  Where azbind has written in Azure. These are hints for clean-up: nothing is deleted
                  unless the marks in Azure confirm them.
                items:
                  description: An identity that the binding uses, is building or is
                    retiring.
                  properties:
                    accounts:
                      description: The accounts that it may trust, as namespace/name.
                      items:
                        type: string
                      type: array
                    adopted:
                      description: It may bear the marks of an adoption.
                      type: boolean
                    adoptedAt:
                      description: When azbind was sure that nobody else had adopted
                        it at the same time.
                      format: date-time
                      nullable: true
                      type: string
                    clientId:
                      description: Its client id, once it has been seen in Azure.
                      nullable: true
                      type: string
                    completeSince:
                      description: When its last credential or role fell into place.
                        The propagation delay counts from here.
                      format: date-time
                      nullable: true
                      type: string
                    existing:
                      description: It was named in identity.existing, so it is never
                        deleted unless it is adopted.
                      type: boolean
                    formerPrincipalIds:
                      description: Principals that it had before it was deleted in
                        Azure, until their roles are removed.
                      items:
                        type: string
                      type: array
                    grants:
                      description: The roles that it may hold.
                      items:
                        properties:
                          confirmed:
                            description: The assignment has been seen in Azure, and
                              not only attempted.
                            type: boolean
                          name:
                            description: The assignment's own GUID, if it was adopted
                              under one that azbind did not derive.
                            nullable: true
                            type: string
                          roleId:
                            description: The role's GUID.
                            type: string
                          scope:
                            description: The full scope.
                            type: string
                        required:
                        - roleId
                        - scope
                        type: object
                      type: array
                    hasNewClaims:
                      description: It has gained a group or an app role, and pods
                        are yet to be restarted for that.
                      type: boolean
                    id:
                      description: The identity's ARM id.
                      type: string
                    ledger:
                      description: The other grants that it may hold, as its tags
                        record them.
                      items:
                        properties:
                          confirmed:
                            description: The grant has been seen in Azure, and not
                              only attempted.
                            type: boolean
                          entry:
                            description: The tag's key, and after a slash the item
                              of its value.
                            type: string
                        required:
                        - entry
                        type: object
                      type: array
                    principalId:
                      description: Its principal id, once it has been seen in Azure.
                      nullable: true
                      type: string
                    profile:
                      description: The AzureProfile through which it is reached.
                      type: string
                    retiringSince:
                      description: When another identity replaced it. retireAfter
                        counts from here.
                      format: date-time
                      nullable: true
                      type: string
                    tagKeys:
                      description: The keys of the extra tags that azbind put on it.
                      items:
                        type: string
                      type: array
                  required:
                  - id
                  - profile
                  type: object
                type: array
              lastHandledReconcile:
                description: The last value of the azbind.dev/reconcile annotation
                  that was acted on.
                nullable: true
                type: string
              moreUnmanagedGrants:
                description: How many more there are than unmanagedGrants lists.
                format: int32
                nullable: true
                type: integer
              observedGeneration:
                default: -1
                description: The generation that this status describes, or -1 before
                  the first look.
                format: int64
                type: integer
              otherCredentials:
                description: Credentials that this binding holds for the issuers of
                  other clusters with the same name.
                items:
                  properties:
                    issuer:
                      description: List this in the profile's retiredIssuers once
                        its cluster is gone.
                      type: string
                    name:
                      description: The federated credential's name.
                      type: string
                    subject:
                      description: The account that it trusts.
                      type: string
                  required:
                  - issuer
                  - name
                  - subject
                  type: object
                type: array
              outdatedWorkloads:
                description: Workloads with pods that do not carry the published identity.
                items:
                  properties:
                    kind:
                      description: The workload's kind, or Pod for a pod without an
                        owner.
                      type: string
                    message:
                      description: The cause and the remedy.
                      type: string
                    name:
                      description: The workload's name.
                      type: string
                    pods:
                      description: How many of its pods are out of date.
                      format: int32
                      type: integer
                    reason:
                      description: In one word, what azbind is doing about it, or
                        why it does nothing.
                      type: string
                    restart:
                      description: The restart that azbind has begun, until it is
                        complete.
                      nullable: true
                      properties:
                        attempts:
                          description: Rollouts so far, or evictions since one last
                            helped.
                          format: int32
                          type: integer
                        progressedAt:
                          description: When the last step was taken, or the last pod
                            was replaced.
                          format: date-time
                          type: string
                        remaining:
                          description: The fewest out-of-date pods that it has had
                            since the restart began.
                          format: int32
                          type: integer
                        replicas:
                          description: How many pods the workload had at the last
                            step.
                          format: int32
                          type: integer
                        target:
                          description: A digest of what the pods are to pick up. Attempts
                            count anew when it changes.
                          type: string
                      required:
                      - attempts
                      - progressedAt
                      - remaining
                      - replicas
                      - target
                      type: object
                  required:
                  - kind
                  - message
                  - name
                  - pods
                  - reason
                  type: object
                type: array
              previousClientIds:
                description: Client ids that were published before, oldest first.
                  The guard refuses pods that carry one.
                items:
                  maxLength: 64
                  type: string
                maxItems: 10
                type: array
              principalId:
                description: The principal (object) id of the published identity.
                nullable: true
                type: string
              publishTo:
                description: One entry for each object in spec.publishTo, and a dropped
                  one until it is released.
                items:
                  description: An object in the binding's namespace.
                  properties:
                    changedAt:
                      description: Except for an account, when the published data
                        last changed.
                      format: date-time
                      nullable: true
                      type: string
                    digest:
                      description: Except for an account, a digest of the published
                        data.
                      nullable: true
                      type: string
                    kind:
                      description: The object's kind.
                      enum:
                      - SecretProviderClass
                      - TriggerAuthentication
                      type: string
                    name:
                      description: The object's name.
                      type: string
                    state:
                      description: Published means that the object shows status.clientId.
                      enum:
                      - Pending
                      - Published
                      - Missing
                      - Conflict
                      type: string
                  required:
                  - kind
                  - name
                  - state
                  type: object
                type: array
              quarantine:
                description: The WorkloadIdentityQuarantine that has cut the binding's
                  access off, until that comes back.
                maxLength: 253
                nullable: true
                type: string
              roleAssignments:
                description: One entry for each role assignment.
                items:
                  properties:
                    allowedBy:
                      description: The WorkloadIdentityPolicy that allows it. Of several,
                        the first by name.
                      nullable: true
                      type: string
                    id:
                      description: The ARM id of the assignment.
                      nullable: true
                      type: string
                    message:
                      description: Why it is in this state, where that needs saying.
                      nullable: true
                      type: string
                    role:
                      description: The role as the spec names it, or its GUID once
                        it has left the spec.
                      type: string
                    scope:
                      description: The full scope.
                      type: string
                    since:
                      description: When it was created, where Azure says so.
                      format: date-time
                      nullable: true
                      type: string
                    state:
                      description: |-
                        External means that somebody else's assignment satisfies it. Dropped means that it has
                        left the spec, but is still in Azure.
                      enum:
                      - Pending
                      - Assigned
                      - External
                      - Denied
                      - Conflict
                      - Failed
                      - Dropped
                      type: string
                    template:
                      description: The WorkloadAccessTemplate that it came from, or
                        that alone allows it.
                      nullable: true
                      type: string
                  required:
                  - role
                  - scope
                  - state
                  type: object
                type: array
              serviceAccounts:
                description: One entry for each account that the binding annotates.
                items:
                  description: An object in the binding's namespace.
                  properties:
                    changedAt:
                      description: Except for an account, when the published data
                        last changed.
                      format: date-time
                      nullable: true
                      type: string
                    digest:
                      description: Except for an account, a digest of the published
                        data.
                      nullable: true
                      type: string
                    name:
                      description: The object's name.
                      type: string
                    state:
                      description: Published means that the object shows status.clientId.
                      enum:
                      - Pending
                      - Published
                      - Missing
                      - Conflict
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
              tenantId:
                description: The tenant of the published identity.
                nullable: true
                type: string
              unmanagedGrants:
                description: |-
                  What the identity holds that no binding asks for, and its credentials that trust somebody
                  else. azbind never removes these, and they do not affect Ready. At most 50 are listed.
                items:
                  properties:
                    id:
                      description: The ARM id of an assignment or a credential, or
                        how azbind tells another grant from others.
                      type: string
                    kind:
                      description: ArmRole, Group, CosmosRole, KeyVaultPolicy, AppRole
                        or FederatedCredential.
                      type: string
                    role:
                      description: The role's GUID, or the vault permission.
                      nullable: true
                      type: string
                    target:
                      description: As in grants. For a role its scope, and for a credential
                        the subject and its issuer.
                      type: string
                  required:
                  - id
                  - kind
                  - target
                  type: object
                type: array
            type: object
            x-kubernetes-validations:
            - message: the binding is quarantined, and this operator is too old to
                know what that means
              rule: '!has(oldSelf.quarantine) || oldSelf.quarantine == '''' || has(self.quarantine)
                || self.observedGeneration == -1'
        required:
        - spec
        title: WorkloadIdentityBinding
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: workloadidentitypolicies.azbind.dev
spec:
  group: azbind.dev
  names:
    categories:
    - azbind
    kind: WorkloadIdentityPolicy
    plural: workloadidentitypolicies
    shortNames:
    - wip
    singular: workloadidentitypolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.namespaces
      name: Namespaces
      type: string
    - jsonPath: .spec.profiles
      name: Profiles
      type: string
    - jsonPath: .status.conditions[?(@.type=="NodeMetadataBlocked")].status
      name: Metadata-Blocked
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: What the bindings of some namespaces may ask for. Policies add
          up, and with none a namespace gets nothing.
        properties:
          spec:
            description: |-
              What the bindings of some namespaces may ask for. Policies add up, and with none a
              namespace gets nothing.
            properties:
              adoptableIdentities:
                description: |-
                  ARM id patterns that are allowed in identity.existing, also with adopt. An identity that
                  another binding borrows must be named exactly, and one that another owns is never allowed.
                items:
                  maxLength: 512
                  type: string
                  x-kubernetes-validations:
                  - message: must start with /subscriptions/, resourceGroups/ or a
                      $(VARIABLE); for a portal URL, use the Resource ID from the
                      resource's Properties page
                    rule: self.matches(r'(?i)^\s*/?(subscriptions|resourcegroups|providers|\$\()')
                  - message: must be a plain ARM id, without '..', '//', '%', '?'
                      or '\', or a '#' in a group's name
                    rule: '!self.matches(r''(?i)[%?\\]|resourcegroups/[^/]*#|//|/\.+(/|\s*$)'')'
                maxItems: 500
                type: array
              appRoles:
                description: The app roles that they may ask for.
                items:
                  properties:
                    api:
                      description: The API's application (client) id, or a variable
                        of the profile.
                      maxLength: 256
                      type: string
                      x-kubernetes-validations:
                      - message: must be the API's application id or a $(VARIABLE),
                          not its name or api:// URI; az ad sp list --display-name
                          NAME --query [].appId gives it
                        rule: self.matches(r'^\s*([0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|\$\((\w+|LABEL:[-\w./]+)\))\s*$')
                    roles:
                      description: Its roles, by value or GUID.
                      items:
                        maxLength: 512
                        type: string
                        x-kubernetes-validations:
                        - message: must be a role's name, GUID or definition id; roles
                            have no wildcard
                          rule: self.matches(r'^\s*[^\s*][^*\pC]*$')
                      maxItems: 50
                      minItems: 1
                      type: array
                  required:
                  - api
                  - roles
                  type: object
                maxItems: 20
                type: array
              cosmosRoles:
                description: The Cosmos DB data-plane roles that they may ask for.
                items:
                  properties:
                    accounts:
                      description: Patterns for the accounts, as in grants[].scopes.
                      items:
                        maxLength: 512
                        type: string
                        x-kubernetes-validations:
                        - message: must start with /subscriptions/, resourceGroups/
                            or a $(VARIABLE); for a portal URL, use the Resource ID
                            from the resource's Properties page
                          rule: self.matches(r'(?i)^\s*/?(subscriptions|resourcegroups|providers|\$\()')
                        - message: must be a plain ARM id, without '..', '//', '%',
                            '?' or '\', or a '#' in a group's name
                          rule: '!self.matches(r''(?i)[%?\\]|resourcegroups/[^/]*#|//|/\.+(/|\s*$)'')'
                      maxItems: 50
                      minItems: 1
                      type: array
                    databases:
                      description: |-
                        Allows the roles only within these databases. May use $(NAMESPACE), $(LABEL:key) and the
                        profile's variables. When omitted, they are allowed for the whole account too.
                      items:
                        maxLength: 100
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be the plain name of one database or container,
                            without any of / \ ? # *'
                          rule: self.matches(r'^\s*(\$\(LABEL:[-\w./]+\)|[^\s/\\?#*])(\$\(LABEL:[-\w./]+\)|[^/\\?#*])*$')
                      maxItems: 50
                      minItems: 1
                      nullable: true
                      type: array
                    roles:
                      description: Data-plane roles by name or GUID. Each is allowed
                        in each of the accounts.
                      items:
                        maxLength: 512
                        type: string
                        x-kubernetes-validations:
                        - message: must be a role's name, GUID or definition id; roles
                            have no wildcard
                          rule: self.matches(r'^\s*[^\s*][^*\pC]*$')
                      maxItems: 50
                      minItems: 1
                      type: array
                  required:
                  - accounts
                  - roles
                  type: object
                maxItems: 20
                type: array
              deletionPolicies:
                description: |-
                  The deletion policies that a binding may choose. When omitted, all. A binding that is
                  deleted with another one is cleaned up as under RetainIdentity.
                items:
                  enum:
                  - Delete
                  - RetainIdentity
                  - Orphan
                  type: string
                maxItems: 3
                minItems: 1
                type: array
              existingIdentities:
                description: |-
                  ARM id patterns that are allowed in identity.existing. An identity that azbind made
                  must be named exactly, and the operator's own is never allowed.
                items:
                  maxLength: 512
                  type: string
                  x-kubernetes-validations:
                  - message: must start with /subscriptions/, resourceGroups/ or a
                      $(VARIABLE); for a portal URL, use the Resource ID from the
                      resource's Properties page
                    rule: self.matches(r'(?i)^\s*/?(subscriptions|resourcegroups|providers|\$\()')
                  - message: must be a plain ARM id, without '..', '//', '%', '?'
                      or '\', or a '#' in a group's name
                    rule: '!self.matches(r''(?i)[%?\\]|resourcegroups/[^/]*#|//|/\.+(/|\s*$)'')'
                maxItems: 500
                type: array
              foreignServiceAccounts:
                description: Accounts of other namespaces that may be trusted, as
                  namespace/name.
                items:
                  maxLength: 317
                  type: string
                  x-kubernetes-validations:
                  - message: must be namespace/name, such as keda/keda-operator
                    rule: self.matches(r'^[-a-z0-9]+/[-a-z0-9.]+$')
                maxItems: 100
                type: array
              grants:
                description: The roles that they may ask for, besides those of the
                  templates.
                items:
                  properties:
                    condition:
                      description: |-
                        The roles are allowed only with this ABAC condition, whatever its layout. $(NAMESPACE),
                        $(LABEL:key) and the profile's variables are expanded.
                      maxLength: 8192
                      minLength: 1
                      nullable: true
                      type: string
                    roles:
                      description: Roles by name, GUID or definition id. Each is allowed
                        on each of the scopes.
                      items:
                        maxLength: 512
                        type: string
                        x-kubernetes-validations:
                        - message: must be a role's name, GUID or definition id; roles
                            have no wildcard
                          rule: self.matches(r'^\s*[^\s*][^*\pC]*$')
                      maxItems: 50
                      minItems: 1
                      type: array
                    scopes:
                      description: |-
                        Each pattern covers itself and what lies below it. '*' matches within one segment, and
                        $(NAMESPACE), $(LABEL:key) and the profile's variables are expanded.
                      items:
                        maxLength: 512
                        type: string
                        x-kubernetes-validations:
                        - message: must start with /subscriptions/, resourceGroups/
                            or a $(VARIABLE); for a portal URL, use the Resource ID
                            from the resource's Properties page
                          rule: self.matches(r'(?i)^\s*/?(subscriptions|resourcegroups|providers|\$\()')
                        - message: must be a plain ARM id, without '..', '//', '%',
                            '?' or '\', or a '#' in a group's name
                          rule: '!self.matches(r''(?i)[%?\\]|resourcegroups/[^/]*#|//|/\.+(/|\s*$)'')'
                      maxItems: 50
                      minItems: 1
                      type: array
                  required:
                  - roles
                  - scopes
                  type: object
                maxItems: 50
                type: array
              groups:
                description: The Entra groups that they may join, by object id or
                  a variable of the profile.
                items:
                  maxLength: 256
                  type: string
                  x-kubernetes-validations:
                  - message: must be the group's object id or a $(VARIABLE), since
                      names are not unique; az ad group show --group NAME --query
                      id gives it
                    rule: self.matches(r'^\s*([0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|\$\((\w+|LABEL:[-\w./]+)\))\s*$')
                maxItems: 100
                type: array
              keyVaultPolicies:
                description: The vault permissions that they may ask for. The permission
                  all allows any but purge.
                items:
                  properties:
                    certificates:
                      description: Permissions on the vault's certificates, such as
                        get and list.
                      items:
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be one of get, list, create, update, import,
                            delete, backup, restore, recover, purge, managecontacts,
                            getissuers, listissuers, setissuers, deleteissuers, manageissuers,
                            all
                          rule: self.matches(r'(?i)^\s*(get|list|create|update|import|delete|backup|restore|recover|purge|managecontacts|getissuers|listissuers|setissuers|deleteissuers|manageissuers|all)\s*$')
                      maxItems: 17
                      type: array
                    keys:
                      description: Permissions on the vault's keys, such as wrapKey
                        and unwrapKey.
                      items:
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be one of get, list, create, update, import,
                            delete, backup, restore, recover, purge, encrypt, decrypt,
                            wrapKey, unwrapKey, sign, verify, release, rotate, getrotationpolicy,
                            setrotationpolicy, all
                          rule: self.matches(r'(?i)^\s*(get|list|create|update|import|delete|backup|restore|recover|purge|encrypt|decrypt|wrapKey|unwrapKey|sign|verify|release|rotate|getrotationpolicy|setrotationpolicy|all)\s*$')
                      maxItems: 21
                      type: array
                    secrets:
                      description: Permissions on the vault's secrets, such as get
                        and list.
                      items:
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be one of get, list, set, delete, backup,
                            restore, recover, purge, all
                          rule: self.matches(r'(?i)^\s*(get|list|set|delete|backup|restore|recover|purge|all)\s*$')
                      maxItems: 9
                      type: array
                    vaults:
                      description: Patterns for the vaults, as in grants[].scopes.
                      items:
                        maxLength: 512
                        type: string
                        x-kubernetes-validations:
                        - message: must start with /subscriptions/, resourceGroups/
                            or a $(VARIABLE); for a portal URL, use the Resource ID
                            from the resource's Properties page
                          rule: self.matches(r'(?i)^\s*/?(subscriptions|resourcegroups|providers|\$\()')
                        - message: must be a plain ARM id, without '..', '//', '%',
                            '?' or '\', or a '#' in a group's name
                          rule: '!self.matches(r''(?i)[%?\\]|resourcegroups/[^/]*#|//|/\.+(/|\s*$)'')'
                      maxItems: 50
                      minItems: 1
                      type: array
                  required:
                  - vaults
                  type: object
                  x-kubernetes-validations:
                  - message: list at least one permission under secrets, keys or certificates
                    rule: has(self.secrets) && size(self.secrets) > 0 || has(self.keys)
                      && size(self.keys) > 0 || has(self.certificates) && size(self.certificates)
                      > 0
                maxItems: 20
                type: array
              maxBindingsPerNamespace:
                description: How many bindings each namespace may have. When omitted,
                  any number.
                format: int32
                minimum: 0
                nullable: true
                type: integer
              namespaces:
                description: The namespaces that the policy applies to.
                properties:
                  names:
                    description: Namespaces by name.
                    items:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be a namespace name: lower-case letters, digits
                          and ''-'''
                        rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                    maxItems: 1000
                    type: array
                  selector:
                    description: Namespaces by label. An empty selector selects them
                      all.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: A label selector requirement is a selector
                            that contains values, a key, and an operator that relates
                            the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: operator represents a key's relationship
                                to a set of values. Valid operators are In, NotIn,
                                Exists and DoesNotExist.
                              type: string
                            values:
                              description: values is an array of string values. If
                                the operator is In or NotIn, the values array must
                                be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced
                                during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: matchLabels is a map of {key,value} pairs. A
                          single {key,value} in the matchLabels map is equivalent
                          to an element of matchExpressions, whose key field is "key",
                          the operator is "In", and the values array contains only
                          "value". The requirements are ANDed.
                        type: object
                    type: object
                type: object
                x-kubernetes-validations:
                - message: 'set names, selector or both; selector: {} selects every
                    namespace'
                  rule: has(self.names) || has(self.selector)
              nodeMetadata:
                default: Allow
                description: |-
                  Block keeps a NetworkPolicy in each of the namespaces that shuts out the instance metadata
                  service, and with it the node's identity. A namespace that restricts egress itself is only
                  reported. One policy that says Block is enough.
                enum:
                - Allow
                - Block
                type: string
              profiles:
                default:
                - default
                description: The AzureProfiles that those namespaces may use.
                items:
                  maxLength: 253
                  type: string
                  x-kubernetes-validations:
                  - message: 'must be a Kubernetes name: lower-case letters, digits,
                      ''-'' and ''.'''
                    rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                maxItems: 100
                minItems: 1
                type: array
              templates:
                description: WorkloadAccessTemplates. Whatever one of them can expand
                  to in a namespace is allowed there.
                items:
                  maxLength: 253
                  type: string
                  x-kubernetes-validations:
                  - message: 'must be a Kubernetes name: lower-case letters, digits,
                      ''-'' and ''.'''
                    rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                maxItems: 100
                type: array
            required:
            - namespaces
            type: object
          status:
            default:
              observedGeneration: -1
            properties:
              conditions:
                description: Ready says that the whole policy is in force. NodeMetadataBlocked
                  stands apart from it.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nodeMetadata:
                description: 'What nodeMetadata: Block has achieved.'
                nullable: true
                properties:
                  blockedNamespaces:
                    description: How many namespaces have no way to the metadata service.
                    format: int32
                    type: integer
                  exposed:
                    description: The first 100 of those ways.
                    items:
                      description: A way from a namespace to the instance metadata
                        service.
                      properties:
                        message:
                          description: The cause and the remedy.
                          type: string
                        namespace:
                          type: string
                        reason:
                          description: EgressAllowed, PodsNotSelected, HostNetwork,
                            OperatorNeedsIt or NotApplied.
                          type: string
                      required:
                      - message
                      - namespace
                      - reason
                      type: object
                    type: array
                  exposedNamespaces:
                    description: How many still have one.
                    format: int32
                    type: integer
                required:
                - blockedNamespaces
                - exposedNamespaces
                type: object
              observedGeneration:
                default: -1
                description: The generation that this status describes, or -1 before
                  the first look.
                format: int64
                type: integer
            type: object
        required:
        - spec
        title: WorkloadIdentityPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: workloadidentityquarantines.azbind.dev
spec:
  group: azbind.dev
  names:
    categories:
    - azbind
    kind: WorkloadIdentityQuarantine
    plural: workloadidentityquarantines
    shortNames:
    - wiq
    singular: workloadidentityquarantine
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.namespace
      name: Namespace
      type: string
    - jsonPath: .status.bindings
      name: Bindings
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Takes every grant and credential from some bindings, and keeps
          them off until it is deleted.
        properties:
          spec:
            description: Takes every grant and credential from some bindings, and
              keeps them off until it is deleted.
            properties:
              bindings:
                description: Bindings by name. When omitted, every binding of the
                  namespace, present and future.
                items:
                  maxLength: 253
                  type: string
                  x-kubernetes-validations:
                  - message: 'must be a Kubernetes name: lower-case letters, digits,
                      ''-'' and ''.'''
                    rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                maxItems: 100
                minItems: 1
                type: array
              namespace:
                description: The namespace of the bindings.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: 'must be a namespace name: lower-case letters, digits and
                    ''-'''
                  rule: self.matches(r'^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
              reason:
                description: Why. It is shown on the bindings, where their owners
                  can read it.
                maxLength: 256
                nullable: true
                type: string
            required:
            - namespace
            type: object
          status:
            default:
              observedGeneration: -1
            properties:
              bindings:
                description: The bindings that it has found, in the cluster or by
                  their marks in Azure.
                items:
                  type: string
                type: array
              conditions:
                description: Ready says that azbind has read Azure again, and found
                  no access.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              lastHandledReconcile:
                description: The last value of the azbind.dev/reconcile annotation
                  that was acted on.
                nullable: true
                type: string
              observedGeneration:
                default: -1
                description: The generation that this status describes, or -1 before
                  the first look.
                format: int64
                type: integer
              remaining:
                description: What azbind may not or cannot remove. At most 200 are
                  listed.
                items:
                  description: A grant, or a way to sign in.
                  properties:
                    command:
                      description: What removes it, where anything can.
                      nullable: true
                      type: string
                    kind:
                      description: A kind of grant, FederatedCredential, Identity,
                        or Search for a place that was not read.
                      type: string
                    message:
                      description: The cause and the remedy.
                      type: string
                    principalId:
                      description: Who holds it.
                      nullable: true
                      type: string
                    reason:
                      description: Unmanaged, OtherBinding, OtherCluster, IssuedToken,
                        or the reason of a failed call.
                      type: string
                    role:
                      description: The role's GUID, or the vault permission.
                      nullable: true
                      type: string
                    target:
                      description: What it is on, or whom a credential trusts.
                      type: string
                  required:
                  - kind
                  - message
                  - reason
                  - target
                  type: object
                type: array
              removed:
                description: What azbind has removed, in order. At most the latest
                  200 are listed.
                items:
                  description: A grant, or a way to sign in.
                  properties:
                    kind:
                      description: A kind of grant, FederatedCredential, Identity,
                        or Search for a place that was not read.
                      type: string
                    principalId:
                      description: Who holds it.
                      nullable: true
                      type: string
                    role:
                      description: The role's GUID, or the vault permission.
                      nullable: true
                      type: string
                    target:
                      description: What it is on, or whom a credential trusts.
                      type: string
                  required:
                  - kind
                  - target
                  type: object
                type: array
            type: object
        required:
        - spec
        title: WorkloadIdentityQuarantine
        type: object
    served: true
    storage: true
    subresources:
      status: {}
