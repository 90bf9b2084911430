//! A map that remembers its recent past, so that readers can be shown a replica that lags.

use std::{
    collections::BTreeMap,
    ops::{Bound, Deref},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    clock::Seconds,
    settings::{Lag, Replica},
};

/// No view looks further back than this.
const MEMORY: Seconds = 24.0 * 3600.0;

/// A time, with the lag that was set then.
#[derive(Clone, Copy)]
pub struct Moment {
    pub now: Seconds,
    pub lag: Lag,
}

impl Moment {
    /// For what every view has always shown.
    pub const ORIGIN: Self = Self {
        now: Seconds::NEG_INFINITY,
        lag: Lag::NONE,
    };
}

#[derive(Clone, Copy)]
pub enum View {
    Latest,
    Replica(Replica, Moment),
    /// The state at a past time.
    At(Seconds),
}

impl View {
    fn shows(self, written: Moment) -> bool {
        match self {
            Self::Latest => true,
            Self::At(time) => written.now <= time,
            // The lesser lag, so that raising it hides nothing old and lowering it acts at once.
            Self::Replica(replica, moment) => {
                written.now + written.lag.of(replica).min(moment.lag.of(replica)) <= moment.now
            }
        }
    }
}

/// An object's form in replies.
pub trait Render {
    fn render(&self) -> Value;
}

/// A value with its JSON, made once so that long lists are cheap.
pub struct Row<T> {
    value: T,
    pub json: String,
}

impl<T> Deref for Row<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// Oldest first; `None` is a deletion.
type History<T> = Vec<(Moment, Option<Arc<Row<T>>>)>;

pub struct Table<T>(BTreeMap<String, History<T>>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

fn visible<T>(history: &History<T>, view: View) -> Option<&Row<T>> {
    history
        .iter()
        .rfind(|(written, _)| view.shows(*written))?
        .1
        .as_deref()
}

impl<T: Render> Table<T> {
    pub fn get(&self, key: &str) -> Option<&Row<T>> {
        self.seen(key, View::Latest)
    }

    pub fn seen(&self, key: &str, view: View) -> Option<&Row<T>> {
        visible(self.0.get(key)?, view)
    }

    pub fn all(&self, view: View) -> impl Iterator<Item = (&str, &Row<T>)> {
        self.0
            .iter()
            .filter_map(move |(key, history)| Some((key.as_str(), visible(history, view)?)))
    }

    /// The rows whose keys are paths below `parent`, in order.
    pub fn below<'a>(
        &'a self,
        parent: &str,
        view: View,
    ) -> impl Iterator<Item = (&'a str, &'a Row<T>)> + use<'a, T> {
        // '0' is the character after '/'.
        let range = (
            Bound::Included(format!("{parent}/")),
            Bound::Excluded(format!("{parent}0")),
        );
        self.0
            .range(range)
            .filter_map(move |(key, history)| Some((key.as_str(), visible(history, view)?)))
    }

    pub fn put(&mut self, key: &str, value: T, moment: Moment) -> Arc<Row<T>> {
        let row = Arc::new(Row {
            json: value.render().to_string(),
            value,
        });
        let history = self.0.entry(key.to_owned()).or_default();
        let forgotten = history
            .iter()
            .rposition(|(written, _)| written.now < moment.now - MEMORY);
        history.drain(..forgotten.unwrap_or_default());
        history.push((moment, Some(row.clone())));
        row
    }

    pub fn remove(&mut self, key: &str, moment: Moment) -> Option<Arc<Row<T>>> {
        let history = self.0.get_mut(key)?;
        let removed = history.last()?.1.clone()?;
        history.push((moment, None));
        Some(removed)
    }

    /// Removes `key` and everything below it.
    pub fn remove_tree(&mut self, key: &str, moment: Moment) -> Vec<Arc<Row<T>>> {
        let mut keys: Vec<String> = self
            .below(key, View::Latest)
            .map(|(key, _)| key.to_owned())
            .collect();
        keys.push(key.to_owned());
        keys.iter()
            .filter_map(|key| self.remove(key, moment))
            .collect()
    }
}
