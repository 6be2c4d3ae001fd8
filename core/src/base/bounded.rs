//! Maps with a size limit, which evict the entry that was used least recently.
//!
//! Everything that the gateway remembers between requests lives in one of these, so that no client
//! can make it grow without end. They are B-trees, because a hash map would need a random seed.

use std::borrow::Borrow;
use std::collections::BTreeMap;

/// A map whose entries' weights add up to at most a limit.
///
/// [`insert`](Self::insert) gives an entry the weight 1, so the limit is then a number of entries.
/// To bound memory, use [`insert_weighted`](Self::insert_weighted) with sizes in bytes.
#[derive(Debug)]
pub(crate) struct BoundedMap<K, V> {
    entries: BTreeMap<K, Entry<V>>,
    /// Every key, by the number of its last use.
    by_use: BTreeMap<u64, K>,
    uses: u64,
    weight: usize,
    limit: usize,
}

#[derive(Debug)]
struct Entry<V> {
    value: V,
    weight: usize,
    last_use: u64,
}

impl<K: Ord + Clone, V> BoundedMap<K, V> {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            entries: BTreeMap::new(),
            by_use: BTreeMap::new(),
            uses: 0,
            weight: 0,
            limit,
        }
    }

    pub(crate) fn insert(&mut self, key: K, value: V) {
        self.insert_weighted(key, value, 1);
    }

    /// Adds or replaces an entry, and evicts others until it fits. An entry that is heavier than
    /// the limit is not kept, and evicts nothing but the old value of its key.
    pub(crate) fn insert_weighted(&mut self, key: K, value: V, weight: usize) {
        self.remove(&key);
        if weight > self.limit {
            return;
        }
        while self.weight > self.limit - weight {
            self.evict_one();
        }
        self.uses += 1;
        self.weight += weight;
        self.by_use.insert(self.uses, key.clone());
        let entry = Entry {
            value,
            weight,
            last_use: self.uses,
        };
        self.entries.insert(key, entry);
    }

    /// Looks an entry up and counts that as a use, so it will be evicted last.
    pub(crate) fn get<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let entry = self.entries.get_mut(key)?;
        if let Some(key) = self.by_use.remove(&entry.last_use) {
            self.uses += 1;
            entry.last_use = self.uses;
            self.by_use.insert(self.uses, key);
        }
        Some(&mut entry.value)
    }

    /// Looks an entry up without counting that as a use.
    pub(crate) fn peek(&self, key: &K) -> Option<&V> {
        Some(&self.entries.get(key)?.value)
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// Every value, the least recently used first. This does not count as a use.
    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        let mut entries: Vec<_> = self.entries.values_mut().collect();
        entries.sort_unstable_by_key(|entry| entry.last_use);
        entries.into_iter().map(|entry| &mut entry.value)
    }

    pub(crate) fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let entry = self.entries.remove(key)?;
        self.by_use.remove(&entry.last_use);
        self.weight -= entry.weight;
        Some(entry.value)
    }

    /// Every entry, the least recently used first. This does not count as a use.
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = (&K, &V)> {
        self.by_use
            .values()
            .filter_map(|key| Some((key, &self.entries.get(key)?.value)))
    }

    fn evict_one(&mut self) {
        if let Some((_, key)) = self.by_use.pop_first() {
            self.remove(&key);
        }
    }
}

/// A [`BoundedMap`] for each client, with a second limit on all of them together.
///
/// When the total is too large, the client that holds the most loses its oldest entry. So a busy
/// client cannot push out the entries of one that uses less than its share.
#[derive(Debug)]
pub(crate) struct PerClientMap<K, V> {
    clients: BTreeMap<String, BoundedMap<K, V>>,
    client_limit: usize,
    total_limit: usize,
    total_weight: usize,
}

impl<K: Ord + Clone, V> PerClientMap<K, V> {
    pub(crate) fn new(client_limit: usize, total_limit: usize) -> Self {
        Self {
            clients: BTreeMap::new(),
            client_limit: client_limit.min(total_limit),
            total_limit,
            total_weight: 0,
        }
    }

    pub(crate) fn insert(&mut self, client: &str, key: K, value: V) {
        self.insert_weighted(client, key, value, 1);
    }

    pub(crate) fn insert_weighted(&mut self, client: &str, key: K, value: V, weight: usize) {
        self.change(client, |map| map.insert_weighted(key, value, weight));
        while self.total_weight > self.total_limit {
            // Among equals another client goes first, so that the new entry is not the one to go.
            let largest = self
                .clients
                .iter()
                .max_by_key(|(name, map)| (map.weight, *name != client));
            let Some((largest, _)) = largest else { break };
            self.change(&largest.clone(), BoundedMap::evict_one);
        }
    }

    /// Looks an entry up and counts that as a use.
    pub(crate) fn get<Q: Ord + ?Sized>(&mut self, client: &str, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        self.clients.get_mut(client)?.get(key)
    }

    pub(crate) fn remove(&mut self, client: &str, key: &K) {
        if self.clients.contains_key(client) {
            self.change(client, |map| drop(map.remove(key)));
        }
    }

    /// Every entry with its client. Each client's least recently used entry comes first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &K, &V)> {
        self.clients.iter().flat_map(|(client, map)| {
            map.iter()
                .map(move |(key, value)| (client.as_str(), key, value))
        })
    }

    /// Edits one client's map, and keeps the total up to date.
    fn change(&mut self, client: &str, edit: impl FnOnce(&mut BoundedMap<K, V>)) {
        let map = self
            .clients
            .entry(client.to_owned())
            .or_insert_with(|| BoundedMap::new(self.client_limit));
        self.total_weight -= map.weight;
        edit(map);
        self.total_weight += map.weight;
        if map.entries.is_empty() {
            self.clients.remove(client);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(map: &BoundedMap<char, ()>) -> String {
        map.iter().map(|(key, ())| key).collect()
    }

    #[test]
    fn the_entry_that_was_used_least_recently_is_evicted() {
        let mut map = BoundedMap::new(3);
        for key in ['a', 'b', 'c'] {
            map.insert(key, ());
        }
        map.get(&'a');
        map.insert('d', ());
        assert_eq!(keys(&map), "cad");
        map.insert('c', ());
        assert_eq!(keys(&map), "adc");
    }

    #[test]
    fn a_heavy_entry_evicts_several_and_one_over_the_limit_evicts_none() {
        let mut map = BoundedMap::new(10);
        for key in ['a', 'b', 'c'] {
            map.insert_weighted(key, (), 3);
        }
        map.insert_weighted('d', (), 11);
        assert_eq!(keys(&map), "abc");
        map.insert_weighted('e', (), 7);
        assert_eq!(keys(&map), "ce");
        assert_eq!(map.weight, 10);
    }

    #[test]
    fn a_busy_client_loses_only_its_own_entries() {
        let mut map = PerClientMap::new(4, 6);
        map.insert("quiet", 0, ());
        for key in 0..100 {
            map.insert("busy", key, ());
        }
        for key in 0..100 {
            map.insert("busy too", key, ());
        }
        let held = |name| map.iter().filter(|(client, ..)| *client == name).count();
        assert_eq!(["quiet", "busy", "busy too"].map(held), [1, 2, 3]);
        assert!(map.get("busy too", &99).is_some());
        assert!(map.get("quiet", &99).is_none());
    }
}
