//! Moves the objects of a Helm release to a Kustomization, and deletes none of them.
//!
//! Helm deletes whatever its stored manifest lists, so the order matters: guard the objects,
//! retire the release, and only then adopt. Each step can be repeated, and is recorded once done.

mod adopt;
mod checks;
mod difference;
mod find;
mod guard;

pub mod operators;
mod plan;
mod planning;
mod progress;
mod retire;
mod undo;

use chrono::{TimeDelta, Utc};
pub use find::{Finder, kubeconfig_of};
use guard::Guard;

use operators::{APP, CHART, Operated};
pub use plan::{Detail, Plan};
pub use progress::{Driver, LABEL, Progress, Step, Stored, Subject, note};

use crate::changeset::{Build, Owner};
use crate::cluster::{self, Client, retrying};
use crate::delivery::{Delivery, InventoryStore};
use crate::helm::release::Corrupt;
use crate::manifest::{NamespacedName, ObjectId};
use crate::sync::State;

/// On a Kustomization: the releases that it may take over, as `helm/NAMESPACE/NAME`.
pub const ADOPT_FROM: &str = "holdfast.dev/adopt-from";
/// On a Kustomization: the digest of the fields that a migration may remove.
pub const APPROVE_MIGRATION: &str = "holdfast.dev/approve-migration";

/// An uninstall that waits in a pre-delete hook still deletes afterwards.
const GUARD_OUTLASTS: TimeDelta = TimeDelta::hours(1);
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error(transparent)]
    Corrupt(#[from] Corrupt),
    #[error("there is no Helm release {0}")]
    NoRelease(NamespacedName),
    #[error("{0}")]
    Refused(String),
    /// Someone else is at work, and the same attempt may well succeed later.
    #[error("{0}")]
    Busy(String),
    #[error(
        "the cluster does not enforce a ValidatingAdmissionPolicy, without which Helm could delete the objects"
    )]
    Unguarded,
}

impl Error {
    /// Whether the same attempt may well succeed in a moment.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Busy(_))
            || matches!(self, Self::Cluster(error) if error.is_transient())
    }
}

/// One release on its way to one Kustomization.
pub struct Migration<'a> {
    /// The cluster of the Kustomization and the App.
    pub home: &'a Client,
    /// The cluster of the release and the Chart.
    pub target: &'a Client,
    pub subject: Subject,
    pub to: NamespacedName,
    pub driver: Driver,
    /// Is told of each step when it is done.
    pub tell: &'a (dyn Fn(&str) + Sync),
}

/// What the Kustomization renders, and what it manages so far.
pub struct Destination<'a> {
    pub build: &'a Build,
    pub delivery: &'a Delivery,
    pub state: &'a mut State,
    pub store: &'a InventoryStore<'a>,
}

impl Migration<'_> {
    /// The progress so far, if the migration has begun and may go on.
    pub async fn resume(&self) -> Result<Option<Stored>, Error> {
        let stored = Stored::read(self.target, &self.subject.release).await?;
        match stored.as_ref().map(|stored| &stored.progress) {
            Some(progress) if progress.to != self.to || progress.step > Step::Finished => {
                Err(progress.refusal())
            }
            _ => Ok(stored),
        }
    }

    /// Carries out a plan that the user has accepted, up to the adoption of the objects.
    pub async fn take_over(
        &self,
        destination: &mut Destination<'_>,
        stored: Option<Stored>,
        accepted: Plan,
    ) -> Result<Stored, Error> {
        accepted.ensure_unblocked()?;
        let mut stored = stored.unwrap_or_else(|| Stored::new(&self.subject, &self.to));
        stored.progress.driver = self.driver;
        stored.backup.accepted.extend(accepted.removals());
        stored.back_up(&accepted);
        stored.reach(self.target, Step::Started).await?;
        if self.driver == Driver::Command {
            self.pause_operators().await?;
        }

        self.raise_guard(&stored, &accepted).await?;
        // Until the guard stood, Helm could still change the release.
        let plan = self.plan(destination, Some(&stored)).await?;
        plan.ensure_within(&accepted)?;
        stored.back_up(&plan);
        stored.reach(self.target, Step::Guarded).await?;
        (self.tell)(&format!("Backed up what Helm set on {} objects", plan.adopted.len()));

        let retired = retire::retire(self.target, &self.subject.release).await?;
        stored.reach(self.target, Step::Retired).await?;
        (self.tell)(&format!("Retired {retired} release Secrets: Helm no longer sees the release"));

        self.adopt(destination, &plan).await?;
        stored.progress.guard_until = Some(Utc::now() + GUARD_OUTLASTS);
        stored.reach(self.target, Step::Adopted).await?;
        (self.tell)(&format!("Adopted {} objects, each with its UID", plan.adopted.len()));
        Ok(stored)
    }

    /// Removes the App and the Chart. The controller deletes neither, and only lets go of one
    /// that the user has deleted.
    pub async fn remove_operators(&self, stored: &mut Stored) -> Result<(), Error> {
        let (mut all_gone, mut kept) = (true, Vec::new());
        for operated in self.operated() {
            if self.driver == Driver::Command {
                operated.pause().await?;
                kept.extend(operated.delete().await?.err().map(|why| (operated.id(), why)));
            }
            all_gone &= operated.let_go().await? || self.driver == Driver::Command;
        }
        if !all_gone {
            return Ok(());
        }
        // One that stays still names its values.
        if kept.is_empty() {
            operators::delete_leftovers(self.target, &self.subject).await?;
        }
        if let Err(error) = stored.reach(self.target, Step::Finished).await {
            // The controller sees a command's deletions too, and may have been quicker.
            let now = Stored::read(self.target, &self.subject.release).await?;
            *stored = now.filter(|it| it.progress.step == Step::Finished).ok_or(error)?;
        }
        for id in self.operated().map(|operated| operated.id()) {
            (self.tell)(&match kept.iter().find(|(other, _)| *other == id) {
                Some((_, why)) => {
                    format!("Left {id} in place and paused, since {why}. Do not remove its pause")
                }
                None => format!("Removed {id}"),
            });
        }
        Ok(())
    }

    /// What a command will do with the App and the Chart, a line each.
    pub async fn fate_of_operators(&self) -> Result<Vec<String>, Error> {
        let mut lines = Vec::new();
        for operated in self.operated() {
            let (kind, key) = (&operated.address.resource.kind, operated.id().namespaced_name());
            lines.push(match operated.read().await?.as_ref().map(operators::permit) {
                Some(Err(why)) => format!("{kind} {key} is paused, and stays, since {why}."),
                _ => format!("{kind} {key} is paused, and deleted at the end."),
            });
        }
        Ok(lines)
    }

    /// Removes the guard once it has stood for long enough.
    pub async fn lift_expired_guard(&self, stored: &mut Stored) -> Result<(), Error> {
        if stored.progress.guard_until.take_if(|until| *until <= Utc::now()).is_some() {
            self.guard().lift().await?;
            stored.reach(self.target, Step::Adopted).await?;
            (self.tell)("Removed the guard");
        }
        Ok(())
    }

    async fn pause_operators(&self) -> Result<(), Error> {
        for operated in self.operated() {
            operated.pause().await?;
            (self.tell)(&format!("Paused {}", operated.id()));
        }
        Ok(())
    }

    async fn raise_guard(&self, stored: &Stored, plan: &Plan) -> Result<(), Error> {
        let raised = self.guard().raise(&plan.guarded).await;
        // Only trying shows that a cluster stores policies and ignores them.
        if matches!(raised, Err(Error::Unguarded)) && stored.progress.step == Step::Started {
            self.abandon(stored).await?;
        }
        raised?;
        (self.tell)(&format!(
            "Guarded {} objects and the release against Helm",
            plan.guarded.len()
        ));
        Ok(())
    }

    fn owner(&self) -> Owner {
        Owner::kustomization(self.to.clone())
    }

    fn guard(&self) -> Guard<'_> {
        Guard { client: self.target, release: &self.subject.release, to: &self.to }
    }

    /// The App comes first: its operator can lift a Chart's pause.
    fn operated(&self) -> impl DoubleEndedIterator<Item = Operated<'_>> {
        let app = self.subject.app.as_ref().map(|key| APP.object(self.home, key));
        app.into_iter().chain(self.subject.chart.as_ref().map(|key| CHART.object(self.target, key)))
    }
}

/// How messages name a release: as [`ADOPT_FROM`] does.
pub fn release_id(release: &NamespacedName) -> ObjectId {
    ObjectId::new("", "helm", &release.namespace, &release.name)
}

/// The releases in a value of [`ADOPT_FROM`], which commas or white space set apart.
pub fn parse_adopt_from(value: &str) -> Result<Vec<NamespacedName>, String> {
    use crate::helm::release::is_name;
    let parse = |text: &str| match text.split('/').collect::<Vec<_>>()[..] {
        ["helm", namespace, name] if is_name(namespace) && is_name(name) => {
            Ok(NamespacedName::new(namespace, name))
        }
        _ => Err(format!("{ADOPT_FROM}: {text:?} is not helm/NAMESPACE/NAME")),
    };
    value.split([',', ' ', '\t', '\r', '\n']).filter(|text| !text.is_empty()).map(parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adopt_from_names_releases_and_nothing_else() {
        let releases = parse_adopt_from("helm/a/b, helm/c/d.e\n").unwrap();
        assert_eq!(releases, [NamespacedName::new("a", "b"), NamespacedName::new("c", "d.e")]);
        for bad in ["b", "helm/b", "app/a/b", "helm/a/", "helm/a/b/c", "helm/a/b=c"] {
            assert!(parse_adopt_from(bad).unwrap_err().contains(bad), "{bad}");
        }
    }
}
