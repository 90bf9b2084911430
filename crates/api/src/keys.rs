//! The labels, annotations and finalizers that azbind reads or writes.

/// Holds a binding until Azure is cleaned up, and a profile while bindings use it.
pub const FINALIZER: &str = "azbind.dev/finalizer";

/// On a binding, profile or quarantine: a new value forces a full check against Azure.
pub const RECONCILE: &str = "azbind.dev/reconcile";

/// On a pod or a namespace: `"true"` refuses labelled pods that have no client id.
pub const GUARD: &str = "azbind.dev/guard";

/// On a ServiceAccount, ConfigMap or NetworkPolicy that azbind created, and so may delete.
pub const CREATED: &str = "azbind.dev/created";

/// On a ServiceAccount or ConfigMap that a binding publishes to.
pub const BOUND: &str = "azbind.dev/bound";

/// On a ServiceAccount: the client id for which `takeOver` has been used up.
pub const TOOK_OVER: &str = "azbind.dev/took-over";

/// On a ConfigMap: a digest of the data that azbind published.
pub const DIGEST: &str = "azbind.dev/digest";

/// On a ConfigMap: when the published data last changed.
pub const CHANGED_AT: &str = "azbind.dev/changed-at";

/// The label by which azbind watches its own ConfigMaps and no others.
pub const OUTPUT: &str = "azbind.dev/output";

/// The label of the ConfigMaps, in the operator's namespace, that record what quarantines have cut.
pub const HOLD: &str = "azbind.dev/hold";

/// On a binding: the guard finds it in the namespace's `GuardIndex`, and need not read it.
pub const INDEXED: &str = "azbind.dev/indexed";

/// On a workload that is short of pods: a new value makes its controller try again at once.
pub const WAKE: &str = "azbind.dev/wake";

/// On a pod template: the client id for which azbind last rolled the workload.
pub const RESTART: &str = "azbind.dev/restart";

/// On a dry-run pod: asks the guard to refuse it with the client ids that it was given.
pub const PROBE: &str = "azbind.dev/probe";

/// The keys of the azure-workload-identity webhook.
pub mod azwi {
    pub const USE: &str = "azure.workload.identity/use";
    pub const CLIENT_ID: &str = "azure.workload.identity/client-id";
    pub const TENANT_ID: &str = "azure.workload.identity/tenant-id";
    pub const TOKEN_EXPIRATION: &str = "azure.workload.identity/service-account-token-expiration";
    pub const SKIP_CONTAINERS: &str = "azure.workload.identity/skip-containers";
}
