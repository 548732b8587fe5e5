//! Values that are found by a secret, for a limited time.

use healhost_base::sha256;
use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const MAX_ENTRIES: usize = 10_000;
/// So that nobody can push the entries of others out.
const MAX_PER_OWNER: usize = 20;

pub struct Expiring<T> {
    pub lifetime: Duration,
    /// By each secret's digest, so that the time of a look-up tells nothing of a secret.
    entries: Mutex<HashMap<String, Entry<T>>>,
}

struct Entry<T> {
    owner: String,
    made_at: Instant,
    value: T,
}

impl<T: Clone> Expiring<T> {
    pub fn new(lifetime: Duration) -> Self {
        let entries = Mutex::default();
        Self { lifetime, entries }
    }

    /// Makes room by dropping the owner's oldest entry, or else the oldest of all.
    pub fn insert(&self, secret: &str, owner: &str, value: T) {
        let mut entries = self.lock();
        entries.retain(|_, entry| self.is_live(entry));
        let own = entries.values().filter(|it| it.owner == owner).count();
        if own >= MAX_PER_OWNER || entries.len() >= MAX_ENTRIES {
            let oldest = (entries.iter()).min_by_key(|(_, it)| (it.owner != owner, it.made_at));
            let oldest = oldest.map(|(key, _)| key.clone());
            oldest.map(|key| entries.remove(&key));
        }
        let entry = Entry {
            owner: owner.to_owned(),
            made_at: Instant::now(),
            value,
        };
        entries.insert(sha256(secret.as_bytes()), entry);
    }

    pub fn get(&self, secret: &str) -> Option<T> {
        let entries = self.lock();
        let entry = entries.get(&sha256(secret.as_bytes()))?;
        self.is_live(entry).then(|| entry.value.clone())
    }

    pub fn take(&self, secret: &str) -> Option<T> {
        let entry = self.lock().remove(&sha256(secret.as_bytes()))?;
        self.is_live(&entry).then_some(entry.value)
    }

    fn is_live(&self, entry: &Entry<T>) -> bool {
        entry.made_at.elapsed() < self.lifetime
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Entry<T>>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_ends_with_its_lifetime() {
        for (lifetime, expected) in [(Duration::ZERO, None), (Duration::from_secs(60), Some(1))] {
            let values = Expiring::new(lifetime);
            values.insert("secret", "", 1);
            assert_eq!(values.get("secret"), expected);
            assert_eq!(values.take("secret"), expected);
            assert_eq!(values.take("secret"), None);
        }
    }

    #[test]
    fn a_flood_pushes_out_only_its_own_entries() {
        let values = Expiring::new(Duration::from_secs(60));
        values.insert("first", "someone", 0);
        (1..100).for_each(|n| values.insert(&n.to_string(), "flood", n));
        assert_eq!((values.get("first"), values.get("99")), (Some(0), Some(99)));
        assert_eq!(values.lock().len(), 1 + MAX_PER_OWNER);
    }
}
