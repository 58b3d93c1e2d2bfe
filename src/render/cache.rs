//! The build cache. A build is reused for as long as everything that it read is unchanged.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::task::JoinError;

use super::fetches::Fetches;
use super::turns::{Turn, Turns};
use super::{BuildFailure, Built, Error, Rendering, World};
use crate::changeset::Build;
use crate::git::SshLogin;
use crate::kustomize::{Budget, MemoryLimit, Outside, Recipe, Share};
use crate::manifest::{Digest, Redactor};

use crate::helm::program::{self, Helm};
use crate::sops;
use crate::tree::{Memory, Tree};

/// How long a build that no owner holds on to is kept for its peers.
const UNUSED_LIFETIME: Duration = Duration::from_secs(300);

/// Everything that a build depends on, except the files.
#[derive(Clone)]
pub struct RenderInput {
    /// Equal only for equal recipes and keys, on the same source.
    pub key: Digest,
    /// Whose memory the result counts as.
    pub namespace: String,
    pub recipe: Recipe,
    pub keys: Option<Arc<sops::Keys>>,
    pub login: SshLogin,
    /// The variables that came from Secrets.
    pub secrets: Redactor,
    pub timeout: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    /// Resolve again the remote bases that are older than this, and retry a failure.
    Within(Duration),
    /// Ask nothing that was asked before.
    Any,
}

/// The latest build of one input. It stays cached while someone holds it.
#[derive(Default)]
pub struct Slot(tokio::sync::Mutex<Option<Cached>>);

struct Cached {
    built: Arc<Built>,
    /// The last tree that `built` was found to hold for.
    tree: Weak<dyn Tree>,
}

pub struct BuildCache {
    world: Arc<World>,
    slots: Mutex<Slots>,
    memory: Arc<MemoryLimit>,
    /// Held by the one large build that runs.
    large: Arc<tokio::sync::Mutex<()>>,
    renders: Turns,
}

struct Slots {
    by_key: HashMap<Digest, (Arc<Slot>, Instant)>,
    swept: Instant,
}

#[derive(Clone)]
struct Job {
    input: RenderInput,
    tree: Arc<dyn Tree>,
    max_age: Duration,
    fetches: Arc<Fetches>,
}

/// Stops a build that nobody waits for any more.
struct EndOnDrop(Arc<Budget>);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.0.end();
    }
}

impl BuildCache {
    pub fn new(world: World) -> Self {
        Self {
            memory: MemoryLimit::new(world.allowed().memory_mib),
            large: Arc::default(),
            renders: Turns::default(),
            world: Arc::new(world),
            slots: Mutex::new(Slots { by_key: HashMap::new(), swept: Instant::now() }),
        }
    }

    pub fn slot(&self, key: Digest) -> Arc<Slot> {
        let (mut slots, now) = (self.slots.lock(), Instant::now());
        if now - slots.swept > UNUSED_LIFETIME / 10 {
            slots.by_key.retain(|_, (slot, used)| {
                Arc::strong_count(slot) > 1 || now - *used < UNUSED_LIFETIME
            });
            slots.swept = now;
        }
        let (slot, used) = slots.by_key.entry(key).or_insert_with(|| (Arc::default(), now));
        *used = now;
        slot.clone()
    }

    /// Everyone who asks for the same input at once waits for one build.
    pub async fn build(
        &self,
        input: &RenderInput,
        tree: &Arc<dyn Tree>,
        freshness: Freshness,
    ) -> Arc<Built> {
        let slot = self.slot(input.key);
        let mut cached = slot.0.lock().await;
        let reusable = cached
            .as_ref()
            .filter(|cached| freshness == Freshness::Any || cached.built.result.is_ok());
        if let Some(cached) = reusable.filter(|cached| cached.is_for(tree))
            && (freshness == Freshness::Any || !cached.built.has_remote())
        {
            return cached.built.clone();
        }
        let earlier = reusable.map(|cached| cached.built.clone());
        let max_age = if let Freshness::Within(age) = freshness { age } else { Duration::MAX };
        let job =
            Job { input: input.clone(), tree: tree.clone(), max_age, fetches: Arc::default() };
        let built = match tokio::time::timeout(input.timeout, self.reuse_or_run(job, earlier)).await
        {
            Ok(Ok(built)) => built,
            Ok(Err(_)) => Built::unfinished("the build crashed".into()),
            Err(_) => Built::unfinished(format!(
                "the build did not end within {}s",
                input.timeout.as_secs()
            )),
        };
        *cached = Some(Cached { built: built.clone(), tree: Arc::downgrade(tree) });
        built
    }

    /// Tries with the share of a small build, and waits for its turn only if that is too little.
    async fn reuse_or_run(
        &self,
        job: Job,
        earlier: Option<Arc<Built>>,
    ) -> Result<Arc<Built>, JoinError> {
        let was_large = earlier.as_ref().is_some_and(|built| built.share == Share::Large);
        let first = self.attempt(&job, Share::Small, move |job, outside, budget| {
            let reused = earlier.and_then(|built| match built.holds_for(&*job.tree, outside) {
                true => Some(built),
                false => built.edited(&job.input, &*job.tree, outside, budget),
            });
            reused.or_else(|| {
                let built =
                    (!was_large).then(|| Built::new(&job.input, &*job.tree, outside, budget));
                built.filter(|_| budget.check().is_ok())
            })
        });
        if let Some(built) = first.await? {
            return Ok(built);
        }
        loop {
            let turn = self.large.clone().lock_owned().await;
            let large = self.attempt(&job, Share::Large, move |job, outside, budget| {
                let _turn = turn;
                Built::new(&job.input, &*job.tree, &job.fetches.without_waiting(outside), budget)
            });
            let built = large.await?;
            if let Some(remote) = job.fetches.take_missed() {
                self.attempt(&job, Share::Small, move |_, outside, _| outside.fetch(&remote).ok())
                    .await?;
            } else if built.inputs.is_some() || !self.drop_unused() {
                return Ok(built);
            }
        }
    }

    /// For a build that `key` alone decides. With `replaces`, it is made even if one is cached.
    pub(super) async fn keyed(
        &self,
        key: Digest,
        replaces: bool,
        make: impl Future<Output = Result<(Result<Arc<Build>, String>, Redactor), Error>>,
    ) -> Result<Rendering, Error> {
        let slot = self.slot(key);
        let mut cached = slot.0.lock().await;
        let built = match cached.as_ref().filter(|_| !replaces) {
            Some(cached) => cached.built.clone(),
            None => {
                let (result, secrets) = make.await?;
                let result =
                    result.map_err(|message| BuildFailure { message, missing_path: false });
                let built = Arc::new(Built::without_inputs(result, secrets));
                cached.insert(Cached { built, tree: Weak::<Memory>::new() }).built.clone()
            }
        };
        drop(cached);
        Ok(Rendering { built, slot })
    }

    /// Runs work that fetches nothing, within the limit on memory.
    pub(super) async fn within_limit<T: Send + 'static>(
        &self,
        work: impl Fn(&dyn Outside, &Budget) -> Result<T, String> + Send + Sync + 'static,
    ) -> Result<T, String> {
        let work = Arc::new(work);
        let attempt = |share, turn: Option<_>| {
            let (work, world, budget) =
                (work.clone(), self.world.clone(), Budget::new(&self.memory, share));
            tokio::task::spawn_blocking(move || {
                let _turn = turn;
                let result =
                    work(&world.view(Duration::MAX, Duration::ZERO, None, SshLogin::None), &budget);
                budget.check().map(|()| result)
            })
        };
        let result = match attempt(Share::Small, None).await {
            Ok(Err(_)) => attempt(Share::Large, Some(self.large.clone().lock_owned().await)).await,
            result => result,
        };
        result.map_err(|_| "the build crashed")?.map_err(|error| error.to_string())?
    }

    /// A `helm`, once it is its turn.
    pub(super) async fn helm(
        &self,
        timeout: Duration,
    ) -> Result<(Helm, Option<Turn>), program::Error> {
        let turn = self.renders.take().await.ok();
        let memory_mib = (self.world.allowed().memory_mib / 5 * 2).max(128);
        Ok((Helm::new(&self.world.scratch_dir(), timeout)?.within(memory_mib), turn))
    }

    /// Frees the results that were only kept for peers. Tells whether there were any.
    fn drop_unused(&self) -> bool {
        let slots = &mut self.slots.lock().by_key;
        let before = slots.len();
        slots.retain(|_, (slot, _)| Arc::strong_count(slot) > 1);
        slots.len() < before
    }

    async fn attempt<T: Send + 'static>(
        &self,
        job: &Job,
        share: Share,
        work: impl FnOnce(&Job, &dyn Outside, &Budget) -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        let (world, job) = (self.world.clone(), job.clone());
        let budget = EndOnDrop(Arc::new(Budget::new(&self.memory, share)));
        let shared = budget.0.clone();
        tokio::task::spawn_blocking(move || {
            let RenderInput { timeout, keys, login, .. } = &job.input;
            let outside = world.view(job.max_age, *timeout, keys.clone(), login.clone());
            work(&job, &job.fetches.through(&outside), &shared)
        })
        .await
    }

    /// Whether `built` would come out the same from `tree`. It blocks on reading the tree.
    pub fn holds_for(&self, built: &Built, tree: &dyn Tree) -> bool {
        !built.has_remote()
            && built.holds_for(
                tree,
                &self.world.view(Duration::MAX, Duration::ZERO, None, SshLogin::None),
            )
    }

    /// The digest of the slot's build, if it is good for `tree` too. It blocks on reading the tree.
    pub fn carry_over(&self, slot: &Slot, tree: &Arc<dyn Tree>) -> Option<Digest> {
        let mut cached = slot.0.try_lock().ok()?;
        let unchanged = cached.as_mut().filter(|cached| self.holds_for(&cached.built, &**tree))?;
        unchanged.tree = Arc::downgrade(tree);
        unchanged.built.result.as_ref().ok().map(|build| build.digest())
    }
}

impl Cached {
    fn is_for(&self, tree: &Arc<dyn Tree>) -> bool {
        // The weak reference keeps the address from being used again.
        std::ptr::addr_eq(self.tree.as_ptr(), Arc::as_ptr(tree))
    }
}
