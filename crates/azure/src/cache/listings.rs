//! Lists that many bindings share: fetched once, indexed, and kept true to our own writes.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::{BuildHasher, Hash, RandomState},
    sync::Arc,
    time::Duration,
};

use azbind_core::{
    arm::{PrincipalId, Scope},
    azure::{Concern, Failure, FailureKind, Freshness},
    marks::Owner,
};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::lookup::is_fresh;

/// A listing that nobody has asked for in this long is dropped.
const IDLE: Duration = Duration::from_secs(3600);

/// A resource that can be listed by scope.
pub(crate) trait Entry: Clone {
    type Id: Ord + Clone;

    fn id(&self) -> &Self::Id;
    fn principal(&self) -> PrincipalId;
    fn owners(&self) -> Vec<Owner>;
    fn scope(&self) -> &Scope;
    fn is_listed_at(id: &Self::Id, scope: &Scope) -> bool;
}

pub(crate) struct Listings<T: Entry>(Mutex<HashMap<Scope, Slot<T>>>);

struct Slot<T: Entry> {
    flight: Arc<tokio::sync::Mutex<()>>,
    last_used: Instant,
    latest: Option<Snapshot<T>>,
    /// A transient failure answers only those who were waiting when it came.
    failed: Option<(Failure, Instant)>,
    /// Our writes since the fetch under way began, which its reply may lack.
    concurrent_writes: BTreeMap<T::Id, Option<T>>,
    /// When a write last ended without telling whether it took effect.
    invalidated: Option<Instant>,
}

struct Snapshot<T: Entry> {
    sent: Instant,
    index: Result<Index<T>, Failure>,
    reaches_down: bool,
}

impl<T: Entry> Default for Listings<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Entry> Listings<T> {
    pub async fn get(
        &self,
        scope: &Scope,
        concern: &Concern,
        freshness: Freshness,
        fetch: impl Future<Output = Result<Vec<T>, Failure>>,
    ) -> Result<Vec<T>, Failure> {
        let called = Instant::now();
        let known = |slot: &mut Slot<T>| slot.cached(concern, called, freshness);
        if let Some(answer) = self.with(scope, known) {
            return answer;
        }
        let flight = self.with(scope, |slot| slot.flight.clone());
        let _flight = flight.lock().await;
        if let Some(answer) = self.with(scope, known) {
            return answer;
        }
        self.with(scope, |slot| {
            slot.concurrent_writes.clear();
            // Others wait for the new one, since two listings of a large fleet are megabytes more.
            slot.latest = None;
        });
        let sent = Instant::now();
        let index = match fetch.await {
            Err(failure) if failure.kind != FailureKind::Forbidden => {
                self.with(scope, |slot| {
                    slot.failed = Some((failure.clone(), Instant::now()))
                });
                return Err(failure);
            }
            fetched => fetched.map(Index::new),
        };
        let is_below = |entry: &T| entry.scope() != scope && scope.contains(entry.scope());
        let reaches_down = (index.as_ref()).is_ok_and(|index| index.entries().any(is_below));
        self.with(scope, |slot| {
            let snapshot = slot.latest.insert(Snapshot {
                sent,
                index,
                reaches_down,
            });
            for (id, entry) in std::mem::take(&mut slot.concurrent_writes) {
                snapshot.set(&id, entry);
            }
            snapshot.select(concern)
        })
    }

    /// Whether Azure's last answer held anything from below the scope. That is not documented.
    pub fn reaches_down(&self, scope: &Scope) -> bool {
        self.with(scope, |slot| {
            slot.latest.as_ref().is_some_and(|s| s.reaches_down)
        })
    }

    /// Keeps the listings true to a write. `stored` says what its success left in Azure.
    pub fn record_write<R>(
        &self,
        id: &T::Id,
        result: Result<R, Failure>,
        stored: impl FnOnce(&R) -> Option<T>,
    ) -> Result<R, Failure> {
        match result.as_ref().map_err(|failure| failure.kind) {
            Ok(response) => self.set(id, stored(response).as_ref()),
            // Azure may hold something that the listings lack, so it is asked again.
            Err(FailureKind::Unavailable | FailureKind::Duplicate) => {
                self.each_listing(id, |slot| slot.invalidated = Some(Instant::now()));
            }
            Err(_) => {}
        }
        result
    }

    fn set(&self, id: &T::Id, entry: Option<&T>) {
        self.each_listing(id, |slot| {
            if slot.flight.try_lock().is_err() {
                slot.concurrent_writes.insert(id.clone(), entry.cloned());
            }
            if let Some(snapshot) = &mut slot.latest {
                snapshot.set(id, entry.cloned());
            }
        });
    }

    fn each_listing(&self, id: &T::Id, mut change: impl FnMut(&mut Slot<T>)) {
        for (scope, slot) in self.0.lock().iter_mut() {
            if T::is_listed_at(id, scope) {
                change(slot);
            }
        }
    }

    fn with<R>(&self, scope: &Scope, act: impl FnOnce(&mut Slot<T>) -> R) -> R {
        let now = Instant::now();
        let mut slots = self.0.lock();
        if !slots.contains_key(scope) {
            slots.retain(|_, slot| now - slot.last_used < IDLE);
        }
        let slot = slots.entry(scope.clone()).or_insert_with(|| Slot {
            flight: Arc::default(),
            last_used: now,
            latest: None,
            failed: None,
            concurrent_writes: BTreeMap::new(),
            invalidated: None,
        });
        slot.last_used = now;
        act(slot)
    }
}

impl<T: Entry> Slot<T> {
    fn cached(
        &self,
        concern: &Concern,
        called: Instant,
        freshness: Freshness,
    ) -> Option<Result<Vec<T>, Failure>> {
        match (&self.latest, &self.failed) {
            (Some(latest), _)
                if is_fresh(latest.sent, called, freshness)
                    && self.invalidated < Some(latest.sent) =>
            {
                Some(latest.select(concern))
            }
            (_, Some((failure, at))) if *at > called => Some(Err(failure.clone())),
            _ => None,
        }
    }
}

impl<T: Entry> Snapshot<T> {
    fn select(&self, concern: &Concern) -> Result<Vec<T>, Failure> {
        Ok(self.index.as_ref().map_err(Failure::clone)?.select(concern))
    }

    fn set(&mut self, id: &T::Id, entry: Option<T>) {
        if let Ok(index) = &mut self.index {
            index.remove(id);
            entry.into_iter().for_each(|entry| index.insert(entry));
        }
    }
}

struct Index<T: Entry> {
    /// Boxed, since the nodes of a tree are half empty.
    entries: BTreeMap<T::Id, Box<T>>,
    /// By the hash of a principal or an owner, which is smaller than either.
    related: HashMap<u64, Vec<T::Id>>,
    hasher: RandomState,
}

impl<T: Entry> Index<T> {
    fn new(entries: Vec<T>) -> Self {
        let mut index = Self {
            entries: BTreeMap::new(),
            related: HashMap::new(),
            hasher: RandomState::new(),
        };
        entries.into_iter().for_each(|entry| index.insert(entry));
        index
    }

    fn insert(&mut self, entry: T) {
        for key in self.keys(&entry.owners(), &[entry.principal()]) {
            let ids = self.related.entry(key).or_default();
            // There are one or two, and a list would make room for four.
            ids.reserve_exact(1);
            ids.push(entry.id().clone());
        }
        self.entries.insert(entry.id().clone(), entry.into());
    }

    fn remove(&mut self, id: &T::Id) {
        let Some(entry) = self.entries.remove(id) else {
            return;
        };
        for key in self.keys(&entry.owners(), &[entry.principal()]) {
            self.related
                .entry(key)
                .or_default()
                .retain(|other| other != id);
        }
    }

    fn select(&self, concern: &Concern) -> Vec<T> {
        let all = self.entries();
        let (owner, principals) = match concern {
            Concern::Everything => return all.cloned().collect(),
            Concern::Foreign => return all.filter(|e| e.owners().is_empty()).cloned().collect(),
            Concern::Binding { owner, principals } => (owner, principals),
        };
        let keys = self.keys(std::slice::from_ref(owner), principals);
        let ids: BTreeSet<_> = keys
            .iter()
            .filter_map(|key| self.related.get(key))
            .flatten()
            .collect();
        (ids.into_iter().filter_map(|id| self.entries.get(id)))
            .map(Box::as_ref)
            .filter(|entry| {
                principals.contains(&entry.principal()) || entry.owners().contains(owner)
            })
            .cloned()
            .collect()
    }

    fn entries(&self) -> impl Iterator<Item = &T> {
        self.entries.values().map(Box::as_ref)
    }

    fn keys(&self, owners: &[Owner], principals: &[PrincipalId]) -> Vec<u64> {
        let owners = owners.iter().map(|owner| self.key(owner));
        owners
            .chain(principals.iter().map(|id| self.key(id)))
            .collect()
    }

    fn key(&self, of: impl Hash) -> u64 {
        self.hasher.hash_one(of)
    }
}
