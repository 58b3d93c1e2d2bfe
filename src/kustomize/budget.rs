//! One limit on memory for all builds, those that run and those whose result is kept.
//!
//! Builds count what they allocate, by estimate, so a commit gets the same answer each time. An
//! eighth of the limit is for small builds, which run side by side. Kept results and one large
//! build at a time have the rest, so nothing that a large one does can stop a small one. The last
//! quarter of that rest is only for the results of namespaces that keep little.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use compact_str::CompactString;
use parking_lot::Mutex;

use super::Result;
use super::error::Problem;
use crate::manifest::yaml::{self, Node, Size};

/// With two runs of `helm` and the rest of the controller, this fits a Pod of 1.5 GiB.
pub const DEFAULT_MEMORY_MIB: u32 = 640;
/// An object that is being converted is there as JSON, as a copy, and as text.
const FORMS_OF_AN_OBJECT: usize = 3;

pub struct MemoryLimit {
    mib: u32,
    in_small_builds: AtomicUsize,
    kept: AtomicUsize,
    kept_by_namespace: Mutex<HashMap<CompactString, usize>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Share {
    Small,
    /// The caller sees to it that only one such build runs.
    Large,
}

/// What one build has taken of the limit.
pub struct Budget {
    limit: Arc<MemoryLimit>,
    share: Share,
    spent: AtomicUsize,
    /// The size as JSON of the largest object so far.
    largest: AtomicUsize,
    ended: AtomicBool,
}

/// The part of the limit that a result takes until this is dropped.
pub struct Kept {
    limit: Arc<MemoryLimit>,
    namespace: CompactString,
    bytes: usize,
}

impl MemoryLimit {
    pub fn new(mib: u32) -> Arc<Self> {
        Arc::new(Self {
            mib,
            in_small_builds: 0.into(),
            kept: 0.into(),
            kept_by_namespace: Mutex::default(),
        })
    }

    fn for_small_builds(&self) -> usize {
        (self.mib as usize) << 17
    }

    fn for_the_rest(&self) -> usize {
        7 * self.for_small_builds()
    }
}

impl Budget {
    pub fn new(limit: &Arc<MemoryLimit>, share: Share) -> Self {
        Self {
            limit: limit.clone(),
            share,
            spent: 0.into(),
            largest: 0.into(),
            ended: false.into(),
        }
    }

    /// For the only build of a process.
    pub fn alone(mib: u32) -> Self {
        Self::new(&MemoryLimit::new(mib), Share::Large)
    }

    /// Counts bytes that the build is about to allocate, or just has.
    pub fn spend(&self, bytes: usize) -> Result<()> {
        let add = |counter: &AtomicUsize| counter.fetch_add(bytes, Relaxed) + bytes;
        let (limit, spent) = (&self.limit, add(&self.spent));
        let fits = match self.share {
            Share::Small => {
                add(&limit.in_small_builds) <= limit.for_small_builds() && self.is_small()
            }
            Share::Large => self.could_spend(spent),
        };
        if !fits {
            self.end();
        }
        self.check()
    }

    pub fn spent(&self) -> usize {
        self.spent.load(Relaxed)
    }

    /// Whether a large build could take so much now.
    pub fn could_spend(&self, bytes: usize) -> bool {
        bytes + self.limit.kept.load(Relaxed) <= self.limit.for_the_rest()
    }

    /// Whether all so far fits the share of a small build.
    pub fn is_small(&self) -> bool {
        self.spent() <= self.limit.for_small_builds() / 8
    }

    /// Counts a node that goes `level` collections down in its document, and checks its depth.
    pub fn admit(&self, level: usize, node: &Node) -> Result<()> {
        let size = node.size();
        if level + size.depth > yaml::MAX_DEPTH {
            return Err(Problem::Yaml(yaml::Problem::TooDeep).into());
        }
        self.spend(size.bytes)
    }

    /// Makes room to turn a node into JSON. That is done to one at a time, so the largest counts.
    pub fn make_room_for(&self, node: &Node) -> Result<Size> {
        let size = node.size();
        let before = self.largest.fetch_max(size.bytes_as_json, Relaxed);
        self.spend(FORMS_OF_AN_OBJECT * size.bytes_as_json.saturating_sub(before))?;
        Ok(size)
    }

    /// Counts a result for as long as it is kept.
    pub fn keep(&self, namespace: &str, bytes: usize) -> Result<Kept> {
        let (limit, room) = (&self.limit, self.limit.for_the_rest());
        let all = limit.kept.fetch_add(bytes, Relaxed) + bytes;
        let own = *limit
            .kept_by_namespace
            .lock()
            .entry(namespace.into())
            .and_modify(|own| *own += bytes)
            .or_insert(bytes);
        let kept = Kept { limit: limit.clone(), namespace: namespace.into(), bytes };
        if all > if own > room / 16 { room / 4 * 3 } else { room } {
            self.end();
        }
        self.check().map(|()| kept)
    }

    /// Refuses all that the build asks for from now on.
    pub fn end(&self) {
        self.ended.store(true, Relaxed);
    }

    pub fn check(&self) -> Result<()> {
        if self.ended.load(Relaxed) { Err(Problem::Memory(self.limit.mib).into()) } else { Ok(()) }
    }
}

impl Drop for Budget {
    fn drop(&mut self) {
        if self.share == Share::Small {
            self.limit.in_small_builds.fetch_sub(*self.spent.get_mut(), Relaxed);
        }
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.limit.kept.fetch_sub(self.bytes, Relaxed);
        if let Entry::Occupied(mut own) =
            self.limit.kept_by_namespace.lock().entry(self.namespace.clone())
        {
            *own.get_mut() -= self.bytes;
            if *own.get() == 0 {
                own.remove();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn small_builds_share_an_eighth_and_give_it_back() {
        let limit = MemoryLimit::new(64);
        let small = || Budget::new(&limit, Share::Small);
        assert!(small().spend(MIB + 1).is_err());
        let mut running: Vec<_> = (0..8).map(|_| small()).collect();
        running.iter().for_each(|build| build.spend(MIB).unwrap());
        assert!(small().spend(1).is_err());
        running.pop();
        small().spend(MIB).unwrap();
    }

    #[test]
    fn large_build_has_what_results_leave_and_stops_no_small_one() {
        let limit = MemoryLimit::new(64);
        let large = || Budget::new(&limit, Share::Large);
        let kept = large().keep("a", 42 * MIB).unwrap();
        let running = large();
        running.spend(14 * MIB).unwrap();
        assert!(running.spend(1).is_err());
        let small = Budget::new(&limit, Share::Small);
        small.spend(MIB).and_then(|()| small.keep("b", MIB)).unwrap();
        assert!(large().keep("a", 1).is_err() && large().keep("b", 4 * MIB).is_err());
        large().keep("b", 3 * MIB).unwrap();
        drop(kept);
        large().spend(56 * MIB).unwrap();
    }
}
