//! What the command line needs beyond the planner's calls.

use azbind_core::{
    arm::{ClientId, PrincipalId, RoleId, Scope, TenantId},
    azure::{Assignment, Failure, FailureKind},
};

use super::{Session, or_empty};
use crate::{Caller, Priority, Secret, SignIn, api::Api, refusal::if_present};

static PERSON: Caller = Caller {
    tenant: String::new(),
    priority: Priority::Change,
};

impl Session {
    /// Creates a resource group. Look first: on an existing one, this drops the tags.
    pub async fn create_group(&self, group: &Scope, location: &str) -> Result<(), Failure> {
        let outcome = self.api("create_group").put_group(group, location).await;
        outcome
            .map(drop)
            .map_err(|refusal| refusal.missing(FailureKind::GroupMissing).failure)
    }

    /// Writes an assignment with a description in place of its claims.
    pub async fn assign(&self, assignment: &Assignment, description: &str) -> Result<(), Failure> {
        self.put_assignment(self.api("put_assignment"), assignment, description)
            .await
    }

    pub async fn role_name(&self, role: RoleId, scope: &Scope) -> Result<Option<String>, Failure> {
        if_present(self.api("get_role").role_name(role, scope).await)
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
