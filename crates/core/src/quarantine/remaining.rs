//! The words for access that is left, and the command that would remove it.

use std::fmt::Display;

use azbind_api::{
    conditions::reason,
    v1alpha1::{Access, RemainingAccess},
};
use jiff::Timestamp;

use super::marks::Holder;
use crate::{
    arm::Scope,
    azure::{Credential, Failure, FailureKind, Identity},
    azure_profile::{GraphEndpoint, Profile},
    grants::{Held, LedgerGrant, LedgerKey, Maker},
    marks::Owner,
    reconcile::CREDENTIAL_KIND,
};

/// The `reason` of what nothing can remove, and so does not keep a quarantine from being ready.
pub const ISSUED_TOKEN: &str = "IssuedToken";

const SEARCH: &str = "Search";

/// In the order in which status lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outlook {
    /// A person must act.
    Lasting,
    /// Another round may remove it.
    Transient,
    /// It ends with the token.
    Expiring,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Remaining {
    pub(super) outlook: Outlook,
    pub entry: RemainingAccess,
}

impl Remaining {
    /// A place in which there may be more.
    pub fn unsearched(place: impl Display, failure: &Failure) -> Self {
        let access = Access {
            kind: SEARCH.into(),
            target: place.to_string(),
            role: None,
            principal_id: None,
        };
        Self::failed(access, None, "cannot read it", failure)
    }

    pub(super) fn is_passing_gap(&self) -> bool {
        self.outlook == Outlook::Transient && self.entry.access.kind == SEARCH
    }

    /// A hold that is only in the operator's memory.
    pub fn unstored(name: String, cause: impl Display) -> Self {
        let access = Access {
            kind: "Hold".into(),
            target: name,
            role: None,
            principal_id: None,
        };
        let message = format!("cannot store the record of the cut: {cause}; azbind will try again");
        let reason = reason::KUBERNETES_ERROR;
        Self::new(Outlook::Transient, access, reason, message, None)
    }

    pub(super) fn in_token(access: Access, until: Timestamp) -> Self {
        let message = format!("a token that was issued before the cut keeps it until {until}");
        Self::new(Outlook::Expiring, access, ISSUED_TOKEN, message, None)
    }

    fn failed(access: Access, command: Option<String>, attempt: &str, failure: &Failure) -> Self {
        let Failure { kind, detail, .. } = failure;
        let outlook = match kind.is_transient() {
            true => Outlook::Transient,
            false => Outlook::Lasting,
        };
        let detail = detail.trim_end_matches('.');
        let message = match kind {
            FailureKind::NotYet => detail.into(),
            _ => format!("{attempt}: {detail}; {}", kind.remedy()),
        };
        Self::new(outlook, access, kind.reason(), message, command)
    }

    fn new(
        outlook: Outlook,
        access: Access,
        reason: &str,
        message: String,
        command: Option<String>,
    ) -> Self {
        let entry = RemainingAccess {
            access,
            reason: reason.into(),
            message,
            command,
        };
        Self { outlook, entry }
    }
}

/// Some access, with the `az` command that removes it.
pub(super) struct Removal {
    pub access: Access,
    command: Option<String>,
}

impl Removal {
    pub fn of_grant(held: &Held, profile: &Profile) -> Self {
        let label = held.key().label();
        let command = match held {
            Held::ArmRole(held) => format!("az role assignment delete --ids {}", quote(&held.id)),
            Held::Ledger(held) => ledger_command(held, profile),
        };
        Self {
            access: Access {
                kind: label.kind().to_string(),
                target: label.target,
                role: Some(label.name).filter(|name| !name.is_empty()),
                principal_id: Some(held.principal().to_string()),
            },
            command: Some(command),
        }
    }

    pub fn of_credential(on: &Identity, credential: &Credential) -> Self {
        let (identity, name) = (
            locate("--identity-name", on.id.scope()),
            quote(&credential.name),
        );
        Self {
            access: Access {
                kind: CREDENTIAL_KIND.into(),
                target: credential.trusted(),
                role: None,
                principal_id: Some(on.principal_id.to_string()),
            },
            command: Some(format!(
                "az identity federated-credential delete {identity} --name={name} --yes"
            )),
        }
    }

    pub fn of_identity(identity: &Identity) -> Self {
        Self {
            access: Access {
                kind: "Identity".into(),
                target: identity.id.to_string(),
                role: None,
                principal_id: Some(identity.principal_id.to_string()),
            },
            command: None,
        }
    }

    pub fn failed(self, failure: &Failure) -> Remaining {
        Remaining::failed(self.access, self.command, "cannot remove it", failure)
    }

    /// `None` for what is the quarantine's own to remove.
    pub fn kept_by(self, holder: &Holder) -> Option<Remaining> {
        let quarantine = |owner: &Owner| {
            let (name, namespace) = (quote(&owner.binding), quote(&owner.namespace));
            Some(format!(
                "azbind quarantine --namespace={namespace} -- {name}"
            ))
        };
        let (reason, message, command) = match holder {
            Holder::Quarantined(_) => return None,
            Holder::Nobody => (
                "Unmanaged",
                "no binding has marked it as its own, so azbind may not remove it".into(),
                self.command,
            ),
            Holder::OtherBinding(owner) => (
                "OtherBinding",
                format!(
                    "binding {}/{} keeps it alive",
                    owner.namespace, owner.binding
                ),
                quarantine(owner),
            ),
            Holder::OtherCluster(owner) => (
                "OtherCluster",
                format!(
                    "binding {owner} of another cluster keeps it alive; run the command there, or \
                     if that cluster is gone, list its issuer in the profile's retiredIssuers"
                ),
                quarantine(owner),
            ),
        };
        let outlook = Outlook::Lasting;
        Some(Remaining::new(
            outlook,
            self.access,
            reason,
            message,
            command,
        ))
    }
}

fn ledger_command(held: &LedgerGrant, profile: &Profile) -> String {
    let principal = held.id.principal;
    match &held.id.key {
        LedgerKey::Group(group) => {
            format!("az ad group member remove --group {group} --member-id {principal}")
        }
        LedgerKey::CosmosRole(role) => {
            let name = match held.maker {
                Maker::SomebodyElse(name) => name,
                Maker::Azbind | Maker::Unknown => role.assignment_name(principal),
            };
            let account = locate("--account-name", role.scope.account.scope());
            format!(
                "az cosmosdb sql role assignment delete {account} --role-assignment-id {name} --yes"
            )
        }
        LedgerKey::VaultPolicy(permission) => {
            let vault = locate("--name", permission.vault.scope());
            format!("az keyvault delete-policy {vault} --object-id {principal}")
        }
        LedgerKey::AppRole(role) => {
            let default = || GraphEndpoint::of_cloud(profile.spec.cloud, None);
            let GraphEndpoint { url, audience } = profile.graph.clone().unwrap_or_else(default);
            let (url, audience) = (url.trim_end_matches('/'), quote(audience));
            let list = quote(format_args!(
                "{url}/v1.0/servicePrincipals/{principal}/appRoleAssignments"
            ));
            let (rest, role) = (format!("az rest --resource {audience}"), role.role);
            format!(
                "{rest} --url {list} --query \"value[?appRoleId=='{role}'].id\" --output tsv | \
                 xargs -I @ID@ {rest} --method DELETE --url {list}/@ID@"
            )
        }
    }
}

/// The flags by which `az` finds a resource.
fn locate(name_flag: &str, resource: &Scope) -> String {
    let subscription = resource.subscription().map(|id| id.to_string());
    format!(
        "--subscription {} --resource-group={} {name_flag}={}",
        subscription.unwrap_or_default(),
        quote(resource.group_name().unwrap_or_default()),
        quote(resource.segments().next_back().unwrap_or_default()),
    )
}

fn quote(word: impl Display) -> String {
    // Only a NUL cannot be quoted, and no name has one.
    shlex::try_quote(&word.to_string()).map_or_else(|_| "''".into(), Into::into)
}
