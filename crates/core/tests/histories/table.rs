//! Resources with their past, so that reads can lag and judges can ask who changed what.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::spec::{BindingKey, ClusterId};

/// A binding, or `None` for anybody but azbind.
pub type Actor = Option<BindingKey>;

pub fn is_outside(actor: Actor, cluster_id: ClusterId) -> bool {
    actor.is_none_or(|binding| binding.0 != cluster_id)
}

pub struct Table<T>(BTreeMap<String, Vec<Revision<T>>>);

pub struct Revision<T> {
    pub at: Timestamp,
    pub by: Actor,
    /// Whose the resource is, on the revision that begins its life. Only an adoption changes that.
    owner: Actor,
    pub value: Option<T>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Table<T> {
    pub fn set(&mut self, key: &str, value: Option<T>, by: Actor, at: Timestamp) {
        if value.is_some() || self.get(key).is_some() {
            let revisions = self.0.entry(key.into()).or_default();
            revisions.push(Revision {
                at,
                by,
                owner: by,
                value,
            });
        }
    }

    pub fn get(&self, key: &str) -> Option<&T> {
        self.revisions(key).last()?.value.as_ref()
    }

    pub fn get_as_of(&self, key: &str, time: Timestamp) -> Option<&T> {
        as_of(self.revisions(key), time)
    }

    pub fn all(&self) -> impl Iterator<Item = (&String, &T)> {
        self.all_as_of(Timestamp::MAX)
    }

    pub fn all_as_of(&self, time: Timestamp) -> impl Iterator<Item = (&String, &T)> {
        (self.0.iter()).filter_map(move |(key, revisions)| Some((key, as_of(revisions, time)?)))
    }

    /// The resources whose key starts like this, as they were at that time.
    pub fn under(&self, prefix: String, time: Timestamp) -> impl Iterator<Item = (&String, &T)> {
        (self.0.range(prefix.clone()..))
            .take_while(move |(key, _)| key.starts_with(&prefix))
            .filter_map(move |(key, revisions)| Some((key, as_of(revisions, time)?)))
    }

    pub fn revisions(&self, key: &str) -> &[Revision<T>] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }

    /// The revisions of each resource whose key starts like this.
    pub fn revisions_under<'a>(
        &'a self,
        prefix: &'a str,
    ) -> impl Iterator<Item = &'a [Revision<T>]> {
        let matching = self
            .0
            .iter()
            .filter(move |(key, _)| key.starts_with(prefix));
        matching.map(|(_, revisions)| revisions.as_slice())
    }

    /// Who brought the present resource into being.
    pub fn maker(&self, key: &str) -> Actor {
        self.revisions(key)[self.birth(key)?].by
    }

    /// Its maker, or whoever has adopted it and so is held to the same promises.
    pub fn creator(&self, key: &str) -> Actor {
        self.revisions(key)[self.birth(key)?].owner
    }

    pub fn transfer(&mut self, key: &str, to: Actor) {
        if let Some(birth) = self.birth(key) {
            self.0.get_mut(key).unwrap()[birth].owner = to;
        }
    }

    fn birth(&self, key: &str) -> Option<usize> {
        let life = self.revisions(key).iter().enumerate().rev();
        Some(life.take_while(|(_, r)| r.value.is_some()).last()?.0)
    }

    /// Who has changed a resource whose key starts like this.
    pub fn writers_since<'a>(
        &'a self,
        prefix: &'a str,
        since: Timestamp,
    ) -> impl Iterator<Item = Actor> {
        let revisions = self.revisions_under(prefix).flatten();
        revisions.filter(move |r| r.at > since).map(|r| r.by)
    }
}

fn as_of<T>(revisions: &[Revision<T>], time: Timestamp) -> Option<&T> {
    revisions.iter().rfind(|r| r.at <= time)?.value.as_ref()
}
