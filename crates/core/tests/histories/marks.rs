//! azbind's ownership marks, worked out without the planner's code.

use std::sync::LazyLock;

use azbind_core::azure::{Identity, RoleAssignment};
use sha2::{Digest, Sha256};

use crate::{
    model::Model,
    spec::{BindingKey, ClusterId},
};

/// The words by which an assignment's description names those who hold it.
pub fn claims(assignment: &RoleAssignment) -> Vec<String> {
    let description = assignment.claims.to_string();
    let words = description.split(' ').filter(|word| word.contains('@'));
    words.map(Into::into).collect()
}

pub fn issuer_mark(cluster_id: ClusterId) -> &'static str {
    static MARKS: LazyLock<[String; 2]> = LazyLock::new(|| {
        [ClusterId::Blue, ClusterId::Green]
            .map(|id| hex::encode(&Sha256::digest(format!("{}\0", id.issuer()))[..6]))
    });
    &MARKS[cluster_id as usize]
}

pub fn claim_of(owner: BindingKey) -> String {
    let issuer = issuer_mark(owner.0);
    format!("prod/{}/{}@{issuer}", owner.namespace(), owner.name())
}

/// The bindings whose claims are on the assignment.
pub fn holders(assignment: &RoleAssignment) -> impl Iterator<Item = BindingKey> + use<> {
    let claims = claims(assignment);
    BindingKey::all().filter(move |&owner| claims.contains(&claim_of(owner)))
}

/// The identity that has, or had, this client id.
pub fn identity_with<'a>(model: &'a Model, client_id: &str) -> Option<&'a Identity> {
    let revisions = model.azure.identities.revisions_under("").flatten();
    let mut ever = revisions.filter_map(|revision| revision.value.as_ref());
    ever.find(|identity| identity.client_id.to_string() == client_id)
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
