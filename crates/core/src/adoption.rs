//! The tags that an adopted identity bears beside its owner's.
//!
//! ```text
//! azbind-adopted:ISSUER     true
//! azbind-credential:TRUST   NAME
//! ```
//!
//! The first is one cluster's claim on the identity, and the last claim out takes every mark off.
//! The second makes a credential azbind's, since none can be renamed. `TRUST` ends the name that
//! azbind would have given it.
//!
//! This is stored in users' subscriptions, and `tests/golden.rs` pins it.

use std::collections::BTreeMap;

use crate::{
    azure::{Credential, Tags},
    grants::{Ledger, LedgerFull},
    marks::{self, Claim, Claims, MAX_TAGS, Owner, Tagged},
};

const CLAIM_TAG: &str = "azbind-adopted:";
const CREDENTIAL_TAG: &str = "azbind-credential:";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Adoption {
    claims: Claims,
    /// The name of each adopted credential, by the name that azbind would have given it.
    credentials: BTreeMap<String, String>,
}

impl Adoption {
    /// Empty unless the tags name an owner.
    pub fn of(tags: &Tags) -> Self {
        let Some(owner) = Owner::from_tags(tags) else {
            return Self::default();
        };
        let issuers = tags.keys().filter_map(|key| suffix(key, CLAIM_TAG));
        let credential = |(key, name): (&String, &String)| {
            let derived = owner.credential_name_for(&suffix(key, CREDENTIAL_TAG)?);
            Some((derived, name.clone()))
        };
        Self {
            claims: (issuers.map(|issuer| Claim::from_parts(owner.clone(), issuer))).collect(),
            credentials: tags.iter().filter_map(credential).collect(),
        }
    }

    /// One for each cluster that has adopted the identity.
    pub fn claims(&self) -> &Claims {
        &self.claims
    }

    pub fn credential_names(&self) -> impl Iterator<Item = &str> {
        self.credentials.values().map(String::as_str)
    }

    /// The name that shows whose a credential is: its own, unless it was adopted.
    pub fn marked_name<'a>(&'a self, name: &'a str) -> &'a str {
        let mut adopted = self.credentials.iter();
        let found = adopted.find(|(_, adopted)| adopted.eq_ignore_ascii_case(name));
        found.map_or(name, |(derived, _)| derived)
    }

    /// The reverse of [`Self::marked_name`].
    pub fn stored_name(&self, derived: String) -> String {
        self.credentials.get(&derived).cloned().unwrap_or(derived)
    }
}

/// The tags with the claim and its owner. What is left of anybody's earlier marks goes, or the
/// new owner would come by grants that it never asked for.
pub fn claim(tags: &Tags, claim: &Claim) -> Result<Tags, LedgerFull> {
    let mut tags = tags.clone();
    if claim.owner.judge(&tags) != Tagged::Ours {
        tags.retain(|key, _| !marks::is_reserved_tag(key));
        tags.extend((claim.owner.tags()).map(|(key, value)| (key.into(), value.into())));
    }
    with_tag(
        tags,
        format!("{CLAIM_TAG}{}", claim.issuer_digest()),
        "true",
    )
}

pub fn add_credential(tags: &Tags, credential: &Credential) -> Result<Tags, LedgerFull> {
    let trust = marks::trust_digest(&credential.issuer, &credential.subject);
    with_tag(
        tags.clone(),
        format!("{CREDENTIAL_TAG}{trust}"),
        &credential.name,
    )
}

/// The tags without the marks of the credentials whose names are not to be kept.
pub fn retain_credentials(tags: &Tags, keep: impl Fn(&str) -> bool) -> Tags {
    let mut tags = tags.clone();
    tags.retain(|key, name| suffix(key, CREDENTIAL_TAG).is_none() || keep(name));
    tags
}

/// The tags without the claims that leave, those in the ledger included. With the last of them
/// every mark goes.
pub fn release(tags: &Tags, leaves: impl Fn(&Claim) -> bool) -> Tags {
    let Some(owner) = Owner::from_tags(tags) else {
        return tags.clone();
    };
    let released = Ledger::edit(tags, &owner, |ledger| ledger.release_all(&leaves));
    let mut tags = released.unwrap_or_else(|_| tags.clone());
    let is_leaving = |issuer| leaves(&Claim::from_parts(owner.clone(), issuer));
    tags.retain(|key, _| !suffix(key, CLAIM_TAG).is_some_and(is_leaving));
    if Adoption::of(&tags).claims.is_empty() && Ledger::of(&tags, &owner).is_empty() {
        tags.retain(|key, _| !marks::is_reserved_tag(key));
    }
    tags
}

fn with_tag(mut tags: Tags, key: String, value: &str) -> Result<Tags, LedgerFull> {
    if marks::tag(&tags, &key) != Some(value) {
        tags.retain(|other, _| !other.eq_ignore_ascii_case(&key));
        tags.insert(key, value.into());
    }
    if tags.len() > MAX_TAGS {
        return Err(LedgerFull::Tags);
    }
    Ok(tags)
}

/// Azure's tag keys ignore case.
fn suffix(key: &str, prefix: &str) -> Option<String> {
    Some(key.to_ascii_lowercase().strip_prefix(prefix)?.into())
}
