//! Resources with their past, so that reads can lag and judges can ask who changed what.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::wish::Who;

/// A binding, or `None` for anybody but azbind.
pub type Actor = Option<Who>;

pub struct Table<T>(BTreeMap<String, Vec<Revision<T>>>);

pub struct Revision<T> {
    pub at: Timestamp,
    pub by: Actor,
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
            revisions.push(Revision { at, by, value });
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

    pub fn revisions(&self, key: &str) -> &[Revision<T>] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }

    /// The revisions of each resource whose key starts like this.
    pub fn pasts<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a [Revision<T>]> {
        let matching = self
            .0
            .iter()
            .filter(move |(key, _)| key.starts_with(prefix));
        matching.map(|(_, revisions)| revisions.as_slice())
    }

    /// Who brought the present resource into being.
    pub fn maker(&self, key: &str) -> Actor {
        let life = self.revisions(key).iter().rev();
        life.take_while(|r| r.value.is_some()).last()?.by
    }

    pub fn changed_behind(&self, prefix: &str, who: Who, since: Timestamp) -> bool {
        (self.pasts(prefix).flatten()).any(|r| r.at > since && r.by != Some(who))
    }
}

fn as_of<T>(revisions: &[Revision<T>], time: Timestamp) -> Option<&T> {
    revisions.iter().rfind(|r| r.at <= time)?.value.as_ref()
}
