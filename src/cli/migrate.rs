use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, bail};
use tokio::sync::OnceCell;

use super::{KubeFlags, block_on, terminal};
use crate::api::{Kustomization, Object};
use crate::changeset::{Build, Owner};
use crate::cluster::Client;
use crate::delivery::{
    self, Delivery, Direct, Environment, InventoryStore, OwnerObject, Sources, Writer,
};
use crate::render::Allowed;

use crate::manifest::NamespacedName;
use crate::migrate::{
    Destination, Driver, Error, Finder, Migration, Step, Stored, Subject, kubeconfig_of,
};
use crate::sync::Connection;

/// Move the objects of an App or a Helm release to a Kustomization, and delete none of them
///
/// Without --yes it only shows the plan. A migration backs up Helm's release records and hides them from
/// Helm. It also adds an admission policy, called the guard, which keeps a Helm command that is already
/// running from deleting the objects.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  holdfast migrate app/releases -n giantswarm --to platform/releases
  holdfast migrate flux
  holdfast migrate helm/web -n shop --to shop/web --yes")]
pub struct Args {
    /// What to migrate: app/NAME, helm/NAME, or a NAME of either; or flux, to check whether Flux can be taken over
    #[arg(value_name = "[KIND/]NAME", required_unless_present = "all")]
    subject: Option<String>,
    /// The Kustomization that has the objects in Git
    #[arg(long, value_name = "NAMESPACE/NAME")]
    to: Option<String>,
    /// Migrate each App of the namespace whose objects the Kustomization renders
    #[arg(long, conflicts_with = "subject", requires = "to")]
    all: bool,
    /// Carry the plan out, or go on with it [default: only show it]
    #[arg(short, long)]
    yes: bool,
    /// Give the objects back to Helm, and restore the App and the Chart
    #[arg(long, conflicts_with = "purge")]
    rollback: bool,
    /// Delete the backups and the admission policy of a finished migration. There is no rollback after it
    #[arg(long)]
    purge: bool,
}

struct Session<'a> {
    args: &'a Args,
    home: &'a Client,
    env: Direct<'a>,
    remote: Option<Connection>,
    to: Option<NamespacedName>,
    /// A rollback or a purge can do without it.
    kustomization: Option<Arc<Object<Kustomization>>>,
    rendering: OnceCell<Rendering>,
}

struct Rendering {
    delivery: Delivery,
    revision: String,
    build: Arc<Build>,
}

/// Whether a subject had anything to do with the Kustomization.
#[derive(PartialEq)]
enum Match {
    Yes,
    No,
}

pub fn run(args: Args, target: &KubeFlags) -> anyhow::Result<ExitCode> {
    if args.subject.as_deref() == Some("flux") {
        if args.to.is_some() || args.yes || args.is_ending() {
            bail!("migrate flux only checks, and takes no --to, --yes, --rollback or --purge");
        }
        return super::migrate_flux::run(target);
    }
    block_on(async {
        let home = target.connect().await?;
        let namespace = target.namespace(&home);
        let session = Session::open(&args, &home, namespace).await?;
        match &args.subject {
            Some(name) => _ = session.handle(session.find(name, namespace).await?).await?,
            None => session.handle_all(namespace).await?,
        }
        Ok(ExitCode::SUCCESS)
    })
}

/// `NAMESPACE/NAME`, or a name in `namespace`.
fn key(text: &str, namespace: &str) -> NamespacedName {
    let (namespace, name) = text.split_once('/').unwrap_or((namespace, text));
    NamespacedName::new(namespace, name)
}

fn tell(done: &str) {
    // A migration goes on whether or not anyone reads along.
    let _ = terminal::say(done);
}

impl Args {
    fn is_ending(&self) -> bool {
        self.rollback || self.purge
    }
}

impl<'a> Session<'a> {
    async fn open(args: &'a Args, home: &'a Client, namespace: &str) -> anyhow::Result<Self> {
        let to = args.to.as_ref().map(|text| key(text, namespace));
        let (mut kustomization, mut remote) = (None, None);
        let env = Direct::new(home, Sources::Announced, Allowed::ALL, &terminal::warning).await?;
        if let Some(owner) = to.clone().map(Owner::kustomization)
            && let Some(object) = env.owner(&owner).await?
        {
            if let Some(cluster) = object.cluster(&env.options).filter(|_| object.is_remote()) {
                let connected = async { delivery::connect(&env, &owner, &cluster?).await };
                remote = Some(connected.await.with_context(|| owner.to_string())?);
            }
            if let OwnerObject::Kustomization(object) = object {
                kustomization = Some(object);
            }
        }
        let session =
            Self { args, home, env, remote, to, kustomization, rendering: OnceCell::new() };
        if !args.is_ending() {
            session.kustomization()?;
        }
        Ok(session)
    }

    fn kustomization(&self) -> anyhow::Result<&Arc<Object<Kustomization>>> {
        let to = self.to.as_ref().context("name the Kustomization with --to NAMESPACE/NAME")?;
        let object = self.kustomization.as_ref().filter(|it| !it.meta.is_terminating());
        object.with_context(|| format!("there is no Kustomization {to}, or it is being deleted"))
    }

    /// A migration has the caller's rights, and not those of the Kustomization's account.
    fn target(&self) -> &Client {
        self.remote.as_ref().map_or(self.home, |it| &it.cluster.client)
    }

    fn finder(&self) -> Finder<'_> {
        let kubeconfig = self.kustomization.as_deref().and_then(kubeconfig_of);
        Finder { home: self.home, target: self.target(), kubeconfig }
    }

    async fn find(&self, name: &str, namespace: &str) -> anyhow::Result<Subject> {
        Ok(match name.split_once('/') {
            Some(("app", app)) => self.finder().app(&key(app, namespace)).await?,
            Some(("helm", release)) => self.finder().release(key(release, namespace)).await?,
            None => self.finder().app_or_release(key(name, namespace)).await?,
            _ => bail!("{name:?} is not NAME, app/NAME, helm/NAME or flux"),
        })
    }

    /// One App's failure does not stop the others.
    async fn handle_all(&self, namespace: &str) -> anyhow::Result<()> {
        if !self.args.is_ending() {
            self.rendering().await?;
        }
        let (mut matched, mut failed) = (0, 0);
        for subject in self.finder().all(namespace).await? {
            let name = subject.arguments();
            match self.handle(subject).await {
                Ok(Match::No) => continue,
                Ok(Match::Yes) => {}
                Err(error) => {
                    failed += 1;
                    terminal::warn(&format!("error: {name}: {error:#}"));
                }
            }
            matched += 1;
            tell("");
        }
        match (matched, failed) {
            (0, _) if self.args.is_ending() => {
                bail!("no App of namespace {namespace} has a migration to that Kustomization")
            }
            (0, _) => {
                bail!("the Kustomization renders the objects of no App of namespace {namespace}")
            }
            (_, 0) => Ok(()),
            _ => bail!("{failed} of {matched} Apps failed"),
        }
    }

    async fn handle(&self, subject: Subject) -> anyhow::Result<Match> {
        let stored = Stored::read(self.target(), &subject.release).await?;
        let progress = stored.as_ref().map(|stored| &stored.progress);
        let is_anothers = progress.filter(|it| self.to.as_ref().is_some_and(|to| *to != it.to));
        let to = progress
            .map(|it| &it.to)
            .or(self.to.as_ref())
            .filter(|_| stored.is_some() || !self.args.is_ending());
        let to = match (is_anothers, to) {
            (None, Some(to)) => to.clone(),
            _ if self.args.all => return Ok(Match::No),
            (Some(progress), _) => return Err(progress.refusal().into()),
            (None, None) => bail!(
                "Helm release {} has no migration: none has begun, or it was purged or rolled back",
                subject.release
            ),
        };
        let migration = Migration {
            home: self.home,
            target: self.target(),
            subject: progress.map_or(subject, |progress| progress.subject.clone()),
            to,
            driver: Driver::Command,
            tell: &tell,
        };
        match stored {
            Some(stored) if self.args.rollback => {
                migration.roll_back(stored).await?;
                tell(&format!(
                    "Helm release {} has its objects back. Kustomization {} stays suspended until holdfast resume.",
                    migration.subject.release, migration.to
                ));
            }
            Some(stored) if self.args.purge => migration.purge(stored).await?,
            _ => return self.advance(&migration).await,
        }
        Ok(Match::Yes)
    }

    async fn advance(&self, migration: &Migration<'_>) -> anyhow::Result<Match> {
        let mut stored = match migration.resume().await? {
            Some(stored) if stored.progress.step.has_adopted() => stored,
            stored => match self.take_over(migration, stored).await? {
                Ok(stored) => stored,
                Err(stopped) => return Ok(stopped),
            },
        };
        if self.args.yes && stored.progress.step == Step::Adopted {
            migration.remove_operators(&mut stored).await.with_context(|| stopped(migration))?;
        }
        let (state, advice) = (&stored.progress, stored.progress.advice());
        tell(&format!("Now {state}.\nNext: {advice}"));
        Ok(Match::Yes)
    }

    /// Shows the plan, and with `--yes` carries it out.
    async fn take_over(
        &self,
        migration: &Migration<'_>,
        stored: Option<Stored>,
    ) -> anyhow::Result<Result<Stored, Match>> {
        let rendering = self.rendering().await?;
        let Rendering { delivery, build, .. } = rendering;
        let store = InventoryStore::open(self.home, &delivery.owner, Writer::Migration).await?;
        let mut state = store.load().await?;
        // Without it, the controller would take the inventory for one of its own cluster.
        if let Some(remote) = &self.remote {
            state.record.target = Some(remote.cluster_id().await?.clone());
        }
        let mut destination = Destination { build, delivery, state: &mut state, store: &store };
        let is_optional = self.args.all && stored.is_none();
        let plan = match migration.plan(&destination, stored.as_ref()).await {
            Err(Error::NoRelease(_)) if is_optional => return Ok(Err(Match::No)),
            Ok(plan) if is_optional && plan.adopted.is_empty() => return Ok(Err(Match::No)),
            plan => plan?,
        };
        let release = &migration.subject.release;
        let mut lines = vec![
            format!("From: Helm release {release}, revision {}", plan.revision),
            format!("To:   Kustomization {}, at {}", migration.to, rendering.revision),
        ];
        lines.extend(stored.iter().map(|stored| format!("So far {}.", stored.progress)));
        lines.push(format!("\n{}", plan.describe(rendering.build.redactor())));
        lines.extend(migration.fate_of_operators().await?);
        terminal::say(&(lines.join("\n") + "\n"))?;
        plan.ensure_unblocked().context("the migration is blocked")?;
        if !self.args.yes {
            tell("Nothing was changed. Add --yes to carry this plan out.");
            return Ok(Err(Match::Yes));
        }
        match migration.take_over(&mut destination, stored, plan).await {
            Err(error @ Error::Unguarded) => Err(error.into()),
            outcome => Ok(Ok(outcome.with_context(|| stopped(migration))?)),
        }
    }

    async fn rendering(&self) -> anyhow::Result<&Rendering> {
        let object = self.kustomization()?;
        let render = || async {
            let delivery = OwnerObject::from(object.clone()).delivery(&self.env.options)?;
            let artifact = self.env.artifact(&delivery.source).await?;
            let build = delivery::render(&self.env, &delivery, &artifact).await?;
            anyhow::Ok(Rendering { delivery, revision: artifact.revision.clone(), build })
        };
        let built = self.rendering.get_or_try_init(render).await;
        built.with_context(|| format!("Kustomization {} does not build", object.meta.key()))
    }
}

fn stopped(migration: &Migration) -> String {
    let release = &migration.subject.release;
    format!("the migration of {release} stopped; run this again to resume it, or with --rollback")
}
