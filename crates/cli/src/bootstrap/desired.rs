//! What the operator is to have in Azure, parsed from the flags.

use std::collections::{BTreeMap, BTreeSet};

use azbind_azure::Owned;
use azbind_core::{
    arm::{Context, IdentityId, ParseError, Scope},
    azure::{Credential, Tags},
    azure_profile::Endpoints,
    issuer,
    marks::{Account, digest},
};

use super::{
    args::Args,
    custom_role::{CustomRole, Purpose},
};
use crate::exit::BadInput;

/// The chart's ServiceAccount.
const ACCOUNT: &str = "azbind";
const AUDIENCE: &str = "api://AzureADTokenExchange";
/// Azure allows 50, and azbind's ownership marks take three.
const MAX_TAGS: usize = 47;

pub(super) struct Desired {
    /// Where the operator creates identities.
    pub group: Scope,
    pub operator_group: Scope,
    pub location: Option<String>,
    pub tags: Tags,
    pub identity: IdentityId,
    pub credential: Credential,
    pub retired_issuers: BTreeSet<String>,
    /// Where the operator may assign roles.
    pub scopes: BTreeSet<Scope>,
    /// Where it may add credentials to other people's identities.
    pub existing_identities: BTreeSet<Scope>,
    /// Where it may also tag and delete them, beyond `group`.
    pub adoptable_identities: BTreeSet<Scope>,
    /// Where it may give Cosmos DB roles and vault permissions.
    pub custom_roles: BTreeSet<(CustomRole, Scope)>,
    pub owned: BTreeSet<Owned>,
}

impl Desired {
    pub fn new(
        args: &Args,
        namespace: &str,
        issuer: String,
        endpoints: &Endpoints,
    ) -> Result<Self, BadInput> {
        let wrong = |flag: &'static str| {
            move |cause: ParseError| BadInput(format!("{flag} is wrong: {cause}"))
        };
        let context = Context {
            subscription: args.subscription,
            namespace,
            variables: &BTreeMap::new(),
        };
        let resolve = |texts: &[String]| -> Result<BTreeSet<_>, _> {
            texts
                .iter()
                .map(|text| Scope::resolve(text, &context))
                .collect()
        };
        let group = Scope::of_group(args.subscription, &args.resource_group)
            .map_err(wrong("--resource-group"))?;
        let operator_group = Scope::of_group(args.subscription, &args.operator_group)
            .map_err(wrong("--operator-group"))?;
        let identity = IdentityId::new(&operator_group, &identity_name(&args.cluster_name))
            .map_err(wrong("--cluster-name"))?;
        let mut scopes = resolve(&args.scopes).map_err(wrong("--scope"))?;
        if scopes.is_empty() && !args.roles.is_empty() {
            scopes.insert(Scope::of_subscription(args.subscription));
        }
        let existing_identities =
            resolve(&args.existing_identities).map_err(wrong("--existing-identity"))?;
        let mut adoptable_identities =
            resolve(&args.adoptable_identities).map_err(wrong("--adoptable-identity"))?;
        adoptable_identities.retain(|scope| !group.contains(scope));

        let mut custom_roles = BTreeSet::new();
        for (purpose, flag, texts) in [
            (Purpose::Cosmos, "--cosmos-scope", &args.cosmos_scopes),
            (Purpose::Vaults, "--vault-scope", &args.vault_scopes),
        ] {
            for scope in resolve(texts).map_err(wrong(flag))? {
                let subscription = scope.subscription().ok_or_else(|| {
                    BadInput(format!(
                        "{flag} takes no management group; pass each subscription"
                    ))
                })?;
                custom_roles.insert((
                    CustomRole {
                        purpose,
                        subscription,
                    },
                    scope,
                ));
            }
        }
        let groups = args.entra_groups.iter().copied().map(Owned::Group);
        let owned = groups
            .chain(args.apis.iter().copied().map(Owned::Api))
            .collect();

        let too_wide = (existing_identities
            .iter()
            .chain(&adoptable_identities)
            .chain([&group]))
        .find(|scope| scope.contains(identity.scope()));
        if let Some(scope) = too_wide {
            return Err(BadInput(format!(
                "{scope} holds the operator's own identity, so it could add credentials to itself; \
                 choose a narrower scope, or another --operator-group"
            )));
        }
        if let Err(why) = issuer::check(&issuer, &endpoints.authority_host) {
            return Err(BadInput(format!(
                "the issuer {issuer} {why}, so Entra ID cannot fetch its keys; give the cluster a public one"
            )));
        }
        if args.retired_issuers.contains(&issuer) {
            return Err(BadInput(format!(
                "{issuer} is this cluster's issuer, so retiring it would lock the operator out; \
                 run bootstrap against the cluster that replaces it"
            )));
        }
        Ok(Self {
            group,
            operator_group,
            location: args.location.clone(),
            tags: distinct_tags(&args.tags)?,
            identity,
            credential: credential(issuer, namespace),
            retired_issuers: args.retired_issuers.iter().cloned().collect(),
            scopes,
            existing_identities,
            adoptable_identities,
            custom_roles,
            owned,
        })
    }
}

/// Azure allows no dot. The hash keeps `a.b` and `a-b` apart.
fn identity_name(cluster: &str) -> String {
    match cluster.replace('.', "-") {
        name if name == cluster => format!("azbind-{name}"),
        name => format!("azbind-{name}-{}", digest([cluster], 6)),
    }
}

fn credential(issuer: String, namespace: &str) -> Credential {
    let account = Account {
        namespace: namespace.into(),
        name: ACCOUNT.into(),
    };
    let subject = account.subject();
    Credential {
        name: format!("operator-{}", digest([&*issuer, &subject], 16)),
        issuer,
        subject,
        audiences: vec![AUDIENCE.into()],
    }
}

fn distinct_tags(tags: &[(String, String)]) -> Result<Tags, BadInput> {
    let mut seen = BTreeSet::new();
    if let Some((key, _)) = tags
        .iter()
        .find(|(key, _)| !seen.insert(key.to_lowercase()))
    {
        return Err(BadInput(format!(
            "--tag {key} is given twice, and Azure ignores the case of keys; keep one"
        )));
    }
    if tags.len() > MAX_TAGS {
        return Err(BadInput(format!(
            "an identity has room for {MAX_TAGS} tags beside azbind's own; pass fewer"
        )));
    }
    Ok(tags.iter().cloned().collect())
}
