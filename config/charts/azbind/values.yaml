# The spec of the AzureProfile named `default`. Set these three, or none for no profile.
# Any other field of the spec may stand beside them, such as `cloud` or `variables`.
profile:
  clusterName: ""
  subscriptionId: ""
  resourceGroup: ""

# As whom the operator acts, where a profile names no credential of its own.
credential:
  # workload-identity, managed-identity or client-secret
  type: workload-identity
  # Optional only for a node's system-assigned identity.
  clientId: ""
  # When empty, the tenant of the profile's subscription.
  tenantId: ""
  # For client-secret: a Secret in the release's namespace.
  secretRef:
    name: ""
    key: clientSecret
  # The audience of the operator's own token. When empty, that of the default profile.
  audience: ""

# Refuses pods that would start without their identity.
guard:
  enabled: true
  # Hold every pod that asks for workload identity to the strict rule, without the
  # azbind.dev/guard label.
  allNamespaces: false
  # Look settled bindings up in one object for each namespace, so that admitting a pod costs the
  # same however many there are.
  index: true

# Admission policies that hold the operator's own account to what it needs.
confinement:
  enabled: true

# The ClusterRole azbind-policy-reader, which `azbind allowed` needs. It shows its holders all
# policies, templates and profiles.
policyReader:
  enabled: false
  # Who gets it, such as system:authenticated. When empty, bind it yourself.
  groups: []

image:
  # A published chart names the image that was published with it.
  repository: localhost/azbind
  # When empty, the chart's appVersion.
  tag: ""
  # Takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

log:
  level: info
  # json or text
  format: json

tuning:
  # Multiplies the rate at which Azure is called.
  pace: 1
  # How many workloads may be restarting at once.
  maxRollouts: 5

# For calls to Azure. The API server is always reached directly.
proxy:
  httpsProxy: ""
  noProxy: ""

# PEM certificates to trust beside the public roots, in a ConfigMap in the release's namespace.
caBundle:
  configMap: ""
  key: ca.crt

# These need the Prometheus operator's kinds, and Grafana's dashboard sidecar.
monitoring:
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

resources:
  requests:
    cpu: 10m
    memory: 64Mi
  limits:
    memory: 256Mi

podDisruptionBudget:
  enabled: true

# OpenShift gives each namespace its own user and group ids, and refuses a pod that names others.
# This leaves runAsUser, runAsGroup and fsGroup out of podSecurityContext.
openshift:
  enabled: false

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# When empty, replicas prefer different nodes and zones.
topologySpreadConstraints: []
hostAliases: []
dnsConfig: {}
extraEnv: []
