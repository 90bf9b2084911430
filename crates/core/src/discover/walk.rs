//! The order in which places are listed.
//!
//! One listing of a subscription shows all that is in it, but azbind may hold its rights only
//! further down. So every search starts wide, and goes narrow only where it was refused.

use crate::{arm::Scope, grants::Place};

pub trait Nested {
    /// Whether a listing of this place shows what a listing of the other would.
    fn contains(&self, other: &Self) -> bool;
}

impl Nested for Scope {
    fn contains(&self, other: &Self) -> bool {
        self.contains(other)
    }
}

impl Nested for Place {
    fn contains(&self, other: &Self) -> bool {
        self.contains(other)
    }
}

/// Yields each place, unless it lies within one that has been marked as listed.
pub struct Walk<P> {
    remaining: std::vec::IntoIter<P>,
    listed: Vec<P>,
}

impl<P: Nested> Walk<P> {
    /// A place must come before those within it.
    pub fn new(places: impl IntoIterator<Item = P>) -> Self {
        Self {
            remaining: Vec::from_iter(places).into_iter(),
            listed: Vec::new(),
        }
    }

    pub fn next_place(&mut self) -> Option<P> {
        let is_covered = |place: &P| self.listed.iter().any(|outer| outer.contains(place));
        self.remaining.find(|place| !is_covered(place))
    }

    /// Places that can be listed side by side, since none of them lies within another.
    pub fn next_batch(&mut self, limit: usize) -> Vec<P> {
        let (mut batch, mut deferred) = (Vec::<P>::new(), Vec::new());
        while batch.len() < limit
            && let Some(place) = self.next_place()
        {
            if batch.iter().any(|outer| outer.contains(&place)) {
                deferred.push(place);
            } else {
                batch.push(place);
            }
        }
        deferred.extend(&mut self.remaining);
        self.remaining = deferred.into_iter();
        batch
    }

    pub fn mark_listed(&mut self, place: P) {
        self.listed.push(place);
    }
}
