mod progress;
mod watch;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::OnceLock;

use anyhow::{Context as _, bail};
use chrono::Utc;
use futures::FutureExt;
use futures::future::BoxFuture;
use progress::Progress;
use watch::Saves;

use super::local::{Books, Neighbours, Options, Session};
use super::{KubeFlags, block_on, terminal};
use crate::changeset::managers::MANAGER;
use crate::changeset::{Action, Cause, Change, Desired, body};
use crate::cluster::{Client, Error, Mode, Resource};
use crate::manifest::{Digest, ObjectId};
use crate::sync::{Build, Ledger, Memory, Report, State};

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
    client: Client,
    memory: Memory,
    /// The build that was last applied in full.
    applied: Option<Digest>,
}

/// The books, for a sync that someone is looking at.
struct Attended<'a> {
    books: &'a Books,
    build: &'a Build,
    progress: &'a Progress,
    saves: Option<&'a Saves>,
    /// The record's Namespace, if it had to be created ahead of the sync.
    home: OnceLock<Change>,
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
    let mut applier = Applier { args, kube, client, memory: Memory::default(), applied: None };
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

impl Applier<'_> {
    async fn open(&self) -> anyhow::Result<Session> {
        let session = Session::open(&self.args.options, self.kube, &self.client).await?;
        if let Some(live) = session.books.kustomization() {
            let (name, namespace) = (&live.meta.name, &live.meta.namespace);
            if live.meta.is_terminating() {
                bail!("Kustomization {namespace}/{name} is being deleted");
            } else if live.pause(Utc::now()).is_none() {
                bail!(
                    "Kustomization {namespace}/{name} is not paused, so its controller would undo this: \
                     first run holdfast pause kustomization/{name} -n {namespace}"
                );
            }
        }
        Ok(session)
    }

    async fn once(&mut self, saves: Option<&Saves>) -> anyhow::Result<()> {
        saves.map(Saves::require_whole_files).transpose()?;
        let session = self.open().await?;
        let build = session.build().await?.build;
        if self.applied == Some(build.digest()) {
            return Ok(());
        }
        let progress = Progress::start(&session.books.owner);
        let ledger = Attended {
            books: &session.books,
            build: &build,
            progress: &progress,
            saves,
            home: OnceLock::new(),
        };
        let peers = Neighbours::new(&session, &build);
        let (mut report, changes) = self.converge(&session, &ledger, &peers).await?;
        if self.args.wait && report.is_complete() {
            let inventory = report.state.inventory.0.keys();
            let present = inventory.filter(|id| changes.get(id).is_none_or(Action::is_write));
            let engine = session.engine(&ledger, &peers);
            report.failures =
                engine.until_healthy(present.cloned().collect(), |it| progress.wait(it)).await?;
            report.redact(build.redactor());
        }
        progress.summarize(&report, &changes, build.objects().len())?;
        self.applied = Some(build.digest());
        Ok(())
    }

    /// Syncs until nothing is left to wait for. Returns the last report, and what became of each object.
    async fn converge(
        &mut self,
        session: &Session,
        ledger: &Attended<'_>,
        peers: &Neighbours<'_>,
    ) -> anyhow::Result<(Report, BTreeMap<ObjectId, Action>)> {
        let (mut state, mut changes) = (session.state().await?, BTreeMap::new());
        loop {
            let engine = session.engine(ledger, peers);
            let mut report = engine.sync(ledger.build, state, &mut self.memory).await;
            let stored = session.books.commit(&report.state).await;
            // What kept the sync from storing its intent has been reported already.
            stored.or_else(|error| if report.failures.is_empty() { Err(error) } else { Ok(()) })?;
            for Change { id, action } in
                ledger.home.get().cloned().into_iter().chain(report.changes.drain(..))
            {
                changes.entry(id).or_insert(action);
            }
            let Some(waiting) = &report.waiting else { return Ok((report, changes)) };
            ledger.progress.wait(waiting);
            let is_superseded = async {
                match ledger.saves {
                    Some(saves) => saves.pending().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                ended = engine.wait_out(waiting) => ended.with_context(|| waiting.to_string())?,
                () = is_superseded => bail!("a file was saved while {waiting}"),
            }
            state = report.state;
        }
    }
}

impl Attended<'_> {
    /// The record goes ahead of everything, except for the Namespace that it is kept in.
    async fn create_home(&self) -> Result<(), Error> {
        let Books { client, owner, .. } = self.books;
        let address = Resource::NAMESPACE.at("", &owner.namespace);
        let id = address.id();
        let Some(rendered) = self.build.find(&id).cloned() else { return Ok(()) };
        if client.get_metadata(&address).await?.is_none() {
            let mut body = body::labelled(&Desired { id: id.clone(), rendered }, owner);
            body::require(&mut body, None);
            client.apply(&address, &body, MANAGER, Mode::Write).await?;
            self.progress(
                self.home.get_or_init(|| Change { id, action: Action::Create(Cause::Revision) }),
            );
        }
        Ok(())
    }
}

impl Ledger for Attended<'_> {
    fn save<'a>(&'a self, state: &'a State) -> BoxFuture<'a, Result<(), Error>> {
        async move {
            if self.books.save(state).await.is_ok() {
                return Ok(());
            }
            self.create_home().await?;
            self.books.save(state).await
        }
        .boxed()
    }

    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>> {
        async move {
            if let Some(saves) = self.saves
                && !saves.have_settled().await
            {
                return Err(Error::invalid(
                    "nothing is deleted while files are being saved".into(),
                ));
            }
            self.books.confirm().await
        }
        .boxed()
    }

    fn progress(&self, news: &dyn std::fmt::Display) {
        self.progress.line(&news.to_string());
    }
}
