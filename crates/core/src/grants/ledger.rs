//! The claims on grants that cannot carry any, kept in the identity's tags.
//!
//! ```text
//! azbind-group:GROUP                             @ISSUER@ISSUER
//! azbind-vault:SUBSCRIPTION:GROUP:VAULT:secrets  get@ISSUER@ISSUER;list,set@ISSUER
//! ```
//!
//! A tag's key names a target. Its value has the items that are granted there, each followed by
//! the clusters that need them. The owner is the identity's. azbind writes an entry before the
//! grant and removes it after the grant, so a grant without one is somebody else's.
//!
//! This is stored in users' subscriptions, and `tests/golden.rs` pins it.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::kinds::LedgerKey;
use crate::{
    azure::Tags,
    marks::{self, Claim, Claims, MAX_TAGS, Owner},
};

const MAX_VALUE: usize = 256;
const SEPARATORS: &AsciiSet = &CONTROLS.add(b'%').add(b',').add(b';').add(b'@');

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ledger(BTreeMap<LedgerKey, Claims>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LedgerFull {
    #[error("it has all the {MAX_TAGS} tags that Azure allows")]
    Tags,
    #[error("its tag {0} would be longer than the {MAX_VALUE} characters that Azure allows")]
    Value(String),
}

impl Ledger {
    /// What does not parse is not azbind's, or a later release's, and is left alone.
    pub fn of(tags: &Tags, owner: &Owner) -> Self {
        let mut ledger = Self::default();
        for (tag, value) in tags.iter().filter(|(tag, _)| is_ledger_tag(tag)) {
            for (items, issuers) in value.split(';').filter_map(|part| part.split_once('@')) {
                let items = items
                    .split(',')
                    .map(|item| percent_decode_str(item).decode_utf8_lossy());
                for key in items.filter_map(|item| LedgerKey::from_ledger(tag, &item)) {
                    for issuer in issuers.split('@') {
                        ledger.add(&key, Claim::from_parts(owner.clone(), issuer.into()));
                    }
                }
            }
        }
        ledger
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&LedgerKey, &Claims)> {
        self.0.iter()
    }

    pub fn claims(&self, key: &LedgerKey) -> Claims {
        self.0.get(key).cloned().unwrap_or_default()
    }

    pub fn add(&mut self, key: &LedgerKey, claim: Claim) {
        self.0.insert(key.clone(), self.claims(key).with(claim));
    }

    /// The last claim out takes the entry along.
    pub fn release(&mut self, key: &LedgerKey, leaves: impl Fn(&Claim) -> bool) {
        match self.claims(key).without(leaves) {
            rest if rest.is_empty() => self.0.remove(key),
            rest => self.0.insert(key.clone(), rest),
        };
    }

    pub fn release_all(&mut self, leaves: impl Fn(&Claim) -> bool) {
        self.0.retain(|_, claims| {
            *claims = claims.without(&leaves);
            !claims.is_empty()
        });
    }

    /// The tags with their ledger changed. Those whose entries stay the same are not touched.
    pub fn edit(
        tags: &Tags,
        owner: &Owner,
        change: impl FnOnce(&mut Self),
    ) -> Result<Tags, LedgerFull> {
        let mut ledger = Self::of(tags, owner);
        let before = ledger.to_tags();
        change(&mut ledger);
        let after = ledger.to_tags();

        let mut edited = tags.clone();
        edited.retain(|tag, _| marks::tag(&before, tag) == marks::tag(&after, tag));
        for (tag, value) in after {
            if value.len() > MAX_VALUE {
                return Err(LedgerFull::Value(tag));
            }
            if before.get(&tag) != Some(&value) {
                edited.insert(tag, value);
            }
        }
        if edited.len() > MAX_TAGS {
            return Err(LedgerFull::Tags);
        }
        Ok(edited)
    }

    fn to_tags(&self) -> Tags {
        let mut items_by_issuers = BTreeMap::<_, BTreeMap<String, Vec<String>>>::new();
        for (key, claims) in &self.0 {
            let (tag, item) = key.to_ledger();
            let issuers = claims.iter().flat_map(|claim| ["@", claim.issuer_digest()]);
            let items = items_by_issuers
                .entry(tag)
                .or_default()
                .entry(issuers.collect());
            (items.or_default()).push(utf8_percent_encode(&item, SEPARATORS).to_string());
        }
        let value = |parts: BTreeMap<String, Vec<String>>| {
            let parts = parts
                .iter()
                .map(|(issuers, items)| items.join(",") + issuers);
            Vec::from_iter(parts).join(";")
        };
        let tags = items_by_issuers.into_iter();
        tags.map(|(tag, parts)| (tag, value(parts))).collect()
    }
}

/// Whether the tag is an entry of the ledger, or one of an adoption. Both record what nothing else
/// in Azure shows, and no other tag of azbind's has a colon in its key.
pub fn is_ledger_tag(key: &str) -> bool {
    key.contains(':') && marks::is_reserved_tag(key)
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;
    use crate::{
        arm::GroupId,
        fixtures::{ISSUER, profile},
    };

    fn owner() -> Owner {
        profile("").owner("shop", "app")
    }

    fn group(number: u128) -> LedgerKey {
        LedgerKey::Group(GroupId(Uuid::from_u128(number)))
    }

    fn claim(tags: &Tags, key: &LedgerKey, issuer: &str) -> Result<Tags, LedgerFull> {
        Ledger::edit(tags, &owner(), |l| l.add(key, Claim::new(owner(), issuer)))
    }

    #[test]
    fn tags_that_are_not_understood_outlast_an_edit() {
        let others = [("team", "a@b"), ("azbind-redis:cache", "@f1887a016c52")];
        let others = Tags::from(others.map(|(key, value)| (key.into(), value.into())));
        assert!(Ledger::of(&others, &owner()).is_empty());
        let claimed = claim(&others, &group(1), ISSUER).unwrap();
        assert_eq!(claimed.len(), 3);
        let released = Ledger::edit(&claimed, &owner(), |l| l.release(&group(1), |_| true));
        assert_eq!(released, Ok(others));
    }

    #[test]
    fn a_key_in_another_case_is_the_same_tag() {
        let tags = claim(&Tags::new(), &group(0xab), ISSUER).unwrap();
        let upper = Tags::from_iter(tags.into_iter().map(|(key, v)| (key.to_uppercase(), v)));
        assert_eq!(claim(&upper, &group(0xab), ISSUER).as_ref(), Ok(&upper));
        assert_eq!(claim(&upper, &group(0xab), "another").unwrap().len(), 1);
    }

    #[test]
    fn what_azure_would_refuse_is_never_written() {
        let others = |count| Tags::from_iter((0..count).map(|n| (format!("t{n}"), String::new())));
        assert!(claim(&others(MAX_TAGS - 1), &group(1), ISSUER).is_ok());
        let full = claim(&others(MAX_TAGS), &group(1), ISSUER);
        assert_eq!(full, Err(LedgerFull::Tags));

        let clusters = |count| {
            (0..count).try_fold(Tags::new(), |tags, n| {
                claim(&tags, &group(1), &format!("{n}"))
            })
        };
        assert!(clusters(19).is_ok());
        assert_eq!(clusters(20), Err(LedgerFull::Value(group(1).to_string())));
    }
}
