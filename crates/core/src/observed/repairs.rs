//! How often azbind has put back a value that somebody else changed. The count is what ends a
//! fight with another program.

use std::time::Duration;

use jiff::Timestamp;

use super::timers::after;
use crate::{
    arm::IdentityId,
    azure::{Identity, Tags, Write},
    cluster::OutputKey,
    grants::{GrantId, is_ledger_tag},
    marks,
};

/// After this many, the other writer is taken for a program.
const MAX_REPAIRS: usize = 5;
/// Objects are watched, so a fight over one is fast.
const OBJECT_WINDOW: Duration = Duration::from_mins(10);
/// Tags are only polled, so a tag must stay right for this long before its count is forgotten.
const TAG_WINDOW: Duration = Duration::from_hours(24);

#[derive(Clone, Debug, Default)]
pub(crate) struct Repairs {
    objects: Vec<(OutputKey, Timestamp)>,
    tags: Vec<TagWrites>,
    /// Where the marks of an adoption have been put back. That is done only once.
    marks: Vec<Marked>,
}

/// Something that bears a mark of an adoption.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Marked {
    Identity(IdentityId),
    Grant(GrantId),
}

/// The writes that gave one tag the same value.
#[derive(Clone, Debug)]
struct TagWrites {
    identity: IdentityId,
    key: String,
    value: String,
    count: usize,
    last_at: Timestamp,
}

impl Repairs {
    pub fn is_object_contested(&self, key: &OutputKey) -> bool {
        let repairs = self.objects.iter().filter(|(repaired, _)| repaired == key);
        repairs.count() >= MAX_REPAIRS
    }

    pub fn is_tag_contested(&self, identity: &IdentityId, key: &str, value: &str) -> bool {
        (self.tags.iter())
            .any(|tag| tag.is(identity, key) && tag.value == value && tag.count >= MAX_REPAIRS)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.tags.is_empty() && self.marks.is_empty()
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.tags.shrink_to_fit();
    }

    pub fn has_restored(&self, marked: &Marked) -> bool {
        self.marks.contains(marked)
    }

    pub(super) fn record_marks(&mut self, write: &Write) {
        match write {
            Write::SetTags { id, .. } => self.marks.push(Marked::Identity(id.clone())),
            Write::PutGrant(held) => self.marks.push(Marked::Grant(held.id())),
            _ => {}
        }
    }

    pub(super) fn forget_marks(&mut self) {
        self.marks.clear();
    }

    pub(super) fn record_object(&mut self, key: &OutputKey, now: Timestamp) {
        self.objects.push((key.clone(), now));
    }

    pub(super) fn record_tags(&mut self, before: &Identity, written: &Tags, now: Timestamp) {
        for (key, value) in written.iter().filter(|(key, _)| !is_ledger_tag(key)) {
            let found = marks::tag(&before.tags, key);
            // Taking the issuer tag over from another cluster repairs nothing.
            if found == Some(value) || found.is_some() && key == marks::ISSUER_TAG {
                continue;
            }
            let earlier = self.tags.iter().position(|tag| tag.is(&before.id, key));
            let earlier = earlier.map(|index| self.tags.swap_remove(index));
            let count = earlier.filter(|tag| tag.value == *value);
            self.tags.push(TagWrites {
                identity: before.id.clone(),
                key: key.clone(),
                value: value.clone(),
                count: count.map_or(1, |tag| tag.count + 1),
                last_at: now,
            });
        }
    }

    /// `known` gives an identity as it was last seen.
    pub(super) fn expire<'a>(
        &mut self,
        known: impl Fn(&IdentityId) -> Option<&'a Identity>,
        now: Timestamp,
    ) {
        (self.objects).retain(|&(_, at)| now < after(at, OBJECT_WINDOW));
        self.tags.retain(|tag| {
            let is_wrong =
                |found: &Identity| marks::tag(&found.tags, &tag.key) != Some(&*tag.value);
            now < after(tag.last_at, TAG_WINDOW) || known(&tag.identity).is_some_and(is_wrong)
        });
    }
}

impl TagWrites {
    fn is(&self, identity: &IdentityId, key: &str) -> bool {
        self.identity == *identity && self.key.eq_ignore_ascii_case(key)
    }
}
