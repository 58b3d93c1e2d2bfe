//! How far the hooks of one build have come. The record stores this.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Event, Moment};
use crate::changeset::{Desired, OwnerKind, Rendered};
use crate::manifest::{Digest, Manifest, ObjectId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Pass {
    pub kind: Kind,
    /// The digest of the build, hooks included.
    build: String,
    /// The digest of its hooks alone.
    hooks: String,
    pub finished: bool,
    /// The hooks that need not run again, by their ids as written.
    done: Vec<(Moment, ObjectId)>,
    pub running: Option<Attempt>,
    #[serde(rename = "setback")]
    pub failure: Option<HookFailure>,
    /// Its result is here, and it may still carry the finalizer.
    pub ended: Option<ObjectId>,
    #[serde(rename = "spent")]
    pub to_delete: Vec<FinishedHook>,
    /// The delete hooks. The commit that deletes a Kustomization often takes its files along.
    #[serde(rename = "farewells")]
    delete_hooks: Vec<Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    Install,
    Upgrade,
    /// The objects were there already, so no hook runs.
    #[default]
    Takeover,
    Delete,
    /// Only a HelmRelease has these two.
    Rollback,
    Test,
}

/// Which hooks a release is due. Its records say so, where a Kustomization's builds do.
#[derive(Clone, Debug)]
pub struct Occasion {
    pub kind: Kind,
    /// Differs for each action on each revision.
    pub id: Digest,
    /// The objects are healthy, so the hooks that follow the apply may run.
    pub is_healthy: bool,
    /// The hooks that a filter leaves out.
    pub skipped: Vec<ObjectId>,
}

/// One run of one hook. It is recorded before its object is created.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub event: Event,
    /// As written.
    pub hook: ObjectId,
    /// As the cluster has it.
    pub object: ObjectId,
    pub since: DateTime<Utc>,
    #[serde(rename = "standing")]
    pub relevance: Relevance,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Relevance {
    Current,
    /// It belongs to an earlier build. It may run to its end, and is then due again.
    Outdated,
    /// It is stopped, since it may be the very thing that the new build fixes.
    Superseded,
}

/// The hook that failed last, which is the next to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookFailure {
    pub attempt: Attempt,
    pub at: DateTime<Utc>,
    pub why: String,
}

/// The object of a hook that has ended, and that its policy deletes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FinishedHook {
    pub object: ObjectId,
    pub uid: String,
    /// `None` for at once.
    pub after: Option<Moment>,
}

/// What tells an install from an upgrade and a takeover, where no pass is recorded.
#[derive(Clone, Copy, Default)]
pub struct Beginning {
    pub has_inventory: bool,
    /// Some build was applied in full before.
    pub has_history: bool,
    /// This very build was.
    pub build_was_applied: bool,
    /// An object of the build exists, other than one that is shared.
    pub finds_objects: bool,
    /// One of them is, or was until now, part of a Helm release.
    pub finds_release: bool,
}

impl Beginning {
    pub fn kind(self) -> Kind {
        match self {
            Self { has_inventory: false, finds_objects: false, .. } => Kind::Install,
            Self {
                has_inventory: true,
                has_history: true,
                build_was_applied: false,
                finds_release: false,
                ..
            } => Kind::Upgrade,
            _ => Kind::Takeover,
        }
    }
}

impl Pass {
    pub fn new(kind: Kind, build: Digest, hooks: &[Arc<Rendered>]) -> Self {
        let delete_hooks = hooks.iter().filter(|one| runs_in(one, Kind::Delete));
        let whole =
            |one: &Arc<Rendered>| Desired { id: one.id.clone(), rendered: one.clone() }.value();
        let parts = hooks.iter().flat_map(|one| [one.id.namespace.as_bytes(), one.digest.as_ref()]);
        Self {
            kind,
            build: build.to_string(),
            hooks: Digest::of_parts(parts).to_string(),
            delete_hooks: delete_hooks.map(whole).collect(),
            ..Self::default()
        }
    }

    pub fn is_for(&self, build: Digest) -> bool {
        self.build == build.to_string()
    }

    /// The pass of another build. An install or a takeover that has not finished goes on.
    pub fn followed_by(self, build: Digest, hooks: &[Arc<Rendered>]) -> Self {
        let kind = if self.finished { Kind::Upgrade } else { self.kind };
        let next = Self::new(kind, build, hooks);
        let (is_install, same_hooks) = (kind == Kind::Install, next.hooks == self.hooks);
        let mut done = self.done;
        done.retain(|(moment, id)| {
            is_install && *moment != Moment::OnFailure && (same_hooks || is_run_once(id, hooks))
        });
        let running = self.running.map(|attempt| {
            let holds_up_the_apply = attempt.event.moment() != Moment::Before
                && super::due(&next, hooks).any(|due| due.event.moment() <= Moment::During);
            let relevance = match attempt.relevance {
                _ if !same_hooks => Relevance::Superseded,
                relevance if is_install => relevance,
                Relevance::Current | Relevance::Outdated if !holds_up_the_apply => {
                    Relevance::Outdated
                }
                _ => Relevance::Superseded,
            };
            Attempt { relevance, ..attempt }
        });
        Self { done, running, ended: self.ended, to_delete: self.to_delete, ..next }
    }

    /// The pass of a release's next action, which stops the hook of any `earlier` one.
    pub fn on(occasion: &Occasion, earlier: Option<Self>, hooks: &[Arc<Rendered>]) -> Self {
        let earlier = earlier.unwrap_or_default();
        if earlier.is_for(occasion.id) {
            return earlier;
        }
        let Self { running, ended, to_delete, .. } = earlier;
        let mut next = Self::new(occasion.kind, occasion.id, hooks);
        // The release's records have them.
        next.delete_hooks.retain(|_| occasion.kind == Kind::Delete);
        // A deletion begins only once it is known that no other owner takes the objects.
        if occasion.kind == Kind::Delete {
            (next.kind, next.finished) = (Kind::Takeover, true);
        }
        Self {
            running: running.map(|one| Attempt { relevance: Relevance::Superseded, ..one }),
            done: occasion.skipped.iter().map(|id| (Moment::After, id.clone())).collect(),
            ended,
            to_delete,
            ..next
        }
    }

    /// Whether it has nothing to run, to wait for or to clear away.
    pub fn is_idle(&self, hooks: &[Arc<Rendered>]) -> bool {
        !hooks.iter().any(|one| runs_in(one, self.kind))
            && (&self.running, &self.ended) == (&None, &None)
            && self.to_delete.is_empty()
    }

    /// Whether a hook of an install or an upgrade has begun, and so may have changed anything.
    pub fn has_run(&self, hooks: &[Arc<Rendered>]) -> bool {
        let is_running = self.running.as_ref().is_some_and(|it| it.relevance == Relevance::Current);
        matches!(self.kind, Kind::Install | Kind::Upgrade)
            && (is_running
                || self.failure.is_some()
                || !self.done.is_empty()
                || (self.finished && hooks.iter().any(|one| runs_in(one, self.kind))))
    }

    /// Whether the hooks that follow the apply have begun.
    pub fn is_past_the_apply(&self) -> bool {
        let attempts = self.running.iter().chain(self.failure.iter().map(|it| &it.attempt));
        let current = attempts.filter(|it| it.relevance == Relevance::Current);
        let mut moments =
            current.map(|it| it.event.moment()).chain(self.done.iter().map(|it| it.0));
        self.finished || moments.any(|moment| moment == Moment::After)
    }

    /// The pass of the owner's deletion.
    pub fn for_deletion(self) -> Self {
        let running = self.running.map(|one| Attempt { relevance: Relevance::Superseded, ..one });
        Self {
            kind: Kind::Delete,
            finished: false,
            done: Vec::new(),
            running,
            failure: None,
            ..self
        }
    }

    /// None for a takeover that never happened: the objects are still someone else's.
    pub fn delete_hooks(&self, of: OwnerKind) -> Vec<Arc<Rendered>> {
        let stored =
            self.delete_hooks.iter().filter(|_| self.kind != Kind::Takeover || self.finished);
        let manifests = stored.filter_map(|value| Manifest::new(value.clone()).ok());
        manifests.map(|manifest| Arc::new(Rendered::read(manifest, of))).collect()
    }

    pub fn is_done(&self, moment: Moment, hook: &ObjectId) -> bool {
        self.done_at(moment).any(|done| done == hook)
    }

    pub fn done_at(&self, moment: Moment) -> impl Iterator<Item = &ObjectId> {
        self.done.iter().filter(move |done| done.0 == moment).map(|done| &done.1)
    }

    pub fn count_as_run(&mut self, moment: Moment, hook: &ObjectId) {
        if !self.is_done(moment, hook) {
            self.done.push((moment, hook.clone()));
        }
    }

    pub fn enter_success(&mut self, attempt: &Attempt, hooks: &[Arc<Rendered>]) {
        if attempt.relevance == Relevance::Current
            || (self.kind == Kind::Install && is_run_once(&attempt.hook, hooks))
        {
            self.count_as_run(attempt.event.moment(), &attempt.hook);
        }
    }

    /// A hook that only reports a failure is not tried again.
    pub fn enter_failure(&mut self, failure: HookFailure) {
        let Attempt { event, hook, relevance, .. } = &failure.attempt;
        match (relevance, event.moment()) {
            (Relevance::Current, Moment::OnFailure) => self.count_as_run(Moment::OnFailure, hook),
            (Relevance::Current, _) => self.failure = Some(failure),
            _ => {}
        }
    }

    pub fn finish(&mut self) {
        (self.finished, self.done, self.failure) = (true, Vec::new(), None);
    }
}

impl Attempt {
    /// The value of [`super::RUN`] on its object.
    pub fn token(&self) -> String {
        self.since.to_rfc3339()
    }
}

/// `post-install hook Job/db/init`
impl std::fmt::Display for Attempt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} hook {}", self.event, self.object)
    }
}

fn runs_in(rendered: &Rendered, kind: Kind) -> bool {
    rendered.hook.as_ref().is_some_and(|hook| hook.runs_in(kind))
}

/// What creates a database must not meet it again, however the build changes.
fn is_run_once(id: &ObjectId, hooks: &[Arc<Rendered>]) -> bool {
    !hooks.iter().any(|one| one.id == *id && runs_in(one, Kind::Upgrade))
}
