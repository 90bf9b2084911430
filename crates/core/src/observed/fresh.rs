//! Proof that an object was read in this pass.
//!
//! Cached facts and shared listings can be minutes old, so they can only show that all is well.
//! A write takes one of these, and only `observed` can make one.

use crate::{
    arm::IdentityId,
    azure::{Credential, Identity},
    cluster::{Object, OutputKey},
    grants::{GrantId, Held},
};

pub(crate) struct Fresh<K, V> {
    key: K,
    value: V,
}

pub(crate) type FreshIdentity<'a> = Fresh<IdentityId, Option<&'a Identity>>;
pub(crate) type FreshCredentials<'a> = Fresh<IdentityId, Vec<&'a Credential>>;
pub(crate) type FreshGrant<'a> = Fresh<GrantId, Option<&'a Held>>;
pub(crate) type FreshObject<'a> = Fresh<OutputKey, Option<&'a Object>>;

impl<K, V> Fresh<K, V> {
    pub(super) fn new(key: K, value: V) -> Self {
        Self { key, value }
    }

    pub fn key(&self) -> &K {
        &self.key
    }

    pub fn value(&self) -> V
    where
        V: Clone,
    {
        self.value.clone()
    }
}
