//! What the command line needs beyond the planner's calls.

use azbind_core::{
    arm::{ClientId, PrincipalId, RoleId, Scope, SubscriptionId, TenantId},
    azure::{Assignment, Failure, FailureKind, Tags},
};

use super::{Session, or_empty};
use crate::{
    Caller, Priority, Registration, ResourceGroup, RoleDefinition, Secret, SignIn, api::Api,
    refusal::if_present,
};

static PERSON: Caller = Caller {
    tenant: String::new(),
    priority: Priority::Change,
};

impl Session {
    /// Creates a resource group. Look first: on an existing one, this drops the tags.
    pub async fn create_group(&self, group: &Scope, location: &str) -> Result<(), Failure> {
        self.create_tagged_group(group, location, &Tags::new())
            .await
    }

    #[doc(hidden)]
    pub async fn create_tagged_group(
        &self,
        group: &Scope,
        location: &str,
        tags: &Tags,
    ) -> Result<(), Failure> {
        let outcome = self
            .api("create_group")
            .put_group(group, location, tags)
            .await;
        outcome.map_err(|refusal| refusal.missing(FailureKind::GroupMissing).failure)
    }

    #[doc(hidden)]
    pub async fn group(&self, group: &Scope) -> Result<Option<ResourceGroup>, Failure> {
        if_present(self.api("get_group").group(group).await)
    }

    /// `provider` is a namespace, such as `Microsoft.ManagedIdentity`.
    #[doc(hidden)]
    pub async fn registration(
        &self,
        subscription: SubscriptionId,
        provider: &str,
    ) -> Result<Registration, Failure> {
        let subscription = Scope::of_subscription(subscription);
        Ok(self
            .api("get_provider")
            .registration(&subscription, provider)
            .await?)
    }

    /// The tenant to which the session is signed in.
    #[doc(hidden)]
    pub async fn tenant(&self) -> Result<TenantId, Failure> {
        Ok(self.0.link.tokens.get().await?.tenant)
    }

    /// Writes an assignment with a description in place of its claims.
    pub async fn assign(&self, assignment: &Assignment, description: &str) -> Result<(), Failure> {
        self.put_assignment(self.api("put_assignment"), assignment, description)
            .await
    }

    pub async fn role_name(&self, role: RoleId, scope: &Scope) -> Result<Option<String>, Failure> {
        Ok(self
            .role_definition(role, scope)
            .await?
            .map(|found| found.name))
    }

    #[doc(hidden)]
    pub async fn role_definition(
        &self,
        role: RoleId,
        scope: &Scope,
    ) -> Result<Option<RoleDefinition>, Failure> {
        if_present(self.api("get_role").role(role, scope).await)
    }

    /// The principal's assignments at, above and below the scope.
    pub async fn assignments_of(
        &self,
        principal: PrincipalId,
        scope: &Scope,
    ) -> Result<Vec<Assignment>, Failure> {
        or_empty(
            self.api("list_assignments")
                .list_assignments(scope, Some(principal))
                .await,
        )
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
        Self::new(self.0.link.azure.clone(), sign_in, &self.0.endpoints)?
            .sign_in()
            .await
    }

    fn api(&self, operation: &'static str) -> Api<'_> {
        Api {
            link: &self.0.link,
            caller: &PERSON,
            operation,
        }
    }
}
