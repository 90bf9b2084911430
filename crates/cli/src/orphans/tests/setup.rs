//! A cluster and a tenant in which the binding `shop/app` has left an identity, a credential and a
//! role behind. A test changes them, and then runs the command.

use azbind_core::{
    adoption,
    arm::{IdentityId, PrincipalId},
    azure::{Credential, Identity, RoleAssignment, Write},
    discover,
    grants::Held,
    marks::{self, Claim, Owner},
};
use futures::executor::block_on;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    fixtures::{self, CLIENT, ISSUER, READER, TENANT, azure::Azure, parse, profile, scope},
    grant_names::GrantNames,
    orphans::{
        classify, delete,
        observed::{InAzure, InCluster},
        report::Report,
    },
    ui::Progress,
};

pub const GREEN: &str = "https://green.example.com/";
pub const ROLE_SCOPE: &str = "HOME/resourceGroups/dns";
const PRINCIPAL: PrincipalId = PrincipalId(Uuid::from_u128(1));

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

    /// The binding had adopted the identity, with a credential that keeps the name `cluster`.
    pub fn adopted() -> Self {
        let mut setup = Self::new();
        setup.identity = IdentityId::new(&scope("HOME/resourceGroups/ids"), "legacy").unwrap();
        setup.azure.credentials.clear();
        setup.trust("cluster", ISSUER, "system:serviceaccount:shop:app");
        let tags = [("team".into(), "shop".into())].into();
        let tags = adoption::claim(&tags, &Claim::new(owner("app"), ISSUER)).unwrap();
        let identity = &mut setup.azure.identities[0];
        identity.id = setup.identity.clone();
        identity.tags = adoption::add_credential(&tags, &setup.azure.credentials[0].1).unwrap();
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
        let held = Held::ArmRole(RoleAssignment {
            id: marks::assignment_id(&scope(at), role, PRINCIPAL),
            role,
            principal: PRINCIPAL,
            condition: None,
            claims: claims.iter().map(claim).collect(),
            created_at: None,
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
