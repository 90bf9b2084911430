//! azbind's ownership marks, worked out without the planner's code.

use azbind_core::azure::Assignment;
use sha2::{Digest, Sha256};

use crate::{
    model::Model,
    spec::{BindingKey, ClusterId},
};

/// The words by which an assignment's description names those who hold it.
pub fn claims(assignment: &Assignment) -> Vec<String> {
    let description = assignment.claims.to_string();
    let words = description.split(' ').filter(|word| word.contains('@'));
    words.map(Into::into).collect()
}

pub fn issuer_mark(cluster_id: ClusterId) -> String {
    hex::encode(&Sha256::digest(format!("{}\0", cluster_id.issuer()))[..6])
}

pub fn claim_of(owner: BindingKey) -> String {
    let issuer = issuer_mark(owner.0);
    format!("prod/{}/{}@{issuer}", owner.namespace(), owner.name())
}

/// Its tags are stripped, and it has no credential of azbind's either.
pub fn has_lost_every_mark(model: &Model, id: &str) -> bool {
    let azure = &model.azure;
    azure
        .identities
        .get(id)
        .is_some_and(|i| !i.tags.contains_key("azbind-binding"))
        && azure
            .credentials_of(id)
            .all(|(key, _)| azure.credentials.creator(key).is_none())
}
