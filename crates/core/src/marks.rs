//! The names and marks by which Azure itself shows what is azbind's.
//!
//! These are stored in users' subscriptions. A changed hash orphans live identities, so
//! `tests/golden.rs` pins every one of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
    sync::Arc,
};

use sha2::{Digest, Sha256};
use uuid::{Uuid, uuid};

use crate::arm::{AssignmentId, CosmosAccountId, PrincipalId, RoleId, Scope};

pub const TAG_PREFIX: &str = "azbind-";
const CLUSTER_TAG: &str = "azbind-cluster";
const NAMESPACE_TAG: &str = "azbind-namespace";
const BINDING_TAG: &str = "azbind-binding";
/// Names a cluster that has not finished with the identity. A retained identity has none, which
/// tells it from one that a lost status has forgotten.
pub const ISSUER_TAG: &str = "azbind-issuer";

const ASSIGNMENT_NAMESPACE: Uuid = uuid!("6f1d3c5e-8b0a-4f47-9a52-a2b14d7e09c3");
const COSMOS_NAMESPACE: Uuid = uuid!("b4c7a0d2-51e9-4c38-8f6b-3d90e27a15fc");
const DESCRIPTION_PREFIX: &str = "Managed by azbind for:";

/// Azure's limit on the tags of one resource.
pub(crate) const MAX_TAGS: usize = 50;
const MAX_IDENTITY_NAME: usize = 128;
const MAX_DESCRIPTION: usize = 2048;

/// 80 bits, so that a tenant cannot search for a binding name that hashes like another's.
const OWNER_DIGITS: usize = 20;
const TRUST_DIGITS: usize = 16;

/// The first hex digits of a hash in which the parts cannot run into each other.
pub fn digest<'a>(parts: impl IntoIterator<Item = &'a str>, digits: usize) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update(part);
        hash.update([0]);
    }
    let hash = hash.finalize();
    let mut hex = hex::encode(&hash[..hash.len().min(digits.div_ceil(2))]);
    hex.truncate(digits);
    hex
}

/// A binding as Azure knows it. No UID takes part, since none survives a restore.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    pub cluster: String,
    pub namespace: String,
    pub binding: String,
}

/// What an identity's tags say about an owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tagged {
    Ours,
    /// Some or all of the marks are missing, and none names anybody else.
    Unclear,
    Theirs,
}

impl Owner {
    pub fn from_tags(tags: &BTreeMap<String, String>) -> Option<Self> {
        Some(Self {
            cluster: tag(tags, CLUSTER_TAG)?.into(),
            namespace: tag(tags, NAMESPACE_TAG)?.into(),
            binding: tag(tags, BINDING_TAG)?.into(),
        })
    }

    pub fn tags(&self) -> [(&'static str, &str); 3] {
        [
            (CLUSTER_TAG, &self.cluster),
            (NAMESPACE_TAG, &self.namespace),
            (BINDING_TAG, &self.binding),
        ]
    }

    pub fn judge(&self, tags: &BTreeMap<String, String>) -> Tagged {
        let agrees = self
            .tags()
            .map(|(key, ours)| tag(tags, key).map(|found| found == ours));
        if agrees.contains(&Some(false)) {
            Tagged::Theirs
        } else if agrees.contains(&None) {
            Tagged::Unclear
        } else {
            Tagged::Ours
        }
    }

    /// Azure has no create-only PUT, so the hash is what keeps two owners off one identity.
    pub fn identity_name(&self, stem: Option<&str>) -> String {
        let derived = || format!("{}-{}-{}", self.cluster, self.namespace, self.binding);
        let stem: String = (stem.map_or_else(derived, Into::into).chars())
            .map(|c| {
                if c.is_ascii_alphanumeric() || c == '_' {
                    c
                } else {
                    '-'
                }
            })
            .take(MAX_IDENTITY_NAME - OWNER_DIGITS - 1)
            .collect();
        format!("{stem}-{}", self.digest())
    }

    /// Whether the name is one that `identity_name` gives this owner.
    pub fn named_identity(&self, name: &str) -> bool {
        name.to_ascii_lowercase()
            .ends_with(&format!("-{}", self.digest()))
    }

    pub fn credential_name(&self, issuer: &str, subject: &str) -> String {
        self.credential_name_for(&trust_digest(issuer, subject))
    }

    pub(crate) fn credential_name_for(&self, trust_digest: &str) -> String {
        self.credential_prefix() + trust_digest
    }

    /// Whether this owner made the credential, for whichever issuer.
    pub fn made_credential(&self, name: &str) -> bool {
        name.starts_with(&self.credential_prefix())
    }

    /// Whether this owner made the credential for this issuer and subject.
    pub fn made_credential_for(&self, name: &str, issuer: &str, subject: &str) -> bool {
        name == self.credential_name(issuer, subject)
    }

    fn credential_prefix(&self) -> String {
        format!(
            "{}{}-",
            cluster_credential_prefix(&self.cluster),
            self.digest()
        )
    }

    fn digest(&self) -> String {
        digest(self.tags().map(|(_, value)| value), OWNER_DIGITS)
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.cluster, self.namespace, self.binding)
    }
}

/// Azure's tag keys ignore case.
pub fn tag<'a>(tags: &'a BTreeMap<String, String>, key: &str) -> Option<&'a str> {
    let found = tags
        .iter()
        .find(|(candidate, _)| candidate.eq_ignore_ascii_case(key));
    found.map(|(_, value)| value.as_str())
}

pub fn is_reserved_tag(key: &str) -> bool {
    key.trim().to_lowercase().starts_with(TAG_PREFIX)
}

/// Stands for what a credential trusts.
pub(crate) fn trust_digest(issuer: &str, subject: &str) -> String {
    digest([issuer, subject], TRUST_DIGITS)
}

fn cluster_credential_prefix(cluster: &str) -> String {
    format!("azbind-{}-", digest([cluster], 10))
}

/// Whether some binding of a cluster with this name made the credential.
pub fn cluster_made_credential(cluster: &str, name: &str) -> bool {
    is_azbind_credential(name) && name.starts_with(&cluster_credential_prefix(cluster))
}

/// Whether some binding made the credential for this issuer and subject, whatever it trusts now.
pub(crate) fn credential_was_made_for(name: &str, issuer: &str, subject: &str) -> bool {
    is_azbind_credential(name) && name.ends_with(&trust_digest(issuer, subject))
}

/// Whether the name has the form that azbind gives credentials, in whichever cluster.
pub fn is_azbind_credential(name: &str) -> bool {
    let hex_length = |part: &str| {
        part.bytes()
            .all(|b| b.is_ascii_hexdigit())
            .then_some(part.len())
    };
    name.strip_prefix("azbind-").is_some_and(|rest| {
        rest.split('-')
            .map(hex_length)
            .eq([10, OWNER_DIGITS, TRUST_DIGITS].map(Some))
    })
}

/// Where azbind keeps a grant. The principal takes part since Azure cannot move an assignment
/// to a recreated identity.
pub fn assignment_id(scope: &Scope, role: RoleId, principal: PrincipalId) -> AssignmentId {
    let key = format!("{}|{role}|{principal}", scope.as_str().to_ascii_lowercase());
    AssignmentId {
        name: Uuid::new_v5(&ASSIGNMENT_NAMESPACE, key.as_bytes()),
        scope: scope.clone(),
    }
}

/// The name of a Cosmos DB role assignment. `path` is what follows the account in its scope.
pub(crate) fn cosmos_assignment_name(
    account: &CosmosAccountId,
    path: &str,
    role: RoleId,
    principal: PrincipalId,
) -> Uuid {
    let key = format!("{}|{path}|{role}|{principal}", account.to_short());
    Uuid::new_v5(&COSMOS_NAMESPACE, key.as_bytes())
}

/// Stands for the issuer in a claim and in [`ISSUER_TAG`].
pub fn issuer_digest(issuer: &str) -> String {
    digest([issuer], 12)
}

/// One cluster's need for a grant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Claim {
    pub owner: Owner,
    issuer_digest: String,
}

impl Claim {
    pub fn new(owner: Owner, issuer: &str) -> Self {
        Self {
            owner,
            issuer_digest: issuer_digest(issuer),
        }
    }

    pub(crate) fn from_parts(owner: Owner, issuer_digest: String) -> Self {
        Self {
            owner,
            issuer_digest,
        }
    }

    pub(crate) fn issuer_digest(&self) -> &str {
        &self.issuer_digest
    }

    pub fn is_from(&self, issuer: &str) -> bool {
        self.issuer_digest == issuer_digest(issuer)
    }

    pub(crate) fn is_from_cluster_of(&self, other: &Self) -> bool {
        self.issuer_digest == other.issuer_digest
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.owner, self.issuer_digest)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("not a claim of the form cluster/namespace/binding@issuer")]
pub struct NotAClaim;

impl FromStr for Claim {
    type Err = NotAClaim;

    fn from_str(text: &str) -> Result<Self, NotAClaim> {
        let (owner, issuer_digest) = text.split_once('@').ok_or(NotAClaim)?;
        let parts: Vec<_> = owner.split('/').map(String::from).collect();
        let [cluster, namespace, binding] = parts.try_into().map_err(|_| NotAClaim)?;
        Ok(Self {
            owner: Owner {
                cluster,
                namespace,
                binding,
            },
            issuer_digest: issuer_digest.into(),
        })
    }
}

/// The claims in an assignment's description. The last claim out deletes the assignment.
// Sorted and distinct. There is usually one, for which a set would take a kilobyte.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claims(Arc<[Claim]>);

impl Claims {
    /// A description that azbind did not write holds no claims.
    pub fn parse(description: &str) -> Self {
        let listed = description
            .strip_prefix(DESCRIPTION_PREFIX)
            .unwrap_or_default();
        listed
            .split_whitespace()
            .filter_map(|word| word.parse().ok())
            .collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Claim> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, claim: &Claim) -> bool {
        self.0.contains(claim)
    }

    pub fn with(&self, claim: Claim) -> Self {
        self.iter().cloned().chain([claim]).collect()
    }

    pub fn without(&self, leaves: impl Fn(&Claim) -> bool) -> Self {
        self.iter()
            .filter(|claim| !leaves(claim))
            .cloned()
            .collect()
    }

    pub fn fits_in_a_description(&self) -> bool {
        self.to_string().len() <= MAX_DESCRIPTION
    }
}

impl FromIterator<Claim> for Claims {
    fn from_iter<I: IntoIterator<Item = Claim>>(claims: I) -> Self {
        Self(BTreeSet::from_iter(claims).into_iter().collect())
    }
}

impl fmt::Display for Claims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(DESCRIPTION_PREFIX)?;
        self.iter().try_for_each(|claim| write!(f, " {claim}"))
    }
}

/// A ServiceAccount, as a federated credential names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Account {
    pub namespace: String,
    pub name: String,
}

impl Account {
    /// Parses `namespace/name`.
    pub fn parse(text: &str) -> Option<Self> {
        Self::split(text, '/')
    }

    pub fn from_subject(subject: &str) -> Option<Self> {
        Self::split(subject.strip_prefix("system:serviceaccount:")?, ':')
    }

    pub fn subject(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace, self.name)
    }

    fn split(text: &str, separator: char) -> Option<Self> {
        let (namespace, name) = text.split_once(separator)?;
        Some(Self {
            namespace: namespace.into(),
            name: name.into(),
        })
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
