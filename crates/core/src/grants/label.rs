//! What grants are called in messages, status and metrics.

use std::fmt;

/// Its name is the `kind` in `status.grants`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
pub enum Kind {
    ArmRole,
    Group,
    CosmosRole,
    #[strum(serialize = "KeyVaultPolicy")]
    VaultPolicy,
    AppRole,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Names {
    pub kind: Kind,
    /// What is granted, as in "role Reader".
    pub noun: &'static str,
    /// What leads to the target, as in "at /subscriptions/...".
    pub preposition: &'static str,
    /// What Azure stores, as in "role assignment".
    pub resource: &'static str,
    /// What azbind needs to read these grants, and to write them. Both complete "the role ...".
    pub reader_role: &'static str,
    pub writer_role: &'static str,
    /// The values of the metrics' `operation` label.
    pub get: &'static str,
    pub list: &'static str,
    pub put: &'static str,
    pub delete: &'static str,
    /// Entra writes it into tokens, so a change shows only in the next one.
    pub is_in_token: bool,
}

impl Names {
    pub(crate) fn offer(
        &'static self,
        roles: impl IntoIterator<Item: ToString>,
        targets: impl IntoIterator<Item: ToString>,
    ) -> Offer {
        Offer {
            names: self,
            roles: roles.into_iter().map(|role| role.to_string()).collect(),
            targets: targets.into_iter().map(|at| at.to_string()).collect(),
            condition: None,
        }
    }

    pub fn label(&'static self, name: impl ToString, target: impl ToString) -> Label {
        Label {
            names: self,
            name: name.to_string(),
            target: target.to_string(),
        }
    }
}

/// What a policy's rule allows: each of the roles at each of the targets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    pub names: &'static Names,
    /// Empty where the target says it all.
    pub roles: Vec<String>,
    pub targets: Vec<String>,
    pub condition: Option<String>,
}

/// How a grant is named to people: "role Reader at /subscriptions/...".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    pub names: &'static Names,
    /// Empty where the target says it all.
    pub name: String,
    pub target: String,
}

impl Label {
    pub fn kind(&self) -> Kind {
        self.names.kind
    }

    pub fn eq_ignore_case(&self, other: &Self) -> bool {
        self.kind() == other.kind()
            && self.name.eq_ignore_ascii_case(&other.name)
            && self.target.eq_ignore_ascii_case(&other.target)
    }

    /// Such as "role Reader".
    pub fn what(&self) -> String {
        format!("{} {}", self.names.noun, self.name)
            .trim_end()
            .into()
    }

    /// Such as "at /subscriptions/...".
    pub fn place(&self) -> String {
        format!("{} {}", self.names.preposition, self.target)
    }

    /// What to add to a sentence about the grant's removal.
    pub fn removal_note(&self) -> &'static str {
        if self.names.is_in_token {
            "; a token that has been issued keeps it for up to 24 hours"
        } else {
            ""
        }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.what(), self.place())
    }
}
