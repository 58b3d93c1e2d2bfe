//! Finding a release's records, making sure that they are ours to write, and taking over what
//! another program has installed.

use std::sync::Arc;

use super::{ReleaseRun, ReleaseSpec};
use crate::changeset::{Build, Owner};
use crate::cluster::Error;
use crate::delivery::engine::{Intent, engine};
use crate::delivery::peers::Peers;
use crate::delivery::reason::OWNED_ELSEWHERE;
use crate::delivery::run::{Prepared, Run};
use crate::delivery::{OwnerObject, Problem, Session};
use crate::helm::record::{Action, MOVED, Revision, Stamp, Status};
use crate::helm::storage::Storage;
use crate::manifest::NamespacedName;
use crate::render::Release;
use crate::sync::{Connection, Engine, State};

impl<'a> ReleaseRun<'a> {
    pub(super) async fn open(
        run: Run<'a>,
        settings: &'a ReleaseSpec,
        connection: &'a Connection,
        state: State,
        session: &'a mut Session,
        place: &NamespacedName,
    ) -> Result<Self, Problem> {
        let watch = match connection.tracker() {
            Some(tracker) => tracker.helm_records(place, &run.delivery.owner).await,
            None => None,
        };
        let known = session
            .release
            .known
            .take()
            .filter(|(was, _)| was == place && session.has_used(connection));
        session.use_connection(connection, &run.delivery.ignore);
        let storage = Storage::open(&connection.client, place, watch, known.map(|it| it.1)).await;
        let storage = storage.map_err(|error| {
            Problem::from(error).about(format!("the records of the release {place}"))
        })?;
        Ok(Self {
            run,
            settings,
            release: &settings.release,
            connection,
            storage,
            state,
            session,
            secrets: Default::default(),
            pinned: None,
            wait: None,
        })
    }

    /// The objects of a revision. The latest that was asked for is kept.
    pub(super) async fn build_of(&mut self, revision: &Revision) -> Result<Arc<Build>, Problem> {
        if let Some(build) =
            self.session.release.build.clone().filter(|it| it.digest() == revision.digest)
        {
            return Ok(build);
        }
        let record = self.storage.read(revision).await?;
        let build = self.release.build(record, &self.secrets, self.run.env.builds()).await;
        let build = build.map_err(|why| {
            Problem::build(format!("revision {} of the release: {why}", revision.number))
        })?;
        Ok(self.session.release.build.insert(build).clone())
    }

    /// Two HelmReleases of one release would upgrade it in turns, for ever.
    pub(super) async fn refuse_rival(&self) -> Result<(), Problem> {
        let (env, us) = (self.run.env, &self.release.owner);
        let maker = self.storage.latest().and_then(|it| it.owner.clone()).map(Owner::helm_release);
        let place = &self.storage.place;
        let is_new_to_us =
            self.storage.latest().is_some() && self.release.last_storage().as_ref() != Some(place);
        let maker = match maker {
            // The records of another program name no owner.
            None if is_new_to_us => self.holder_of(place).await?,
            maker => maker,
        };
        let Some(maker) = maker.filter(|it| it != us) else { return Ok(()) };
        env.wake_on_change(&maker, us);
        if !env.owner(&maker).await?.is_some_and(|it| self.is_shared_with(&it, place)) {
            return Ok(());
        }
        let message = format!(
            "the release {} belongs to {maker}: delete that one, or set another spec.releaseName",
            self.storage.place
        );
        Err(Problem { reason: OWNED_ELSEWHERE, ..Problem::failed(message) })
    }

    /// Another HelmRelease whose status has the release at `place`, and that still names it.
    async fn holder_of(&self, place: &NamespacedName) -> Result<Option<Owner>, Problem> {
        let has_it = |other: &&OwnerObject| {
            let OwnerObject::HelmRelease(object) = other else { return false };
            let last = || Release::new(object).ok()?.last_storage();
            object.status.storage_namespace.as_deref() == Some(&place.namespace)
                && last().as_ref() == Some(place)
                && self.is_shared_with(other, place)
        };
        Ok(self
            .run
            .env
            .owners(self.run.began)
            .await?
            .objects
            .iter()
            .find(has_it)
            .map(OwnerObject::owner))
    }

    /// Whether another HelmRelease, which is there to stay, names the release at `place`.
    pub(super) fn is_shared_with(&self, other: &OwnerObject, place: &NamespacedName) -> bool {
        let OwnerObject::HelmRelease(object) = other else { return false };
        let cluster = |it: &Release| {
            it.spec.kube_config.clone().map(|config| (config, it.owner.key.namespace.clone()))
        };
        Release::new(object).is_ok_and(|theirs| {
            theirs.owner != self.release.owner
                && !object.meta.is_terminating()
                && (theirs.storage(), cluster(&theirs)) == (place.clone(), cluster(self.release))
        })
    }

    /// Brings the records along after a change of the release's name or of their namespace, so
    /// that nothing has to be uninstalled. The newest is copied first and deleted last.
    pub(super) async fn relocate(&mut self) -> Result<(), Problem> {
        let Some(place) = self.release.last_storage().filter(|it| *it != self.storage.place) else {
            return Ok(self.mark_as_moved().await?);
        };
        if self.holder_of(&place).await?.is_some() {
            return Ok(());
        }
        let mut old = Storage::list(&self.connection.client, &place).await?;
        let same =
            |a: &Revision, b: &Revision| (a.number, a.last_deployed) == (b.number, b.last_deployed);
        if self.storage.latest().zip(old.latest()).is_some_and(|(ours, theirs)| !same(ours, theirs))
        {
            return Err(Problem::failed(format!(
                "the release cannot move from {place} to {}, where there is another: uninstall one of them, or undo the change",
                self.storage.place
            )));
        }
        let is_renamed = place.name != self.storage.place.name;
        for revision in old.revisions.iter().rev() {
            if self.storage.revisions.iter().all(|it| it.number != revision.number) {
                let mut record = old.read(revision).await?;
                record.name = self.storage.place.name.to_string();
                let stamp = if is_renamed { Some(moved(revision)) } else { revision.stamp.clone() };
                self.storage.create(&record, stamp.as_ref(), &self.release.owner.key).await?;
            }
        }
        old.delete(|_| true).await?;
        Ok(self.mark_as_moved().await?)
    }

    /// For the revisions of another target namespace, unless the release is new to us.
    async fn mark_as_moved(&mut self) -> Result<(), Error> {
        let namespace = self.release.name().namespace;
        if self.release.last_storage().is_none() {
            return Ok(());
        }
        let left = self
            .storage
            .revisions
            .iter()
            .filter(|it| it.namespace != namespace && it.inputs() != Some(MOVED));
        for revision in Vec::from_iter(left.cloned()) {
            self.storage.update(&revision, |_, stamp| *stamp = Some(moved(&revision))).await?;
        }
        Ok(())
    }

    /// Gives us the objects of a revision that another program made, and of those before it that a
    /// failure has left in place.
    pub(super) async fn take_over(&mut self) -> Result<(), Problem> {
        let is_unlisted = self.release.object.status.inventory.is_none();
        let latest = self.storage.latest().filter(|it| it.stamp.is_none() || is_unlisted);
        let Some(latest) = latest.filter(|it| it.status != Status::Uninstalled).map(|it| it.digest)
        else {
            return Ok(());
        };
        if self.session.release.taken_over == Some(latest) {
            return Ok(());
        }
        let deployed = self.storage.revisions.iter().rposition(|it| it.status == Status::Deployed);
        let installed = self.storage.revisions[deployed.unwrap_or(0)..].to_vec();
        for revision in installed {
            let build = self.build_of(&revision).await?;
            let (prepared, mut state) = (self.prepared(build, false), self.state.clone());
            self.with_engine(&prepared, async |engine| {
                engine.take_over(&prepared.build, &mut state).await
            })
            .await?;
            self.state = state;
        }
        self.session.forget_writes();
        self.session.release.taken_over = Some(latest);
        Ok(())
    }

    /// For work that is no sync.
    pub(super) async fn with_engine<T>(
        &self,
        prepared: &Prepared,
        work: impl AsyncFnOnce(Engine<'_>) -> T,
    ) -> T {
        let Run { env, delivery, store, .. } = self.run;
        let peers = Peers::new(self.run, prepared, &self.state.record, self.session);
        let intent =
            Intent { env, delivery, store, build: &prepared.build, namespace: Default::default() };
        work(engine(delivery, self.connection, prepared.policy.clone(), &intent, &peers)).await
    }
}

fn moved(revision: &Revision) -> Stamp {
    Stamp {
        action: revision.action().unwrap_or(Action::Upgrade),
        inputs: Some(MOVED.into()),
        is_applied: false,
    }
}
