use std::{fmt, str::FromStr};

use uuid::Uuid;

use super::{
    error::ParseError,
    guid::{SubscriptionId, hyphenated},
    scope::Scope,
};

/// The ARM id of a user-assigned identity.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IdentityId {
    scope: Scope,
    subscription: SubscriptionId,
}

impl IdentityId {
    pub fn new(group: &Scope, name: &str) -> Result<Self, ParseError> {
        format!("{group}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/{name}").parse()
    }

    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    pub fn subscription(&self) -> SubscriptionId {
        self.subscription
    }

    pub fn group_name(&self) -> &str {
        self.scope.group_name().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.scope.segments().next_back().unwrap_or_default()
    }
}

impl TryFrom<Scope> for IdentityId {
    type Error = ParseError;

    fn try_from(scope: Scope) -> Result<Self, ParseError> {
        let is_identity = scope.is_within("Microsoft.ManagedIdentity", "userAssignedIdentities")
            && scope.group_name().is_some()
            && scope.segments().count() == 8;
        match scope.subscription() {
            Some(subscription) if is_identity => Ok(Self {
                scope,
                subscription,
            }),
            _ => Err(ParseError::NotAnIdentity),
        }
    }
}

impl FromStr for IdentityId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        text.parse::<Scope>()?.try_into()
    }
}

impl fmt::Display for IdentityId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.scope.fmt(f)
    }
}

/// The ARM id of a role assignment.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AssignmentId {
    // First, so that ordering rarely has to compare scopes.
    pub name: Uuid,
    pub scope: Scope,
}

impl FromStr for AssignmentId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        const ASSIGNMENTS: &str = "/providers/microsoft.authorization/roleassignments/";
        let at = text
            .to_ascii_lowercase()
            .rfind(ASSIGNMENTS)
            .ok_or(ParseError::NotAnAssignment)?;
        let name = &text[at + ASSIGNMENTS.len()..];
        Ok(Self {
            name: hyphenated(name)?,
            scope: text[..at].parse()?,
        })
    }
}

impl fmt::Display for AssignmentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}/providers/Microsoft.Authorization/roleAssignments/{}",
            self.scope, self.name
        )
    }
}
