//! The ids that are GUIDs.

use std::{fmt, str::FromStr};

use uuid::Uuid;

use super::error::ParseError;

macro_rules! guid {
    ($($(#[$doc:meta])* $name:ident $(else $error:path)?,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub Uuid);

        impl FromStr for $name {
            type Err = ParseError;

            fn from_str(text: &str) -> Result<Self, ParseError> {
                hyphenated(text).map(Self)$(.map_err(|_| $error(text.into())))?
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

guid! {
    SubscriptionId,
    TenantId,
    /// What a pod signs in with.
    ClientId,
    /// What roles are assigned to.
    PrincipalId,
    /// The GUID of a role definition, which is the same at every scope.
    RoleId,
    /// The object id of an Entra group.
    GroupId else ParseError::NotAGroupId,
    /// The application id of an API, which is the same in every tenant.
    AppId else ParseError::NotAnAppId,
}

pub(super) fn hyphenated(text: &str) -> Result<Uuid, ParseError> {
    let parsed = text.parse::<uuid::fmt::Hyphenated>();
    parsed
        .map(Uuid::from)
        .map_err(|_| ParseError::Guid(text.into()))
}
