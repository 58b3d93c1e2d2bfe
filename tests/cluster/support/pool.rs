//! Control planes that tests take turns on, each with a holdfast.
//!
//! A test has one to itself: a Kustomization that it breaks would hold the deletions of any other
//! test in that cluster, as it is meant to. There are as many as tests run at once.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::{Cluster, Holdfast, SHARD_LABEL};

struct Shared {
    cluster: Arc<Cluster>,
    holdfast: OnceLock<Holdfast>,
}

static FREE: Mutex<Vec<&'static Shared>> = Mutex::new(Vec::new());

struct Turn(&'static Shared);

thread_local! {
    /// Each test has a thread of its own, whose end gives the control plane back.
    static TURN: Turn = Turn::take();
}

impl Turn {
    fn take() -> Self {
        let free = FREE.lock().pop();
        let start = || {
            &*Box::leak(Box::new(Shared { cluster: Cluster::start(), holdfast: OnceLock::new() }))
        };
        Self(free.unwrap_or_else(start))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        FREE.lock().push(self.0);
    }
}

impl Cluster {
    /// A control plane that earlier tests have used, and later ones will.
    pub fn shared() -> Arc<Self> {
        TURN.with(|turn| turn.0.cluster.clone())
    }
}

impl Holdfast {
    /// The one that serves every [`super::Scenario::new`] of that control plane.
    pub fn shared() -> &'static Self {
        let Shared { cluster, holdfast } = TURN.with(|turn| turn.0);
        let selector = format!("--watch-label-selector=!{SHARD_LABEL}");
        holdfast.get_or_init(|| {
            Self::start(cluster, &cluster.server, &[&selector, "--leader-elect=false"])
        })
    }
}
