//! Control planes that tests take turns on, each with a holdfast.
//!
//! A test has one to itself: a Kustomization that it breaks would hold the deletions of any other
//! test in that cluster, as it is meant to. There are as many as tests run at once.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::api::SOURCE_KINDS;
use super::{Api, Cluster, Holdfast, PAUSED, SHARD_LABEL, eventually, json};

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
        Self(free.inspect(|used| clear(&used.cluster.api)).unwrap_or_else(start))
    }
}

/// Takes away the owners and sources of earlier tests, whose Git servers have ended.
fn clear(api: &Api) {
    let owners = [
        "holdfast.dev/v1alpha1/KustomizationSet",
        "Kustomization",
        "HelmRelease",
        "ArtifactGenerator",
        "Alert",
        "Provider",
    ];
    let kinds = [&owners[..], &SOURCE_KINDS].concat();
    let retired = json!({"metadata": {"finalizers": null, "annotations": {PAUSED: "true"}}});
    eventually("the owners of earlier tests to go", || {
        let of_kind = |kind| api.list(kind, "").into_iter().map(|it| api.object_of(&it).path);
        let left: Vec<_> = kinds.iter().copied().flat_map(of_kind).collect();
        for path in &left {
            let _ = api.request("PATCH", path, Some(("merge-patch+json", &retired)));
            let _ = api.request("DELETE", path, None);
        }
        left.is_empty().then_some(()).ok_or(left.join("\n"))
    });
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
