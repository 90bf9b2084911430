use std::{fmt, str::FromStr};

use super::{ParseError, RoleId};

/// A role as somebody wrote it. A name must be looked up before roles can be compared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RoleRef {
    Id(RoleId),
    Name(String),
}

impl RoleRef {
    /// Whether both name one role, as far as that shows without a look-up.
    pub(crate) fn is_spelled_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Name(a), Self::Name(b)) => a.eq_ignore_ascii_case(b),
            _ => self == other,
        }
    }
}

impl FromStr for RoleRef {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        const DEFINITIONS: &str = "providers/microsoft.authorization/roledefinitions/";
        let text = text.trim();
        if let Some((_, guid)) = text.to_ascii_lowercase().rsplit_once(DEFINITIONS) {
            return guid.trim_end_matches('/').parse().map(Self::Id);
        }
        if text.is_empty() || text.contains(|c: char| c == '*' || c.is_control()) {
            return Err(ParseError::NotARole);
        }
        Ok(text
            .parse()
            .map_or_else(|_| Self::Name(text.into()), Self::Id))
    }
}

impl fmt::Display for RoleRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => id.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}
