//! What the command line needs beyond the planner's reads and writes.

use azbind_core::{
    arm::{ClientId, PrincipalId, RoleId, Scope, SubscriptionId, TenantId},
    azure::{Failure, FailureKind, RoleAssignment, Tags},
};

use super::Session;
use crate::{
    owners::{self, Owned},
    pace::{Caller, Priority},
    resource_groups::{self, Registration, ResourceGroup},
    roles::{self, RoleDefinition},
    sign_in::{Secret, SignIn},
    transport::if_present,
};

static USER: Caller = Caller {
    tenant: String::new(),
    priority: Priority::Change,
};

impl Session {
    /// Look first: on an existing group, this replaces the tags.
    #[doc(hidden)]
    pub async fn create_tagged_group(
        &self,
        group: &Scope,
        location: &str,
        tags: &Tags,
    ) -> Result<(), Failure> {
        let api = self.api("create_group", &USER);
        let result = resource_groups::put(api, group, location, tags).await;
        result
            .map(drop)
            .map_err(|error| error.missing(FailureKind::GroupMissing))
    }

    #[doc(hidden)]
    pub async fn group(&self, group: &Scope) -> Result<Option<ResourceGroup>, Failure> {
        if_present(resource_groups::get(self.api("get_group", &USER), group).await)
    }

    /// `provider` is a namespace, such as `Microsoft.ManagedIdentity`.
    #[doc(hidden)]
    pub async fn registration(
        &self,
        subscription: SubscriptionId,
        provider: &str,
    ) -> Result<Registration, Failure> {
        let api = self.api("get_provider", &USER);
        let subscription = Scope::of_subscription(subscription);
        Ok(resource_groups::registration(api, &subscription, provider).await?)
    }

    /// The tenant to which the session is signed in.
    #[doc(hidden)]
    pub async fn tenant(&self) -> Result<TenantId, Failure> {
        Ok(self.0.connection.tokens.get().await?.tenant)
    }

    /// Writes an assignment with a description in place of its claims.
    #[doc(hidden)]
    pub async fn put_assignment(
        &self,
        assignment: &RoleAssignment,
        description: &str,
    ) -> Result<(), Failure> {
        let api = self.api("put_assignment", &USER);
        let arm_roles = &self.0.resources.grants.arm_roles;
        let stored = arm_roles.put_described(api, assignment, description);
        stored.await.map(drop)
    }

    pub async fn role_name(&self, role: RoleId, scope: &Scope) -> Result<Option<String>, Failure> {
        let definition = self.role_definition(role, scope).await?;
        Ok(definition.map(|found| found.name))
    }

    #[doc(hidden)]
    pub async fn role_definition(
        &self,
        role: RoleId,
        scope: &Scope,
    ) -> Result<Option<RoleDefinition>, Failure> {
        if_present(roles::get(self.api("get_role", &USER), role, scope).await)
    }

    /// Creates or replaces a custom role that can be assigned anywhere in the subscription.
    #[doc(hidden)]
    pub async fn define_role(
        &self,
        subscription: SubscriptionId,
        role: RoleId,
        name: &str,
        actions: &[&str],
    ) -> Result<(), Failure> {
        let scope = Scope::of_subscription(subscription);
        Ok(roles::put(self.api("put_role", &USER), &scope, role, name, actions).await?)
    }

    #[doc(hidden)]
    pub async fn owners(&self, of: Owned) -> Result<Vec<PrincipalId>, Failure> {
        owners::list(self.api("list_owners", &USER), &self.0.resources.grants, of).await
    }

    #[doc(hidden)]
    pub async fn add_owner(&self, to: Owned, owner: PrincipalId) -> Result<(), Failure> {
        owners::add(
            self.api("add_owner", &USER),
            &self.0.resources.grants,
            to,
            owner,
        )
        .await
    }

    /// The principal's assignments at, above and below the scope.
    #[doc(hidden)]
    pub async fn list_assignments(
        &self,
        principal: PrincipalId,
        scope: &Scope,
    ) -> Result<Vec<RoleAssignment>, Failure> {
        let api = self.api("list_assignments", &USER);
        let arm_roles = &self.0.resources.grants.arm_roles;
        arm_roles.list_of(api, principal, scope).await
    }

    /// Signs in to this session's cloud as a pod with this ServiceAccount token would.
    /// [`aadsts::code_in`](crate::aadsts::code_in) finds the code in a failure's detail.
    pub async fn try_assertion(
        &self,
        tenant: TenantId,
        client: ClientId,
        assertion: String,
    ) -> Result<(), Failure> {
        let token = Secret::fixed(assertion);
        let sign_in = SignIn::WorkloadIdentity {
            tenant,
            client,
            token,
        };
        let pod = Self::new(
            self.0.connection.azure.clone(),
            sign_in,
            &self.0.endpoints,
            None,
        )?;
        pod.sign_in().await
    }
}
