use std::collections::BTreeMap;

/// What reads have shown of one kind of thing, and what has been pretended since.
pub(super) struct Layer<K, T> {
    pub seen: BTreeMap<K, T>,
    pub written: BTreeMap<K, Option<T>>,
}

impl<K, T> Default for Layer<K, T> {
    fn default() -> Self {
        Self {
            seen: BTreeMap::new(),
            written: BTreeMap::new(),
        }
    }
}

impl<K: Ord + Clone, T: Clone> Layer<K, T> {
    pub fn current(&self, key: &K) -> Option<T> {
        let seen = || self.seen.get(key).cloned();
        self.written.get(key).cloned().unwrap_or_else(seen)
    }

    pub fn get(&mut self, key: K, real: Option<T>) -> Option<T> {
        match real {
            Some(real) => self.seen.insert(key.clone(), real),
            None => self.seen.remove(&key),
        };
        self.current(&key)
    }

    /// `belongs` picks the pretended entries that the listing would hold.
    pub fn list(
        &mut self,
        real: Vec<T>,
        key: impl Fn(&T) -> K,
        belongs: impl Fn(&K, &T) -> bool,
    ) -> Vec<T> {
        let mut listed = BTreeMap::new();
        for entry in real {
            listed.insert(key(&entry), self.get(key(&entry), Some(entry)));
        }
        for (key, entry) in &self.written {
            if entry.as_ref().is_some_and(|entry| belongs(key, entry)) {
                listed.insert(key.clone(), entry.clone());
            }
        }
        listed.into_values().flatten().collect()
    }

    /// Returns what was there.
    pub fn write(&mut self, key: K, value: Option<T>) -> Option<T> {
        let before = self.current(&key);
        self.written.insert(key, value);
        before
    }
}
