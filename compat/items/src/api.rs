//! The released items of `azbind_api`.

mod root {
    use azbind_api::{
        AzureProfile, Duration, WorkloadIdentityBinding, WorkloadIdentityPolicy, definition_files,
        definitions,
    };

    use crate::traits::*;

    implements! {
        Duration: Copy + Debug + Ord + Display + FromStr + Serialize + DeserializeOwned + JsonSchema
    }
    members!(Duration: from_secs, get);
}

mod binding {
    use azbind_api::binding::{
        AccountMode, AccountSpec, AzureJsonSpec, BindingSpec, BindingStatus, ConfigMapSpec,
        DeletionPolicy, ExistingIdentity, GrantRecord, IdentityRecord, IdentitySpec,
        OtherCredential, OutdatedWorkload, OutputState, OutputStatus, RestartPolicy, RestartRecord,
        RestartSpec, RoleAssignmentSpec, RoleAssignmentStatus, RoleState, WorkloadIdentityBinding,
    };

    use crate::traits::*;

    shape! {
        BindingSpec { profile, identity, service_accounts, role_assignments, config_map, restart,
            deletion_policy, suspend }
    }
    implements! {
        BindingSpec: Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned + JsonSchema
    }
    shape!(IdentitySpec {
        name,
        tags,
        existing
    });
    implements! {
        IdentitySpec: Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned +
            JsonSchema
    }
    shape!(ExistingIdentity { id });
    implements! {
        ExistingIdentity: Clone + Debug + PartialEq + Serialize + DeserializeOwned + JsonSchema
    }
    shape! {
        AccountSpec { name, namespace, mode, take_over, token_expiration_seconds, omit_tenant_id }
    }
    implements! {
        AccountSpec: Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned + JsonSchema
    }
    shape!(AccountMode::Manage | AccountMode::Annotate | AccountMode::FederateOnly);
    implements! {
        AccountMode: Copy + Debug + Default + Eq + Serialize + DeserializeOwned + JsonSchema
    }
    shape!(RoleAssignmentSpec {
        role,
        scope,
        condition
    });
    implements! {
        RoleAssignmentSpec: Clone + Debug + PartialEq + Serialize + DeserializeOwned + JsonSchema
    }
    shape!(ConfigMapSpec { name, azure_json });
    implements! {
        ConfigMapSpec: Clone + Debug + PartialEq + Serialize + DeserializeOwned + JsonSchema
    }
    shape!(AzureJsonSpec {
        enabled,
        subscription_id,
        resource_group
    });
    implements! {
        AzureJsonSpec: Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned +
            JsonSchema
    }
    shape!(RestartSpec { policy });
    implements! {
        RestartSpec: Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned + JsonSchema
    }
    shape!(RestartPolicy::Rolling | RestartPolicy::Evict | RestartPolicy::Never);
    implements! {
        RestartPolicy: Copy + Debug + Default + Eq + Serialize + DeserializeOwned + JsonSchema
    }
    shape!(DeletionPolicy::Delete | DeletionPolicy::RetainIdentity | DeletionPolicy::Orphan);
    implements! {
        DeletionPolicy: Copy + Debug + Default + Eq + Serialize + DeserializeOwned + JsonSchema
    }
    shape!(WorkloadIdentityBinding {
        metadata,
        spec,
        status
    });
    implements!(WorkloadIdentityBinding: Clone + Debug);
    members! {
        WorkloadIdentityBinding: name, namespace, is_deleting, is_observed, condition, holds,
            accounts, annotates, restart_policy, deletion_policy, requested_reconcile, inventory,
            uses_profile
    }
    shape! {
        BindingStatus { observed_generation, conditions, last_handled_reconcile, client_id,
            principal_id, tenant_id, identity_id, previous_client_ids, role_assignments,
            service_accounts, config_maps, other_credentials, inventory, outdated_workloads }
    }
    implements! {
        BindingStatus: Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned +
            JsonSchema
    }
    shape!(RoleAssignmentStatus {
        role,
        scope,
        state,
        id,
        message
    });
    implements! {
        RoleAssignmentStatus: Clone + Debug + PartialEq + Serialize + DeserializeOwned + JsonSchema
    }
    shape! {
        RoleState::Pending
        | RoleState::Assigned
        | RoleState::External
        | RoleState::Denied
        | RoleState::Conflict
        | RoleState::Failed
        | RoleState::Dropped
    }
    implements!(RoleState: Copy + Debug + Eq + Serialize + DeserializeOwned + JsonSchema);
    shape!(OutputStatus {
        name,
        state,
        digest,
        changed_at
    });
    implements! {
        OutputStatus: Clone + Debug + PartialEq + Serialize + DeserializeOwned + JsonSchema
    }
    shape! {
        OutputState::Pending
        | OutputState::Published
        | OutputState::Missing
        | OutputState::Conflict
    }
    implements!(OutputState: Copy + Debug + Eq + Serialize + DeserializeOwned + JsonSchema);
    shape!(OtherCredential {
        name,
        issuer,
        subject
    });
    implements! {
        OtherCredential: Clone + Debug + PartialEq + Serialize + DeserializeOwned + JsonSchema
    }
    shape! {
        IdentityRecord { profile, id, existing, client_id, principal_id, former_principal_ids,
            accounts, grants, tag_keys, complete_since, retiring_since }
    }
    implements! {
        IdentityRecord: Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned +
            JsonSchema
    }
    shape!(GrantRecord {
        scope,
        role_id,
        confirmed
    });
    implements!(GrantRecord: Clone + Debug + PartialEq + Serialize + DeserializeOwned + JsonSchema);
    shape!(OutdatedWorkload {
        kind,
        name,
        pods,
        reason,
        message,
        restart
    });
    implements! {
        OutdatedWorkload: Clone + Debug + PartialEq + Serialize + DeserializeOwned + JsonSchema
    }
    shape!(RestartRecord {
        target,
        attempts,
        replicas,
        remaining,
        progressed_at
    });
    implements! {
        RestartRecord: Clone + Debug + PartialEq + Serialize + DeserializeOwned + JsonSchema
    }
}

mod conditions {
    use azbind_api::conditions::{Condition, Stamper, find, is_true, is_under_way};

    use crate::traits::*;

    shape!(Stamper {
        previous,
        generation,
        now
    });
    implements!(Stamper: Copy);
    members!(Stamper: condition);
}

mod conditions_kind {
    use azbind_api::conditions::kind::{
        ALL, AUTHORIZED, CREDENTIAL_READY, FEDERATION_READY, IDENTITY_READY, ISSUER_READY,
        NODE_METADATA_BLOCKED, READY, RECONCILING, RESOURCE_GROUP_READY, ROLES_ASSIGNED,
        SERVICE_ACCOUNT_READY, STALLED, SYNCED, WORKLOADS_CURRENT,
    };
}

mod conditions_reason {
    use azbind_api::conditions::reason::{
        ALL, AZURE_FORBIDDEN, AZURE_LOCKED, AZURE_QUOTA_EXCEEDED, AZURE_REJECTED, AZURE_THROTTLED,
        AZURE_UNAVAILABLE, CONFIG_MAP_CONFLICT, CREDENTIAL_CONFLICT, CREDENTIAL_LIMIT, DELETING,
        EXPOSED, HANDING_OVER, IDENTITY_CONFLICT, IDENTITY_NOT_FOUND, IN_USE, INVALID_SPEC,
        ISSUER_UNKNOWN, ISSUER_UNREACHABLE, KUBERNETES_ERROR, OUT_OF_DATE, POLICY_DENIED,
        PROFILE_INVALID, PROFILE_NOT_FOUND, PROGRESSING, PROPAGATING, RESOURCE_GROUP_NOT_FOUND,
        RESTARTING, ROLE_CONFLICT, ROLE_NOT_FOUND, SCOPE_NOT_FOUND, SERVICE_ACCOUNT_CONFLICT,
        SERVICE_ACCOUNT_NOT_FOUND, SIGN_IN_FAILED, SUCCEEDED, SUSPENDED,
    };
}

mod keys {
    use azbind_api::keys::{
        BOUND, CHANGED_AT, CREATED, DIGEST, FINALIZER, GUARD, OUTPUT, PROBE, RECONCILE, RESTART,
        TOOK_OVER, WAKE,
    };
}

mod keys_azwi {
    use azbind_api::keys::azwi::{CLIENT_ID, SKIP_CONTAINERS, TENANT_ID, TOKEN_EXPIRATION, USE};
}

mod policy {
    use azbind_api::policy::{
        Exposure, GrantSpec, NamespaceSelection, NodeMetadata, NodeMetadataStatus, PolicySpec,
        PolicyStatus, WorkloadIdentityPolicy,
    };

    use crate::traits::*;

    shape! {
        PolicySpec { namespaces, profiles, grants, existing_identities, foreign_service_accounts,
            max_bindings_per_namespace, node_metadata }
    }
    implements!(PolicySpec: Clone + Debug + PartialEq + Serialize + DeserializeOwned + JsonSchema);
    shape!(NodeMetadata::Allow | NodeMetadata::Block);
    implements! {
        NodeMetadata: Copy + Debug + Default + Eq + Serialize + DeserializeOwned + JsonSchema
    }
    shape!(NamespaceSelection { names, selector });
    implements! {
        NamespaceSelection: Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned +
            JsonSchema
    }
    shape!(GrantSpec { roles, scopes });
    implements!(GrantSpec: Clone + Debug + PartialEq + Serialize + DeserializeOwned + JsonSchema);
    shape!(PolicyStatus {
        observed_generation,
        conditions,
        node_metadata
    });
    implements! {
        PolicyStatus: Clone + Debug + PartialEq + Serialize + DeserializeOwned + JsonSchema
    }
    shape!(NodeMetadataStatus {
        blocked_namespaces,
        exposed_namespaces,
        exposed
    });
    implements! {
        NodeMetadataStatus: Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned +
            JsonSchema
    }
    shape!(Exposure {
        namespace,
        reason,
        message
    });
    implements!(Exposure: Clone + Debug + Eq + Serialize + DeserializeOwned + JsonSchema);
    shape!(WorkloadIdentityPolicy {
        metadata,
        spec,
        status
    });
    implements!(WorkloadIdentityPolicy: Clone + Debug);
}

mod profile {
    use azbind_api::profile::{
        AzureProfile, ClientSecretCredential, Cloud, CredentialSpec, Endpoints,
        ManagedIdentityCredential, OnPolicyViolation, ProfileSpec, ProfileStatus, SecretRef,
        WorkloadIdentityCredential,
    };

    use crate::traits::*;

    shape! {
        ProfileSpec { cluster_name, subscription_id, resource_group, location, cloud, endpoints,
            credential, issuer, retired_issuers, audience, propagation_delay, replacement_delay,
            retire_after, variables, resync_interval, on_policy_violation, tags }
    }
    implements!(ProfileSpec: Clone + Debug + PartialEq + Serialize + DeserializeOwned + JsonSchema);
    shape!(Cloud::AzurePublic | Cloud::AzureUSGovernment | Cloud::AzureChina);
    implements!(Cloud: Copy + Debug + Default + Eq + Serialize + DeserializeOwned + JsonSchema);
    shape!(Endpoints {
        authority_host,
        resource_manager,
        resource_manager_audience
    });
    implements! {
        Endpoints: Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned + JsonSchema
    }
    shape!(CredentialSpec {
        workload_identity,
        managed_identity,
        client_secret
    });
    implements! {
        CredentialSpec: Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned +
            JsonSchema
    }
    shape!(WorkloadIdentityCredential {
        client_id,
        tenant_id
    });
    implements! {
        WorkloadIdentityCredential: Clone + Debug + PartialEq + Serialize + DeserializeOwned +
            JsonSchema
    }
    shape!(ManagedIdentityCredential { client_id });
    implements! {
        ManagedIdentityCredential: Clone + Debug + Default + PartialEq + Serialize +
            DeserializeOwned + JsonSchema
    }
    shape!(ClientSecretCredential {
        client_id,
        tenant_id,
        secret_ref
    });
    implements! {
        ClientSecretCredential: Clone + Debug + PartialEq + Serialize + DeserializeOwned +
            JsonSchema
    }
    shape!(SecretRef { name, key });
    implements!(SecretRef: Clone + Debug + PartialEq + Serialize + DeserializeOwned + JsonSchema);
    shape!(OnPolicyViolation::Report | OnPolicyViolation::Revoke);
    implements! {
        OnPolicyViolation: Copy + Debug + Default + Eq + Serialize + DeserializeOwned + JsonSchema
    }
    shape! {
        ProfileStatus { observed_generation, conditions, issuer, location, client_id, swept_issuers,
            frozen }
    }
    implements! {
        ProfileStatus: Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned +
            JsonSchema
    }
    shape!(AzureProfile {
        metadata,
        spec,
        status
    });
    implements!(AzureProfile: Clone + Debug);
}
