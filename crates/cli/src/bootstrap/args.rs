//! The flags of `azbind bootstrap`.

use azbind_api::v1alpha1::Cloud as CloudName;
use azbind_core::arm::{AppId, GroupId, RoleRef, SubscriptionId};

/// The chart's.
pub(super) const DEFAULT_NAMESPACE: &str = "azbind-system";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("other_grants").multiple(true))]
#[command(after_help = "-n is the operator's namespace, azbind-system by default.")]
pub(crate) struct Args {
    /// Marks what this cluster owns in Azure
    #[arg(long, value_name = "NAME", value_parser = cluster_name)]
    pub(super) cluster_name: String,

    /// The subscription of the identities
    #[arg(long, env = "AZURE_SUBSCRIPTION_ID", value_name = "GUID")]
    pub(super) subscription: SubscriptionId,

    /// The group in which the operator is to create identities
    #[arg(short = 'g', long, value_name = "NAME")]
    pub(super) resource_group: String,

    /// A role that the operator may assign, by name or GUID. Repeat it for each
    #[arg(
        long = "role",
        value_name = "ROLE",
        required_unless_present = "other_grants"
    )]
    pub(super) roles: Vec<RoleRef>,

    /// Where it may assign them. Repeat it for each [default: the subscription]
    #[arg(long = "scope", value_name = "SCOPE", requires = "roles")]
    pub(super) scopes: Vec<String>,

    /// An Entra group, by object id, that the operator is to own and add members to. Repeat it for each
    #[arg(long = "entra-group", value_name = "GUID", group = "other_grants", value_parser = group_id)]
    pub(super) entra_groups: Vec<GroupId>,

    /// An API, by application id, that it is to own and assign the app roles of. Repeat it for each
    #[arg(long = "api", value_name = "GUID", group = "other_grants")]
    pub(super) apis: Vec<AppId>,

    /// Where it may assign Cosmos DB's data-plane roles: an account, or what holds some. Repeat it for each
    #[arg(long = "cosmos-scope", value_name = "SCOPE", group = "other_grants")]
    pub(super) cosmos_scopes: Vec<String>,

    /// Where it may change access policies: a vault, or what holds some. Repeat it for each
    #[arg(long = "vault-scope", value_name = "SCOPE", group = "other_grants")]
    pub(super) vault_scopes: Vec<String>,

    /// An identity for identity.existing, or a group of them. Repeat it for each
    #[arg(long = "existing-identity", value_name = "ID", group = "other_grants")]
    pub(super) existing_identities: Vec<String>,

    /// An identity that bindings may adopt, or a group of them. Repeat it for each
    #[arg(long = "adoptable-identity", value_name = "ID", group = "other_grants")]
    pub(super) adoptable_identities: Vec<String>,

    /// The group of the operator's own identity
    #[arg(long, default_value = DEFAULT_NAMESPACE, value_name = "NAME")]
    pub(super) operator_group: String,

    /// The region of a group that has to be created [default: that of the other group]
    #[arg(short, long, value_name = "REGION")]
    pub(super) location: Option<String>,

    /// A tag for the groups that are created, and for every identity. Repeat it for each
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = tag)]
    pub(super) tags: Vec<(String, String)>,

    /// The cluster's issuer, byte for byte [default: ask the cluster]
    #[arg(long, value_name = "URL")]
    pub(super) issuer: Option<String>,

    /// An issuer that the operator's identity must no longer trust. Repeat it for each
    #[arg(long = "retired-issuer", value_name = "URL")]
    pub(super) retired_issuers: Vec<String>,

    /// The Azure cloud
    #[arg(long, default_value = "AzurePublic", value_parser = cloud_name)]
    pub(super) cloud: CloudName,

    /// Only say what would be done
    #[arg(long)]
    pub(super) dry_run: bool,
}

fn cluster_name(text: &str) -> Result<String, &'static str> {
    let fits = text.len() <= 63
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    fits.then(|| text.into())
        .ok_or("use up to 63 letters, digits, '-', '.' and '_', starting with a letter or digit")
}

fn group_id(text: &str) -> Result<GroupId, &'static str> {
    let remedy =
        "use the group's object id, which `az ad group show --group NAME --query id` gives";
    text.trim().parse().map_err(|_| remedy)
}

fn cloud_name(text: &str) -> Result<CloudName, serde_json::Error> {
    serde_json::from_value(text.into())
}

/// Takes what both Azure and a profile's `spec.tags` take. As in `az`, the value may be left out.
fn tag(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').unwrap_or((text, ""));
    let key = key.trim();
    let is_forbidden = |c: char| c.is_control() || r"<>%&\?/".contains(c);
    if key.is_empty() || key.chars().count() > 512 || key.contains(is_forbidden) {
        Err(r"write KEY=VALUE, with a key of 1 to 512 characters and none of < > % & \ ? /")
    } else if key.to_lowercase().starts_with("azbind-") {
        Err("the prefix azbind- is reserved for ownership marks, so choose another key")
    } else if value.chars().count() > 256 {
        Err("Azure allows a value of up to 256 characters")
    } else {
        Ok((key.into(), value.into()))
    }
}
