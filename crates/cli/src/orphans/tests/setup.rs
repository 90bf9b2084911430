//! A cluster and a tenant in which the binding `shop/app` has left an identity, a credential and a
//! role behind. A test changes them, and then runs the command.

use azbind_api::v1alpha1::AzureProfile;
use azbind_core::{
    arm::{IdentityId, PrincipalId, Scope},
    azure::{Assignment, Credential, Identity, Write},
    azure_profile::Profile,
    discover,
    grants::Held,
    marks::{self, Claim, Owner},
};
use futures::executor::block_on;
use serde_json::{Value, json};
use uuid::Uuid;

use super::azure::Azure;
use crate::{
    fixtures::{self, CLIENT, OTHER, SUBSCRIPTION, TENANT, parse},
    grant_names::GrantNames,
    orphans::{
        classify, delete,
        observed::{InAzure, InCluster},
        report::Report,
    },
    ui::Progress,
};

pub const ISSUER: &str = "https://issuer.example.com/";
pub const GREEN: &str = "https://green.example.com/";
pub const ROLE_SCOPE: &str = "HOME/resourceGroups/dns";
const READER: &str = "acdd72a7-3385-48ef-bd42-f606fba81ae7";
const PRINCIPAL: PrincipalId = PrincipalId(Uuid::from_u128(1));

/// No policy names `ELSEWHERE`.
pub fn scope(short: &str) -> Scope {
    let id = (short.replace("HOME", &format!("/subscriptions/{SUBSCRIPTION}")))
        .replace("ELSEWHERE", &format!("/subscriptions/{OTHER}"))
        .replace("ROOT", &format!("GROUPS/{TENANT}"))
        .replace("GROUPS", "/providers/Microsoft.Management/managementGroups");
    id.parse().unwrap()
}

fn profile() -> Profile {
    let spec =
        json!({"clusterName": "prod", "subscriptionId": SUBSCRIPTION, "resourceGroup": "ids"});
    Profile::new(&AzureProfile::new("default", parse(&spec)), Some(ISSUER)).unwrap()
}

pub fn owner(binding: &str) -> Owner {
    profile().owner("shop", binding)
}

pub struct Setup {
    pub azure: Azure,
    pub cluster: InCluster,
    pub identity: IdentityId,
    pub allow_partial_search: bool,
}

impl Setup {
    pub fn new() -> Self {
        Self::in_group("HOME/resourceGroups/ids")
    }

    pub fn in_group(group: &str) -> Self {
        let app = owner("app");
        let id = IdentityId::new(&scope(group), &app.identity_name(Some("old"))).unwrap();
        let digest = marks::issuer_digest(ISSUER);
        let more = [(marks::ISSUER_TAG, digest.as_str()), ("team", "shop")];
        let tags = app.tags().into_iter().chain(more);
        let identity = Identity {
            id: id.clone(),
            client_id: CLIENT.parse().unwrap(),
            principal_id: PRINCIPAL,
            tenant_id: TENANT.parse().unwrap(),
            tags: tags
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
        };
        let mut setup = Self {
            azure: Azure {
                subscriptions: vec![scope("HOME"), scope("ELSEWHERE")],
                management_groups: vec![scope("GROUPS/platform")],
                identities: vec![identity],
                ..Azure::default()
            },
            cluster: InCluster {
                issuers: [ISSUER.into()].into(),
                ..InCluster::default()
            },
            identity: id,
            allow_partial_search: false,
        };
        setup.add_credential(ISSUER);
        setup.add_role(ROLE_SCOPE, &[("app", ISSUER)]);
        setup
    }

    pub fn add_credential(&mut self, issuer: &str) {
        let subject = "system:serviceaccount:shop:app";
        self.trust(
            &owner("app").credential_name(issuer, subject),
            issuer,
            subject,
        );
    }

    pub fn add_foreign_credential(&mut self) {
        self.trust("pipeline", "https://ci.example.com", "repo:shop");
    }

    fn trust(&mut self, name: &str, issuer: &str, subject: &str) {
        let credential = Credential {
            name: name.into(),
            issuer: issuer.into(),
            subject: subject.into(),
            audiences: Vec::new(),
        };
        self.azure
            .credentials
            .push((self.identity.clone(), credential));
    }

    /// Replaces any role at that scope. Each claim is a binding's name and an issuer.
    pub fn add_role(&mut self, at: &str, claims: &[(&str, &str)]) {
        let role = READER.parse().unwrap();
        let claim = |&(binding, issuer): &(&str, &str)| Claim::new(owner(binding), issuer);
        let held = Held::ArmRole(Assignment {
            id: marks::assignment_id(&scope(at), role, PRINCIPAL),
            role,
            principal: PRINCIPAL,
            condition: None,
            claims: claims.iter().map(claim).collect(),
        });
        self.azure.grants.retain(|other| other.id() != held.id());
        self.azure.grants.push(held);
    }

    /// A ready binding that has published some other identity, unless `edit` changes that.
    pub fn add_binding(&mut self, name: &str, edit: impl FnOnce(&mut Value, Value)) {
        let record = json!({
            "profile": "default", "id": self.identity.to_string(), "principalId": PRINCIPAL.to_string(),
            "accounts": ["shop/app"],
            "grants": [{"scope": scope(ROLE_SCOPE).as_str(), "roleId": READER, "confirmed": true}],
        });
        let mut binding = fixtures::binding();
        binding["metadata"]["name"] = name.into();
        edit(&mut binding, record);
        self.cluster.bindings.push(parse(&binding));
    }

    pub fn search(&self) -> anyhow::Result<Report> {
        let (profile, progress) = (profile(), Progress::start(""));
        let named = discover::named_scopes(&profile, []);
        let tenant = TENANT.parse().unwrap();
        let azure = block_on(InAzure::search(
            &self.azure,
            tenant,
            &profile,
            named,
            &progress,
        ))?;
        let names = GrantNames::new(profile.subscription);
        let allow = self.allow_partial_search;
        Ok(classify::report(
            &profile,
            &azure,
            &self.cluster,
            &names,
            allow,
        ))
    }

    pub fn delete(&self, mut report: Report) -> Report {
        let write = async |write: &Write| self.azure.write(write);
        block_on(delete::delete(&self.azure, write, &mut report.orphans));
        report
    }

    pub fn search_and_delete(&self) -> Report {
        self.delete(self.search().unwrap())
    }

    pub fn writes(&self) -> Vec<Write> {
        self.azure.writes.lock().unwrap().clone()
    }

    pub fn operations(&self) -> Vec<&'static str> {
        self.writes().iter().map(Write::operation).collect()
    }
}
