//! The ids of resources that keep grants of their own.

use std::{fmt, str::FromStr};

use super::{error::ParseError, scope::Scope};

macro_rules! resource_id {
    ($($(#[$doc:meta])* $name:ident = $resource_type:literal,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(Scope);

        impl $name {
            pub fn scope(&self) -> &Scope {
                &self.0
            }

            /// `SUBSCRIPTION:GROUP:NAME` in lower case, for where a slash is not allowed.
            pub fn to_short(&self) -> String {
                shorten(&self.0)
            }

            pub fn from_short(text: &str) -> Option<Self> {
                lengthen(text, $resource_type)?.parse().ok()
            }
        }

        impl TryFrom<Scope> for $name {
            type Error = ParseError;

            fn try_from(scope: Scope) -> Result<Self, ParseError> {
                require_type(scope, $resource_type).map(Self)
            }
        }

        impl FromStr for $name {
            type Err = ParseError;

            fn from_str(text: &str) -> Result<Self, ParseError> {
                text.parse::<Scope>()?.try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

resource_id! {
    /// The ARM id of a Cosmos DB account.
    CosmosAccountId = "Microsoft.DocumentDB/databaseAccounts",
    /// The ARM id of a key vault.
    VaultId = "Microsoft.KeyVault/vaults",
}

fn require_type(scope: Scope, resource_type: &'static str) -> Result<Scope, ParseError> {
    let (provider, type_name) = resource_type.split_once('/').unwrap_or_default();
    let name = scope.segments().next_back().unwrap_or_default();
    let is_it = scope.is_within(provider, type_name)
        && scope.segments().count() == 8
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    is_it
        .then_some(scope)
        .ok_or(ParseError::NotOfType(resource_type))
}

fn shorten(scope: &Scope) -> String {
    let part = |index| scope.segments().nth(index).unwrap_or_default();
    [1, 3, 7].map(part).join(":").to_ascii_lowercase()
}

fn lengthen(short: &str, resource_type: &str) -> Option<String> {
    let [subscription, group, name] = Vec::from_iter(short.split(':')).try_into().ok()?;
    Some(format!(
        "/subscriptions/{subscription}/resourceGroups/{group}/providers/{resource_type}/{name}"
    ))
}
