mod progress;
mod watch;

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::{Context as _, bail};
use chrono::Utc;
use futures::FutureExt;
use futures::future::BoxFuture;
use progress::Progress;
use watch::Saves;

use super::local::{Local, Options};
use super::{KubeFlags, block_on, terminal};
use crate::changeset::{Action, Change};
use crate::cluster::{Client, Error};
use crate::delivery::{
    self, Delivered, Delivery, Direct, InventoryStore, Mode, Observer, Session, WorkingCopy,
};
use crate::manifest::{Digest, ObjectId};
use crate::sync::Poller;

/// What a shell reports for a program that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

/// Apply a folder as the controller would, with no controller or CRD needed
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast apply ./clusters/dev --name dev --prune --wait")]
pub struct Args {
    #[command(flatten)]
    options: Options,
    /// Wait until every object is healthy
    #[arg(long)]
    wait: bool,
    /// Apply again whenever a file is saved
    #[arg(long)]
    watch: bool,
}

struct Applier<'a> {
    args: &'a Args,
    kube: &'a KubeFlags,
    client: &'a Client,
    session: Session,
    /// The build that was last applied in full.
    applied: Option<Digest>,
}

/// The person at the terminal, who may be saving files.
struct User<'a> {
    progress: Progress,
    saves: Option<&'a Saves>,
}

pub fn run(args: Args, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    block_on(async {
        // Any instant is a safe one to stop, so the work is simply dropped.
        tokio::select! {
            biased;
            _ = tokio::signal::ctrl_c() => {
                terminal::warn("Interrupted. Nothing is lost: run the same command again to go on.");
                Ok(ExitCode::from(INTERRUPTED))
            }
            code = apply(&args, kube) => code,
        }
    })
}

async fn apply(args: &Args, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    let client = kube.connect().await?;
    let mut applier =
        Applier { args, kube, client: &client, session: Session::default(), applied: None };
    if !args.watch {
        return applier.once(None).await.map(|()| ExitCode::SUCCESS);
    }
    applier.open().await?;
    let saves = Saves::watch(&args.options.source)?;
    let mut shown = None;
    loop {
        let error = applier.once(Some(&saves)).await.err().map(|error| format!("error: {error:#}"));
        if let Some(text) = &error {
            applier.applied = None;
            // Output that goes to a file in the working copy is a save too, and would never end.
            if error != shown {
                terminal::warn(text);
            }
        }
        shown = error;
        saves.next().await;
    }
}

impl<'a> Applier<'a> {
    async fn open(&self) -> anyhow::Result<Local<'a>> {
        let local = Local::open(&self.args.options, self.kube, self.client).await?;
        if let Some(live) = local.store.object() {
            let (owner, key) = (&local.owner, &local.owner.key);
            if live.meta().is_terminating() {
                bail!("{owner} is being deleted");
            } else if live.pause(Utc::now()).is_none() {
                bail!(
                    "{owner} is not paused, so its controller would undo this: \
                     first run holdfast pause kustomization/{} -n {}",
                    key.name,
                    key.namespace
                );
            }
        }
        Ok(local)
    }

    async fn once(&mut self, saves: Option<&Saves>) -> anyhow::Result<()> {
        saves.map(Saves::require_whole_files).transpose()?;
        let local = self.open().await?;
        let (mut env, delivery) = local.delivery().await?;
        if self.applied
            == Some(delivery::render(&env, &delivery, &local.artifact()).await?.digest())
        {
            return Ok(());
        }
        let user = User { progress: Progress::start(&local.owner.key), saves };
        env.observer = Some(&user);
        let (Delivered { mut report, connection, build, .. }, changes) =
            self.converge(&env, &delivery, &local.store, &user).await?;
        if self.args.wait && report.is_complete() {
            let inventory = report.state.inventory.ids();
            let present = inventory.filter(|id| changes.get(id).is_none_or(Action::is_write));
            let (poller, show) =
                (poller(&delivery, &connection.client), |it: &_| user.progress.wait(it));
            report.failures = poller.until_healthy(present.cloned().collect(), show).await?;
            report.redact(build.redactor());
        }
        user.progress.summarize(&report, &changes, build.objects().len())?;
        self.applied = Some(build.digest());
        Ok(())
    }

    /// Runs until nothing is left to wait for. Returns the last run, and what became of each object.
    async fn converge(
        &mut self,
        env: &Direct<'_>,
        delivery: &Delivery,
        store: &InventoryStore<'_>,
        user: &User<'_>,
    ) -> anyhow::Result<(Delivered, BTreeMap<ObjectId, Action>)> {
        let mut changes = BTreeMap::new();
        loop {
            let mut delivered =
                delivery::run(env, delivery, store, &mut self.session, Mode::Apply).await.result?;
            let report = &mut delivered.report;
            let stored = store.write(&report.state, |_| ()).await;
            // What kept the run from storing its intent has been reported already.
            stored.or_else(|error| if report.failures.is_empty() { Err(error) } else { Ok(()) })?;
            for Change { id, action } in
                report.changes.drain(..).filter(|it| !it.action.is_routine())
            {
                changes.entry(id).or_insert(action);
            }
            let Some(waiting) = &report.waiting else { return Ok((delivered, changes)) };
            user.progress.wait(waiting);
            let is_superseded = async {
                match user.saves {
                    Some(saves) => saves.pending().await,
                    None => std::future::pending().await,
                }
            };
            let poller = poller(delivery, &delivered.connection.client);
            tokio::select! {
                ended = poller.wait_out(waiting) => ended.with_context(|| waiting.to_string())?,
                () = is_superseded => bail!("a file was saved while {waiting}"),
            }
        }
    }
}

fn poller<'a>(delivery: &'a Delivery, client: &'a Client) -> Poller<'a> {
    Poller { client, rules: &delivery.health.rules, timeout: delivery.timeout }
}

impl Observer for User<'_> {
    fn progress(&self, news: &dyn std::fmt::Display) {
        self.progress.line(&news.to_string());
    }

    fn before_deleting(&self) -> BoxFuture<'_, Result<(), Error>> {
        async move {
            match self.saves {
                Some(saves) if !saves.have_settled().await => {
                    Err(Error::Invalid("nothing is deleted while files are being saved".into()))
                }
                _ => Ok(()),
            }
        }
        .boxed()
    }
}
