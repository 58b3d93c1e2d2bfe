//! The engine, run from a working copy: what `diff` and `apply` have in common.

mod ledger;
mod peers;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow, bail};
use chrono::{DateTime, Utc};
pub use ledger::Books;
pub use peers::Neighbours;
use serde_json::{Value, json};

use super::KubeFlags;
use super::build::WorkingCopy;
use super::pause::parse_duration;
use crate::api::kustomization::Spec;
use crate::api::{Kustomization, Object};
use crate::changeset::Policy;
use crate::cluster::Client;
use crate::controller::{PolicyRules, look_up_rules};
use crate::health::Rules;
use crate::manifest::{NamespacedName, Redactor};
use crate::sync::references::References;
use crate::sync::{self, Build, ClusterId, Engine, HookSettings, IgnoredFields, Ledger, State};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
/// That of a label's value.
const LONGEST_NAME: usize = 63;

#[derive(clap::Args, Clone)]
pub struct Options {
    #[command(flatten)]
    pub source: WorkingCopy,
    /// Who owns the objects: a Kustomization, or any name [default: that in --kustomization-file]
    #[arg(long, value_parser = parse_name)]
    pub name: Option<String>,
    /// Delete the objects that were applied under this name and have left the folder
    #[arg(long)]
    prune: bool,
    /// Recreate an object whose change the server accepts only as a create
    #[arg(long)]
    force: bool,
    /// How long the apply, each hook and each wait may take [default: the Kustomization's, or 5m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

/// One name at one cluster, as it stands now.
pub struct Session {
    pub books: Books,
    options: Options,
    spec: Spec,
    target: sync::Target,
    timeout: Duration,
    ignored: IgnoredFields,
    health: Rules,
    sync_policy: PolicyRules,
    home_namespace: String,
    began: DateTime<Utc>,
}

/// A build, and the values from Secrets that were substituted into it.
pub struct Rendering {
    pub build: Arc<Build>,
    pub secrets: Redactor,
}

impl Session {
    pub async fn open(
        options: &Options,
        target: &KubeFlags,
        client: &Client,
    ) -> anyhow::Result<Self> {
        let file = options.source.kustomization()?;
        let in_file = |field: &str| file.as_ref().and_then(|file| file["metadata"][field].as_str());
        let name = options.name.as_deref().or(in_file("name"));
        let name = name.context("say who owns the objects, with --name or --kustomization-file")?;
        let namespace = target.namespace.as_deref().or(in_file("namespace"));
        let owner = NamespacedName::new(namespace.unwrap_or(client.default_namespace()), name);

        let books = Books::open(client, owner.clone()).await?;
        let spec = match (&file, books.kustomization()) {
            (None, Some(live)) => live.spec.clone(),
            _ => spec_with_defaults(file.as_ref())?,
        };
        let spec = spec.map_err(|why| anyhow!("Kustomization {owner}: {why}"))?;
        let timeout = spec.timeout.as_ref().map(|given| given.positive("spec.timeout")).transpose();
        Ok(Self {
            target: sync::Target { client: connect(client, &owner, &spec).await?, tracker: None },
            timeout: options
                .timeout
                .or(timeout.map_err(anyhow::Error::msg)?)
                .unwrap_or(DEFAULT_TIMEOUT),
            ignored: IgnoredFields::compile(&spec.ignore).map_err(anyhow::Error::msg)?,
            health: Rules::compile(&spec.health_check_exprs).map_err(anyhow::Error::msg)?,
            sync_policy: sync_policy(&books).await,
            home_namespace: crate::install::presumed_home(client).await?,
            options: options.clone(),
            began: Utc::now(),
            books,
            spec,
        })
    }

    pub async fn build(&self) -> anyhow::Result<Rendering> {
        self.build_as(&self.books.owner, &self.spec, self.options.source.clone()).await
    }

    async fn build_as(
        &self,
        owner: &NamespacedName,
        spec: &Spec,
        source: WorkingCopy,
    ) -> anyhow::Result<Rendering> {
        let references =
            References { reader: &self.books.client, namespace: &owner.namespace, spec };
        let order = references.order(source.strict_substitutions, self.timeout).await?;
        let secrets = order.secrets.clone();
        let build =
            tokio::task::spawn_blocking(move || match source.build(order.recipe, order.keys) {
                Ok(manifests) => Ok(Arc::new(Build::new(manifests, order.secrets))),
                Err(error) => Err(anyhow!(order.secrets.redact(&format!("{error:#}")))),
            });
        Ok(Rendering { build: build.await??, secrets })
    }

    /// The stored state, which must be about the cluster that it is to be used on.
    pub async fn state(&self) -> anyhow::Result<State> {
        let mut state = self.books.state()?;
        let is_remote = self.spec.kube_config.is_some();
        if is_remote || state.record.target.is_some() {
            let cluster = ClusterId::read(&self.target.client).await?;
            if let Some(other) =
                state.record.target.as_ref().filter(|other| !other.is_same(&cluster))
            {
                bail!(
                    "the inventory of {} is about another cluster, {}",
                    self.books.owner,
                    other.server
                );
            }
            state.record.target = state.record.target.or(Some(cluster)).filter(|_| is_remote);
        }
        Ok(state)
    }

    pub fn engine<'a>(&'a self, ledger: &'a dyn Ledger, peers: &'a Neighbours<'a>) -> Engine<'a> {
        let (kustomization, owner) = (self.books.kustomization(), &self.books.owner);
        Engine {
            target: &self.target,
            policy: Policy {
                prune: self.options.prune || self.spec.prune,
                force: self.options.force || self.spec.force,
                allow_empty: self.sync_policy.allow_empty,
                max_deletions: self.sync_policy.max_deletions,
                approval: self.books.approval.clone(),
                home_namespace: self.home_namespace.clone(),
                ..policy(owner.clone())
            },
            ignored: &self.ignored,
            // The controller has none, and would not take over what it cannot place.
            default_namespace: kustomization.is_none().then_some(owner.namespace.as_str()),
            build_was_applied: false,
            timeout: self.timeout,
            hook_settings: HookSettings {
                retry_after: Duration::MAX,
                asked_at: Some(self.began),
                health: &self.health,
                has_history: kustomization
                    .is_none_or(|live| live.status.last_applied_revision.is_some()),
            },
            ledger,
            peers,
        }
    }
}

/// Only a policy's brakes count here. Without them the built-in ones still hold.
async fn sync_policy(books: &Books) -> PolicyRules {
    let Some(kustomization) = books.kustomization() else { return PolicyRules::default() };
    look_up_rules(&books.client, &kustomization.meta).await.unwrap_or_else(|error| {
        super::terminal::warn(&format!("warning: no SyncPolicy is taken into account: {error}"));
        PolicyRules::default()
    })
}

/// Prune is on, and all else is as by default.
pub fn policy(owner: NamespacedName) -> Policy {
    Policy {
        interval: DEFAULT_TIMEOUT,
        home_namespace: crate::install::NAMESPACE.into(),
        ..Policy::new(owner, Utc::now())
    }
}

/// A file may leave out what only a controller needs.
fn spec_with_defaults(file: Option<&Value>) -> anyhow::Result<Result<Spec, String>> {
    let source = json!({"kind": "GitRepository", "name": ""});
    let mut spec = json!({"interval": "1h", "prune": false, "sourceRef": source});
    file.iter()
        .map(|file| &file["spec"])
        .filter(|given| !given.is_null())
        .for_each(|given| json_patch::merge(&mut spec, given));
    Ok(Object::<Kustomization>::decode(&json!({"metadata": {}, "spec": spec}))?.spec)
}

/// The cluster and the identity that the spec asks for.
pub async fn connect(home: &Client, owner: &NamespacedName, spec: &Spec) -> anyhow::Result<Client> {
    let mut client = home.clone();
    if let Some(config) = &spec.kube_config {
        let secret = config.secret_ref.as_ref().context("spec.kubeConfig needs a secretRef")?;
        let references = References { reader: home, namespace: &owner.namespace, spec };
        let remote = Client::from_untrusted(&references.kubeconfig(secret).await?).await;
        client = remote.map_err(|why| references.bad_kubeconfig(secret, why))?;
    }
    Ok(match spec.service_account_name.as_deref().filter(|name| !name.is_empty()) {
        Some(account) => client.as_service_account(&owner.namespace, account),
        None => client,
    })
}

fn parse_name(name: &str) -> Result<String, String> {
    let is_word = |word: &str| {
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        !word.is_empty() && word.chars().all(is_allowed) && word.trim_matches('-') == word
    };
    if name.len() <= LONGEST_NAME && name.split('.').all(is_word) {
        return Ok(name.into());
    }
    Err(format!("a name has up to {LONGEST_NAME} lower-case letters, digits, hyphens and dots"))
}
