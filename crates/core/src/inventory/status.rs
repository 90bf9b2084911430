//! The only code that converts between the inventory and the custom resource's status.
//!
//! What does not parse cannot have been written by azbind, and is dropped.

use std::str::FromStr;

use azbind_api::v1alpha1::{self as api, BindingStatus, PublishToKind, WorkloadIdentityBinding};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};

use super::{
    identities::{GrantRecord, Record},
    model::{GrantStatus, Inventory, Published, Unmanaged},
    outputs::{OutputRecord, Outputs, Revision},
};
use crate::{
    arm::{AssignmentId, IdentityId, Scope},
    azure::ScopedRole,
    cluster::{ObjectKind, OutputKey},
    grants::{GrantId, GrantKey, Kind, arm_role},
    marks::Account,
    request::Ownership,
};

impl Inventory {
    pub fn of(binding: &WorkloadIdentityBinding) -> Self {
        (binding.status.as_ref()).map_or_else(Self::default, Self::from_status)
    }

    pub fn from_status(status: &BindingStatus) -> Self {
        Self {
            identities: status.inventory.iter().filter_map(parse_record).collect(),
            published: Published {
                client_id: parse(&status.client_id).next(),
                principal: parse(&status.principal_id).next(),
                tenant: parse(&status.tenant_id).next(),
                identity: parse(&status.identity_id).next(),
                previous_client_ids: parse(&status.previous_client_ids).collect(),
                claims_changed_at: status.claims_changed_at.as_ref().map(|time| time.0),
            },
            outputs: parse_outputs(status),
            grants: (status.role_assignments.iter().map(parse_role))
                .chain(status.grants.iter().flat_map(parse_grants))
                .collect(),
            other_credentials: status.other_credentials.clone(),
            quarantine: status.quarantine.clone().filter(|name| !name.is_empty()),
            unmanaged: Unmanaged {
                listed: status.unmanaged_grants.clone(),
                more: status.unmanaged_count() - status.unmanaged_grants.len(),
            },
        }
    }

    /// Replaces the fields of status that the inventory stands for.
    pub fn write_to(&self, status: &mut BindingStatus) {
        let published = &self.published;
        status.inventory = self.identities.iter().map(write_record).collect();
        status.client_id = write(&published.client_id).next();
        status.principal_id = write(&published.principal).next();
        status.tenant_id = write(&published.tenant).next();
        status.identity_id = write(&published.identity).next();
        status.previous_client_ids = write(&published.previous_client_ids).collect();
        let outputs = |kind| self.outputs.of_kind(kind).map(write_output).collect();
        status.service_accounts = outputs(ObjectKind::ServiceAccount);
        status.config_maps = outputs(ObjectKind::ConfigMap);
        let custom = |kind: PublishToKind| {
            let outputs = self.outputs.of_kind(kind.into()).map(write_output);
            outputs.map(move |output| api::PublishToStatus { kind, output })
        };
        status.publish_to = (custom(PublishToKind::SecretProviderClass))
            .chain(custom(PublishToKind::TriggerAuthentication))
            .collect();
        let (roles, others): (Vec<_>, _) =
            (self.grants.iter()).partition(|grant| grant.label.kind() == Kind::ArmRole);
        status.role_assignments = roles.into_iter().map(write_role).collect();
        status.grants = write_grants(others);
        status.claims_changed_at = published.claims_changed_at.map(Time);
        status.other_credentials.clone_from(&self.other_credentials);
        // The CRD lets a name go only by way of an empty one.
        let cleared = status.quarantine.take().filter(|name| !name.is_empty());
        status.quarantine = (self.quarantine.clone()).or(cleared.map(|_| String::new()));
        status.unmanaged_grants.clone_from(&self.unmanaged.listed);
        status.more_unmanaged_grants = (self.unmanaged.more.try_into().ok()).filter(|&n| n > 0);
    }
}

impl Record {
    /// Another binding's record of the identity. Only that one is parsed, since thousands of
    /// bindings may be asked.
    pub fn of(binding: &WorkloadIdentityBinding, id: &IdentityId) -> Option<Self> {
        let mut records = binding.inventory().iter();
        parse_record(records.find(|record| record.id.eq_ignore_ascii_case(id.scope().as_str()))?)
    }
}

fn parse_record(record: &api::IdentityRecord) -> Option<Record> {
    let grant = |record: &api::GrantRecord| {
        let (role, scope) = (
            record.role_id.parse().ok()?,
            record.scope.parse::<Scope>().ok()?,
        );
        let id = |name| {
            let scope = scope.clone();
            GrantId::ArmRole(AssignmentId { name, scope })
        };
        Some(GrantRecord {
            adopted_id: parse(&record.name).next().map(id),
            key: GrantKey::ArmRole(ScopedRole { role, scope }),
            confirmed: record.confirmed,
        })
    };
    let entry = |record: &api::LedgerRecord| {
        Some(GrantRecord {
            key: GrantKey::Ledger(record.entry.parse().ok()?),
            adopted_id: None,
            confirmed: record.confirmed,
        })
    };
    let accounts = record.accounts.iter();
    Some(Record {
        profile: record.profile.clone(),
        id: record.id.parse().ok()?,
        ownership: match (record.existing, record.adopted) {
            (false, _) => Ownership::Created,
            (true, true) => Ownership::Adopted,
            (true, false) => Ownership::Borrowed,
        },
        adopted_at: record.adopted_at.as_ref().map(|time| time.0),
        client_id: parse(&record.client_id).next(),
        principal: parse(&record.principal_id).next(),
        former_principals: parse(&record.former_principal_ids).collect(),
        accounts: accounts.filter_map(|text| Account::parse(text)).collect(),
        grants: (record.grants.iter().filter_map(grant))
            .chain(record.ledger.iter().filter_map(entry))
            .collect(),
        has_new_claims: record.has_new_claims,
        tag_keys: record.tag_keys.clone(),
        complete_since: record.complete_since.as_ref().map(|time| time.0),
        retiring_since: record.retiring_since.as_ref().map(|time| time.0),
    })
}

fn write_record(record: &Record) -> api::IdentityRecord {
    let (mut grants, mut ledger) = (Vec::new(), Vec::new());
    for grant in &record.grants {
        let confirmed = grant.confirmed;
        match &grant.key {
            GrantKey::ArmRole(ScopedRole { role, scope }) => grants.push(api::GrantRecord {
                scope: scope.to_string(),
                role_id: role.to_string(),
                name: match &grant.adopted_id {
                    Some(GrantId::ArmRole(id)) => Some(id.name.to_string()),
                    _ => None,
                },
                confirmed,
            }),
            GrantKey::Ledger(key) => ledger.push(api::LedgerRecord {
                entry: key.to_string(),
                confirmed,
            }),
        }
    }
    api::IdentityRecord {
        profile: record.profile.clone(),
        id: record.id.to_string(),
        // Also when adopted, so that a release which knows no adoption never deletes it.
        existing: record.ownership != Ownership::Created,
        adopted: record.ownership == Ownership::Adopted,
        adopted_at: record.adopted_at.map(MicroTime),
        client_id: write(&record.client_id).next(),
        principal_id: write(&record.principal).next(),
        former_principal_ids: write(&record.former_principals).collect(),
        accounts: write(&record.accounts).collect(),
        grants,
        ledger,
        has_new_claims: record.has_new_claims,
        tag_keys: record.tag_keys.clone(),
        complete_since: record.complete_since.map(MicroTime),
        retiring_since: record.retiring_since.map(MicroTime),
    }
}

fn parse_outputs(status: &BindingStatus) -> Outputs {
    let mut outputs = Outputs::default();
    let accounts = (status.service_accounts.iter()).map(|one| (ObjectKind::ServiceAccount, one));
    let config_maps = (status.config_maps.iter()).map(|one| (ObjectKind::ConfigMap, one));
    let custom = (status.publish_to.iter()).map(|one| (one.kind.into(), &one.output));
    for (kind, status) in accounts.chain(config_maps).chain(custom) {
        let name = status.name.clone();
        let record = outputs.upsert(&OutputKey { kind, name });
        let changed_at = status.changed_at.as_ref().map(|time| time.0);
        record.state = status.state;
        record.revision = (status.digest.clone()).map(|digest| Revision { digest, changed_at });
    }
    outputs
}

fn write_output(record: &OutputRecord) -> api::OutputStatus {
    let revision = record.revision.as_ref();
    api::OutputStatus {
        name: record.key.name.clone(),
        state: record.state,
        digest: revision.map(|revision| revision.digest.clone()),
        changed_at: revision.and_then(|revision| revision.changed_at.map(MicroTime)),
    }
}

fn parse_role(status: &api::RoleAssignmentStatus) -> GrantStatus {
    GrantStatus {
        label: arm_role::label(&status.role, &status.scope),
        state: status.state,
        id: parse(&status.id).next().map(GrantId::ArmRole),
        message: status.message.clone(),
        allowed_by: status.allowed_by.clone(),
        template: status.template.clone(),
        since: status.since.as_ref().map(|time| time.0),
    }
}

fn write_role(status: &GrantStatus) -> api::RoleAssignmentStatus {
    api::RoleAssignmentStatus {
        role: status.label.name.clone(),
        scope: status.label.target.clone(),
        state: status.state,
        id: write(&status.id).next(),
        message: status.message.clone(),
        allowed_by: status.allowed_by.clone(),
        template: status.template.clone(),
        since: status.since.map(Time),
    }
}

/// Between the permissions of one vault, which share an entry.
const AND: &str = ", ";

fn parse_grants(status: &api::GrantStatus) -> Vec<GrantStatus> {
    let role = status.role.as_deref().unwrap_or_default();
    let (kind, names) = match status.kind.parse() {
        Ok(kind @ Kind::VaultPolicy) => (kind, role.split(AND).collect()),
        Ok(Kind::ArmRole) | Err(_) => return Vec::new(),
        Ok(kind) => (kind, vec![role]),
    };
    let grant = |(index, name)| GrantStatus {
        label: kind.names().label(name, &status.target),
        state: status.state,
        id: parse(status.ids.get(index)).next().map(GrantId::Ledger),
        message: status.message.clone(),
        allowed_by: status.allowed_by.clone(),
        template: status.template.clone(),
        since: status.since.as_ref().map(|time| time.0),
    };
    names.into_iter().enumerate().map(grant).collect()
}

fn write_grants(grants: Vec<&GrantStatus>) -> Vec<api::GrantStatus> {
    let shares_entry = |a: &&GrantStatus, b: &&GrantStatus| {
        [a, b].map(|grant| grant.label.kind()) == [Kind::VaultPolicy; 2]
            && (&a.label.target, a.state, &a.message) == (&b.label.target, b.state, &b.message)
            && (a.id.is_some(), &a.allowed_by) == (b.id.is_some(), &b.allowed_by)
            && a.template == b.template
    };
    let entry = |alike: &[&GrantStatus]| {
        let first = alike.first()?;
        let names = Vec::from_iter(alike.iter().map(|grant| &*grant.label.name));
        Some(api::GrantStatus {
            kind: first.label.kind().to_string(),
            target: first.label.target.clone(),
            role: Some(names.join(AND)).filter(|role| !role.is_empty()),
            state: first.state,
            ids: write(alike.iter().flat_map(|grant| &grant.id)).collect(),
            message: first.message.clone(),
            allowed_by: first.allowed_by.clone(),
            template: first.template.clone(),
            since: first.since.map(Time),
        })
    };
    grants.chunk_by(shares_entry).filter_map(entry).collect()
}

fn parse<'a, T: FromStr>(texts: impl IntoIterator<Item = &'a String>) -> impl Iterator<Item = T> {
    texts.into_iter().filter_map(|text| text.parse().ok())
}

fn write(values: impl IntoIterator<Item: ToString>) -> impl Iterator<Item = String> {
    values.into_iter().map(|value| value.to_string())
}
