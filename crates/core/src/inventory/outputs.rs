//! The objects to which a binding has published, or is about to.

use std::collections::BTreeMap;

use azbind_api::v1alpha1::OutputState;
use jiff::Timestamp;

use crate::cluster::{ObjectKind, OutputKey};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OutputRecord {
    pub key: OutputKey,
    pub state: OutputState,
    pub revision: Option<Revision>,
}

/// What an object holds, and since when.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Revision {
    pub digest: String,
    /// `None` if no pod can have read anything else.
    pub changed_at: Option<Timestamp>,
}

/// By kind, and within a kind in the order in which they were recorded, as in status.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Outputs(BTreeMap<ObjectKind, Vec<OutputRecord>>);

impl Outputs {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &OutputRecord> {
        self.0.values().flatten()
    }

    pub fn of_kind(&self, kind: ObjectKind) -> impl Iterator<Item = &OutputRecord> {
        self.0.get(&kind).into_iter().flatten()
    }

    pub fn get(&self, key: &OutputKey) -> Option<&OutputRecord> {
        self.of_kind(key.kind).find(|record| record.key == *key)
    }

    pub fn state(&self, key: &OutputKey) -> Option<OutputState> {
        self.get(key).map(|record| record.state)
    }

    pub fn is_published(&self, key: &OutputKey) -> bool {
        self.state(key) == Some(OutputState::Published)
    }

    /// The object's record, which starts as `Pending`.
    pub fn upsert(&mut self, key: &OutputKey) -> &mut OutputRecord {
        let records = self.0.entry(key.kind).or_default();
        let found = records.iter().position(|record| record.key == *key);
        let index = found.unwrap_or_else(|| {
            records.push(OutputRecord {
                key: key.clone(),
                state: OutputState::Pending,
                revision: None,
            });
            records.len() - 1
        });
        &mut records[index]
    }

    pub fn remove(&mut self, key: &OutputKey) {
        self.0.retain(|_, records| {
            records.retain(|record| record.key != *key);
            !records.is_empty()
        });
    }
}
