//! The methods of release 0.1.0 that the product no longer uses.

#![deprecated = "kept for programs written against 0.1.0"]
#![allow(deprecated)]

use azbind_core::{
    arm::{PrincipalId, Scope},
    azure::{Assignment, Call, Failure, Reply, Response, Tags},
};

use crate::{pace::Caller, session::Session};

impl Session {
    pub async fn perform(&self, call: &Call, caller: &Caller) -> Result<Reply, Failure> {
        let response = match call.clone().into_read() {
            Ok(read) => self.read(&read, caller).await,
            Err(write) => (self.write(&write, caller).await).map(|response| match response {
                Response::Grant(_) => Response::Done,
                other => other,
            }),
        };
        response.map(Reply::from)
    }

    /// Writes an assignment with a description in place of its claims.
    pub async fn assign(&self, assignment: &Assignment, description: &str) -> Result<(), Failure> {
        (self.put_assignment(&assignment.clone().into(), description)).await
    }

    /// The principal's assignments at, above and below the scope.
    pub async fn assignments_of(
        &self,
        principal: PrincipalId,
        scope: &Scope,
    ) -> Result<Vec<Assignment>, Failure> {
        let listed = self.list_assignments(principal, scope).await?;
        Ok(listed.into_iter().map(Into::into).collect())
    }

    /// Creates a resource group. Look first: on an existing one, this drops the tags.
    pub async fn create_group(&self, group: &Scope, location: &str) -> Result<(), Failure> {
        self.create_tagged_group(group, location, &Tags::new())
            .await
    }
}
