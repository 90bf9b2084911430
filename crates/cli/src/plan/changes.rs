//! A preview's writes, in users' words.

use std::collections::BTreeMap;

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use azbind_core::{
    arm::IdentityId,
    azure::{self, Credential, RoleAssignment},
    cluster::{self, Field, Fields, ObjectKind, OutputKey},
    grants::{GrantId, GrantKey, Held, LedgerId, LedgerKey, is_ledger_tag},
    marks::Account,
    preview::{self, Overlay, Replaced},
    reconcile::Write,
};

use super::{
    adoption::{self, Retagging},
    preview::Previewer,
    report::{Change, UNKNOWN, Verb},
};
use crate::{
    cloud::relative,
    grant_names::{GrantNames, kind_name, summary},
};

pub(super) async fn describe(
    previewer: &Previewer<'_>,
    [before, binding]: [&WorkloadIdentityBinding; 2],
    writes: &[preview::Change],
) -> anyhow::Result<Vec<Change>> {
    let mut changes = Vec::new();
    for preview::Change {
        write,
        replaced,
        after,
    } in writes
    {
        let described = match write {
            Write::Azure { profile, write } => {
                in_azure(previewer, binding, profile, (write, replaced), writes).await?
            }
            Write::Cluster(write) => Vec::from_iter(in_cluster(binding, write, replaced)),
        };
        let template = template_of(write, binding).or_else(|| template_of(write, before));
        let described = described
            .into_iter()
            .map(|change| change.by_template(template));
        changes.extend(described.map(|change| change.after(*after)));
    }
    changes.extend(adoption::unmanaged(binding, &changes));
    for account in previewer.state.deleted_accounts(binding) {
        let summary =
            format!("{account} goes with its namespace, and the identity still trusts it");
        changes.push(Change::new(Verb::Leave, "account", account, summary));
    }
    Ok(changes)
}

/// The template that the binding's status names for the grant that is written.
fn template_of<'b>(write: &Write, binding: &'b WorkloadIdentityBinding) -> Option<&'b str> {
    let Write::Azure { write, .. } = write else {
        return None;
    };
    let id = match write {
        azure::Write::PutGrant(held) => held.id().to_string(),
        azure::Write::DeleteGrant(id) => id.to_string(),
        _ => return None,
    };
    let status = binding.status.as_ref()?;
    let roles = (status.role_assignments.iter()).map(|e| (e.id.as_slice(), &e.template));
    let mut entries = roles.chain(status.grants.iter().map(|e| (&*e.ids, &e.template)));
    let is_it = |other: &String| other.eq_ignore_ascii_case(&id);
    entries.find(|(ids, _)| ids.iter().any(is_it))?.1.as_deref()
}

/// How long after the apply the binding last writes to an object of the cluster.
pub(super) fn published_after(writes: &[preview::Change]) -> Option<std::time::Duration> {
    let last = writes
        .iter()
        .rfind(|change| matches!(change.write, Write::Cluster(_)));
    last.map(|change| change.after)
}

fn put_verb(replaced: &Replaced) -> Verb {
    if matches!(replaced, Replaced::Nothing) {
        Verb::Create
    } else {
        Verb::Update
    }
}

async fn in_azure(
    previewer: &Previewer<'_>,
    binding: &WorkloadIdentityBinding,
    profile: &str,
    (write, replaced): (&azure::Write, &Replaced),
    all: &[preview::Change],
) -> anyhow::Result<Vec<Change>> {
    use azure::Write;
    let current = binding.status.as_ref().and_then(|s| s.identity_id.as_ref());
    // Only a replacement puts two identities in one plan.
    let is_old = |identity: &IdentityId| {
        current.is_some_and(|current| !current.eq_ignore_ascii_case(&identity.to_string()))
    };
    let on = |identity: &IdentityId| {
        if is_old(identity) {
            format!(", on {}", identity.name())
        } else {
            String::new()
        }
    };
    let trust = |verb, identity: &IdentityId, credential: &Credential| {
        let Credential {
            name,
            subject,
            issuer,
            ..
        } = credential;
        let who =
            Account::from_subject(subject).map_or(subject.clone(), |account| account.to_string());
        let id = format!("{identity}/federatedIdentityCredentials/{name}");
        let mut change = Change::new(
            verb,
            "credential",
            id,
            format!("for account {who}{}", on(identity)),
        );
        change.on_old_identity = is_old(identity);
        change.with((verb != Verb::Delete).then_some(("issuer", Some(issuer.as_str()))))
    };
    let role = async |verb, assignment: &RoleAssignment| -> anyhow::Result<Change> {
        let scope = &assignment.id.scope;
        let name = previewer
            .cloud(profile)?
            .role_name(assignment.role, scope)
            .await;
        let identity = previewer.overlay.identity_of(assignment.principal);
        let holder = identity.map(on).unwrap_or_default();
        let summary = format!(
            "{name} at {}{holder}",
            relative(scope, previewer.state.profile(profile)?.subscription)
        );
        // Its GUID is derived from the principal.
        let id = match Overlay::is_placeholder(&assignment.principal.to_string()) {
            true => format!("{scope}/providers/Microsoft.Authorization/roleAssignments/{UNKNOWN}"),
            false => assignment.id.to_string(),
        };
        Ok(Change {
            on_old_identity: identity.is_some_and(is_old),
            ..Change::new(verb, "role", id, summary)
        })
    };
    let grant = async |verb, LedgerId { principal, key }: &LedgerId| -> anyhow::Result<Change> {
        let grant = GrantKey::Ledger(key.clone());
        let mut names = GrantNames::new(previewer.state.profile(profile)?.subscription);
        names.look_up(previewer.cloud(profile)?, &grant).await;
        let label = names.label(&grant);
        let identity = previewer.overlay.identity_of(*principal);
        let holder = identity.map(on).unwrap_or_default();
        let note = if verb == Verb::Delete {
            label.removal_note()
        } else {
            ""
        };
        let summary = format!("{}{holder}{note}", summary(&label));
        Ok(Change {
            on_old_identity: identity.is_some_and(is_old),
            ..Change::new(verb, kind_name(label.kind()), key, summary)
        })
    };
    Ok(vec![match (write, replaced) {
        (Write::CreateIdentity { id, location, .. }, _) => {
            let summary = format!("{} in {} ({location})", id.name(), id.group_name());
            Change::new(Verb::Create, "identity", id, summary)
        }
        (Write::SetTags { id, tags }, Replaced::Identity(old)) => {
            if let Some(retagging) = Retagging::new(old, tags, all) {
                let mut changes = retagging.changes();
                for (verb, id) in retagging.grants() {
                    changes.push(grant(verb, &id).await?);
                }
                return Ok(changes);
            }
            // The ledger only records the grants, which have lines of their own.
            let mut tags = Vec::from_iter(difference(&old.tags, tags));
            if !tags.is_empty() && tags.iter().all(|(key, _)| is_ledger_tag(key)) {
                return Ok(Vec::new());
            }
            tags.retain(|(key, _)| !is_ledger_tag(key));
            let change = Change::new(
                Verb::Update,
                "identity",
                id,
                format!("{}, its tags", id.name()),
            );
            change.with(tags.into_iter().map(|(key, value)| (key.as_str(), value)))
        }
        (Write::DeleteIdentity(id), _) => Change::new(Verb::Delete, "identity", id, id.name()),
        (
            Write::PutCredential {
                identity,
                credential,
            },
            _,
        ) => trust(put_verb(replaced), identity, credential),
        (Write::DeleteCredential { identity, .. }, Replaced::Credential(old)) => {
            trust(Verb::Delete, identity, old)
        }
        (Write::PutGrant(Held::ArmRole(new)), Replaced::Grant(Held::ArmRole(old))) => {
            let claims = new.claims.to_string();
            let values = [
                (old.condition != new.condition).then_some(("condition", new.condition.as_deref())),
                (old.claims != new.claims).then_some(("description", Some(claims.as_str()))),
            ];
            let verb = match (old.claims.is_empty(), new.claims.is_empty()) {
                (true, false) if Held::ArmRole(new.clone()).has_foreign_id() => Verb::Adopt,
                (false, true) => return Ok(vec![role(Verb::HandBack, new).await?]),
                _ => Verb::Update,
            };
            role(verb, new).await?.with(values.into_iter().flatten())
        }
        (Write::PutGrant(Held::ArmRole(new)), _) => {
            let condition = new
                .condition
                .as_deref()
                .map(|condition| ("condition", Some(condition)));
            role(Verb::Create, new).await?.with(condition)
        }
        (Write::DeleteGrant(_), Replaced::Grant(Held::ArmRole(old))) => {
            role(Verb::Delete, old).await?
        }
        (Write::PutGrant(Held::Ledger(new)), _) => grant(Verb::Create, &new.id).await?,
        (Write::DeleteGrant(GrantId::Ledger(id)), _) => grant(Verb::Delete, id).await?,
        (
            Write::DeleteAdoptedCosmosRole {
                principal, role, ..
            },
            _,
        ) => {
            let (principal, key) = (*principal, LedgerKey::CosmosRole(role.clone()));
            grant(Verb::Delete, &LedgerId { principal, key }).await?
        }
        // Nothing was there to change. Such a delete is only a precaution.
        (
            Write::SetTags { .. }
            | Write::DeleteCredential { .. }
            | Write::DeleteGrant(GrantId::ArmRole(_)),
            _,
        ) => return Ok(Vec::new()),
    }])
}

fn in_cluster(
    binding: &WorkloadIdentityBinding,
    write: &cluster::Write,
    replaced: &Replaced,
) -> Option<Change> {
    let change = |verb, key: &OutputKey| {
        let kind = match key.kind {
            ObjectKind::ServiceAccount => "account",
            ObjectKind::ConfigMap => "configMap",
            ObjectKind::SecretProviderClass => "secretProviderClass",
            ObjectKind::TriggerAuthentication => "triggerAuthentication",
        };
        Change::new(verb, kind, &key.name, &key.name)
    };
    let (key, fields) = match write {
        cluster::Write::Apply { key, fields, .. } => (key, fields),
        cluster::Write::Delete { key, .. } => return Some(change(Verb::Delete, key)),
        _ => return None,
    };
    let mut old = Fields::new();
    if let Replaced::Object(object) = replaced {
        let own = key.manager(binding.name());
        let is_only_ours = |field: &Field| {
            let mut managers = object
                .managers
                .iter()
                .filter(|m| m.fields.contains(field))
                .peekable();
            managers.peek().is_some() && managers.all(|manager| manager.name == own)
        };
        old = object.values.clone();
        old.retain(|field, _| fields.contains_key(field) || is_only_ours(field));
    }
    let values = difference(&old, fields).map(|(field, value)| (field.key(), value));
    Some(
        change(put_verb(replaced), key)
            .with(values.filter(|(key, _)| !key.starts_with("azbind.dev/"))),
    )
}

fn difference<'a, K: Ord>(
    old: &'a BTreeMap<K, String>,
    new: &'a BTreeMap<K, String>,
) -> impl Iterator<Item = (&'a K, Option<&'a str>)> {
    let set = new
        .iter()
        .filter(|(key, value)| old.get(key) != Some(value));
    let removed = old.keys().filter(|key| !new.contains_key(key));
    (set.map(|(key, value)| (key, Some(value.as_str())))).chain(removed.map(|key| (key, None)))
}
