use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use clap::builder::NonEmptyStringValueParser;
use serde::Deserialize;
use serde_json::{Value, json};

use super::get::describe;
use super::install::{home, report};
use super::page::Page;
use super::{KubeFlags, block_on, local, terminal};
use crate::api::{
    Conditions, GitRepository, Interval, Kind, Kustomization, Object, OciRepository, SourceKind,
};
use crate::artifact::clean_path;
use crate::changeset::{Build, Desired, Pause, Policy};
use crate::cluster::{Client, Resource};
use crate::delivery::Causes;
use crate::delivery::reason::ARTIFACT_FAILED;
use crate::delivery::{self, Direct, OwnerObject, Sources};
use crate::install::{self, DEPLOYMENT, Existing, NAME, NAMESPACE, Shape};
use crate::manifest::{Digest, Manifest, NamespacedName, ObjectId, Redactor, some_of};
use crate::migrate::ADOPT_FROM;
use crate::render::Allowed;
use crate::source::SourceRef;
use crate::source::once::Revision;
use crate::view;

const POLL: Duration = Duration::from_millis(250);

/// Install holdfast, and have it manage its own installation from Git or from a registry
///
/// The path holds what `holdfast install --export` prints, and may hold anything else. An earlier
/// installation is taken over as it is. From then on an upgrade is a commit that changes the image.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  holdfast bootstrap --url https://git.example.com/fleet --branch main --path clusters/prod"
)]
pub struct Args {
    /// The Git repository, or the oci:// address of an artifact that flux push artifact has made
    #[arg(long)]
    url: String,
    /// The branch to follow [default: main]
    #[arg(long)]
    branch: Option<String>,
    /// The tag to follow, and no branch [default for oci://: latest]
    #[arg(long, conflicts_with_all = ["branch", "semver"])]
    tag: Option<String>,
    /// Follow the newest tag in this range, and no branch
    #[arg(long, value_name = "RANGE", conflicts_with = "branch")]
    semver: Option<String>,
    /// The folder to apply
    #[arg(long)]
    path: String,
    /// The Secret in holdfast's namespace that has the repository's credentials
    #[arg(long, value_name = "NAME")]
    secret_ref: Option<String>,
    /// For oci://, the Secret there that has a certificate authority to trust, or a client certificate
    #[arg(long, value_name = "NAME")]
    cert_secret_ref: Option<String>,
    /// For oci://, allow plain HTTP and any certificate
    #[arg(long)]
    insecure: bool,
    /// How often to look for a new revision
    #[arg(long, value_name = "DURATION", default_value = "1m")]
    interval: String,
    /// The image to run for as long as the path names none
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    image: Option<String>,
    /// Return at once, even where the path cannot be read yet or lacks holdfast's manifests
    #[arg(long)]
    no_wait: bool,
    /// How long to wait until the path is applied
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    timeout: String,
}

pub fn run(args: Args, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    let duration =
        |text: &str, flag| Interval(text.into()).positive(flag).map_err(anyhow::Error::msg);
    duration(&args.interval, "--interval")?;
    args.check()?;
    let (timeout, asked) = (duration(&args.timeout, "--timeout")?, home(kube)?);
    block_on(async {
        let client = kube.connect().await?;
        let home = install::home(&client, asked).await?;
        let (source, mut kustomization) = (args.source(&home), args.kustomization(&home));
        let mut manifests =
            Shape { image: args.image.clone(), ..Shape::default() }.manifests(&home)?;
        let build = match args.read_path(&client, &home).await {
            Ok(build) => Some(build),
            Err(error) if args.no_wait => {
                terminal::warn(&format!("warning: {error:#}"));
                None
            }
            Err(error) => return Err(error),
        };
        args.refuse_an_installation_without_oci(&client, &home).await?;
        args.refuse_a_switch_that_prunes(&client, &home, build.as_deref()).await?;
        if let Some(build) = &build {
            warn_of_foreign_objects(&client, build, &home).await?;
            manifests = as_git_has_them(manifests, build, &home)?;
            if let Some(release) = install::helm_release(&client, &home).await? {
                kustomization["metadata"]["annotations"] =
                    json!({ADOPT_FROM: format!("helm/{release}")});
            }
        }
        install::install(&client, &manifests, Existing::Leave, report).await?;
        let owners = [Manifest::new(source)?, Manifest::new(kustomization)?];
        install::install(&client, &owners, Existing::Update, report).await?;
        if !args.no_wait {
            let revision =
                wait(&client, &SourceRef::new(args.kind(), &home, NAME), timeout).await?;
            terminal::say(&format!("holdfast manages itself from {} at {revision}", args.path))?;
        }
        Ok(ExitCode::SUCCESS)
    })
}

impl Args {
    fn kind(&self) -> SourceKind {
        if self.url.starts_with("oci://") {
            SourceKind::OciRepository
        } else {
            SourceKind::GitRepository
        }
    }

    fn check(&self) -> anyhow::Result<()> {
        if self.kind() == SourceKind::OciRepository {
            ensure!(self.branch.is_none(), "a registry has no branches: use --tag or --semver");
        } else {
            ensure!(
                !self.insecure && self.cert_secret_ref.is_none(),
                "--insecure and --cert-secret-ref are only for an oci:// URL"
            );
        }
        Ok(())
    }

    fn source(&self, home: &str) -> Value {
        let reference = match (&self.semver, &self.tag, self.kind()) {
            (Some(range), ..) => json!({"semver": range}),
            (_, None, SourceKind::GitRepository) => {
                json!({"branch": self.branch.as_deref().unwrap_or("main")})
            }
            (_, tag, _) => json!({"tag": tag.as_deref().unwrap_or("latest")}),
        };
        let mut spec = json!({"url": self.url, "ref": reference, "interval": self.interval});
        let named = |name: &Option<String>| name.as_ref().map(|name| json!({"name": name}));
        let optional = json!({
            "secretRef": named(&self.secret_ref), "certSecretRef": named(&self.cert_secret_ref),
            "insecure": self.insecure.then_some(true),
        });
        json_patch::merge(&mut spec, &optional);
        own(&self.kind().into(), home, spec)
    }

    fn kustomization(&self, home: &str) -> Value {
        let source = json!({"kind": self.kind(), "name": NAME});
        own(
            &Resource::of::<Kustomization>(),
            home,
            json!({"sourceRef": source, "path": self.path, "prune": true, "interval": self.interval}),
        )
    }

    /// It would be left as it is, and could never fetch its own upgrade.
    async fn refuse_an_installation_without_oci(
        &self,
        client: &Client,
        home: &str,
    ) -> anyhow::Result<()> {
        let lacks_it = self.kind() == SourceKind::OciRepository
            && client.get_metadata(&DEPLOYMENT.at(home, NAME)).await?.is_some()
            && client
                .get_metadata(&Resource::CRD.at("", &Resource::from(self.kind()).crd_name()))
                .await?
                .is_none();
        ensure!(
            !lacks_it,
            "the holdfast in this cluster has no OCIRepository yet: upgrade it first, with its CRDs"
        );
        Ok(())
    }

    /// The wrong kubeconfig context is enough to point one cluster at another's path.
    async fn refuse_a_switch_that_prunes(
        &self,
        client: &Client,
        home: &str,
        build: Option<&Build>,
    ) -> anyhow::Result<()> {
        let key = NamespacedName::new(home, NAME);

        let Some(live) = client.get(&Resource::of::<Kustomization>().named(&key)).await? else {
            return Ok(());
        };
        let kind =
            SourceKind::deserialize(&live["spec"]["sourceRef"]["kind"]).unwrap_or(self.kind());
        let source = client.get(&Resource::from(kind).named(&key)).await?;
        let (url, path) = (source.as_ref().map(|it| &it["spec"]["url"]), &live["spec"]["path"]);
        let folder = |path: &str| clean_path(path).ok();
        let same_path = folder(path.as_str().unwrap_or_default()) == folder(&self.path);
        // In a registry, each site often has a tag of its own.
        let is_other_tag = kind == SourceKind::OciRepository
            && source
                .as_ref()
                .is_some_and(|it| it["spec"]["ref"] != self.source(home)["spec"]["ref"]);
        if same_path
            && (build.is_none() || (url.is_none_or(|url| *url == self.url) && !is_other_tag))
        {
            return Ok(());
        }
        let inventory = OwnerObject::Kustomization(Arc::new(Object::decode(&live)?)).inventory();
        let policy = Policy { home_namespace: home.into(), ..local::policy(key.clone()) };
        let mut leaving: Vec<_> = inventory.map_err(anyhow::Error::msg)?.ids().cloned().collect();
        leaving.retain(|id| {
            !policy.is_own_installation(id) && build.is_none_or(|it| it.find(id).is_none())
        });
        ensure!(
            leaving.is_empty(),
            "this cluster is bootstrapped from another repository, tag or path ({path}), and a switch \
             could prune {}. If that is what you want, edit the source and the \
             Kustomization {key} with kubectl",
            some_of(&leaving, 3)
        );
        Ok(())
    }

    /// What the path builds to, if holdfast is part of it. It changes nothing in the cluster.
    async fn read_path(&self, client: &Client, home: &str) -> anyhow::Result<Arc<Build>> {
        let env = Direct::new(client, Sources::Announced, Allowed::ALL, &terminal::warning).await?;
        let kustomization =
            OwnerObject::Kustomization(Arc::new(Object::decode(&self.kustomization(home))?));
        let artifact = env
            .once(Revision::Newest)
            .fetch_manifest(&self.source(home))
            .await
            .and_then(|stored| stored.artifact())
            .map_err(anyhow::Error::msg)?;
        let build =
            match delivery::render(&env, &kustomization.delivery(&env.options)?, &artifact).await {
                Err(problem) if problem.reason == ARTIFACT_FAILED => None,
                build => Some(build?),
            };
        let deployment = DEPLOYMENT.at(home, NAME).id();
        build.filter(|build| build.find(&deployment).is_some()).ok_or_else(|| {
            let path = self.path.trim_matches('/');
            let file = quoted(if path.is_empty() {
                "holdfast.yaml".into()
            } else {
                format!("{path}/holdfast.yaml")
            });
            let image = self.image.clone().map_or("IMAGE".into(), quoted);
            let namespace = if home == NAMESPACE { String::new() } else { format!(" -n {home}") };
            anyhow!(
                "the path {} lacks holdfast's manifests: it has no {deployment}. Commit and push \
                 this file, and list it in the folder's kustomization.yaml if there is one:\n  \
                 holdfast install --export{namespace} --image {image} > {file}\n\
                 Then run holdfast bootstrap again.",
                self.path
            )
        })
    }
}

fn own(resource: &Resource, home: &str, spec: Value) -> Value {
    let metadata = json!({"name": NAME, "namespace": home});
    json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": metadata, "spec": spec})
}

fn quoted(word: String) -> String {
    match word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c)) {
        true => word,
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

/// The first Pod is Git's already, with what it may mount, so the first sync restarts nothing.
fn as_git_has_them(
    built_in: Vec<Manifest>,
    build: &Build,
    home: &str,
) -> anyhow::Result<Vec<Manifest>> {
    let mounted = build.objects().iter().filter(|one| {
        one.id.namespace == home
            && (one.id.is_secret() || one.id.is("", "ConfigMap"))
            && one.flaw.is_none()
    });
    let mut manifests = Vec::new();
    for manifest in built_in {
        let id = manifest.id();
        let Some(rendered) = build.find(&id).cloned() else {
            manifests.push(manifest);
            continue;
        };
        if id.kind == DEPLOYMENT.kind {
            for one in mounted.clone() {
                manifests.push(Manifest::new(
                    Desired { id: one.id.clone(), rendered: one.clone() }.value(),
                )?);
            }
        }
        manifests.push(Manifest::new(Desired { id, rendered }.value())?);
    }
    Ok(manifests)
}

async fn warn_of_foreign_objects(client: &Client, build: &Build, home: &str) -> anyhow::Result<()> {
    let is_container = |id: &ObjectId| id.is_crd() || (id.is_namespace() && id.name == home);
    let containers = build.objects().iter().filter(|one| is_container(&one.id));
    for id in
        containers.filter(|one| !install::is_foreign(&one.id, &one.value())).map(|one| &one.id)
    {
        let resource = if id.is_crd() { Resource::CRD } else { Resource::NAMESPACE };
        if client
            .get(&resource.at("", &id.name))
            .await?
            .is_some_and(|live| install::is_foreign(id, &live))
        {
            let effect = if id.is_crd() { "" } else { ", which admits only restricted Pods" };
            terminal::warn(&format!(
                "warning: someone else installed {id}, and the path replaces it with holdfast's{effect}: \
                 remove it from the path to keep theirs"
            ));
        }
    }
    Ok(())
}

/// Returns the revision that was applied, and shows what stands in the way meanwhile.
async fn wait(client: &Client, source: &SourceRef, timeout: Duration) -> anyhow::Result<String> {
    let (began, mut shown) = (tokio::time::Instant::now(), String::new());
    let (own, mut causes) = ([DEPLOYMENT.named(&source.name).id()], Causes::default());
    loop {
        let obstacle = match progress(client, source).await {
            Ok(revision) => return Ok(revision),
            Err(obstacle) => obstacle,
        };
        if began.elapsed() >= timeout {
            let mut page = Page::new();
            describe::causes(&mut page, &view::causes::Causes::of(client, &own).await);
            page.print()?;
            bail!("the path was not applied within --timeout: {obstacle:#}");
        }
        let why = causes.explain(client, Digest::of(NAME), &own, false, &Redactor::default()).await;
        let obstacle = format!("{obstacle:#}{}", why.suffix);
        if obstacle != shown {
            terminal::warn(&format!("waiting: {obstacle}"));
            shown = obstacle;
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn progress(
    client: &Client,
    SourceRef { kind, name: key }: &SourceRef,
) -> anyhow::Result<String> {
    let source = match kind {
        SourceKind::OciRepository => {
            ready::<OciRepository>(client, key, |it| &it.conditions).await?
        }
        _ => ready::<GitRepository>(client, key, |it| &it.conditions).await?,
    };
    let applied = ready::<Kustomization>(client, key, |status| &status.conditions).await?;
    let fetched = source.artifact.map(|artifact| artifact.revision);
    let applied = applied.last_applied_revision.filter(|it| Some(it) == fetched.as_ref());
    applied.context("the latest revision is being applied")
}

async fn ready<K: Kind>(
    client: &Client,
    key: &NamespacedName,
    conditions: fn(&K::Status) -> &Conditions,
) -> anyhow::Result<K::Status> {
    let found = client.get(&Resource::of::<K>().named(key)).await?;
    let found = found.with_context(|| format!("{} {key} is gone", K::KIND))?;
    let object = Object::<K>::decode(&found)?;
    let is_paused = found["spec"]["suspend"] == true || Pause::of(&object.meta).is_some();
    let (id, conditions) = (object.id(), conditions(&object.status));
    match conditions
        .get(Conditions::READY)
        .filter(|it| it.observed_generation == object.meta.generation)
    {
        None if is_paused => bail!("{id} is paused: holdfast resume ends that"),
        None => bail!("holdfast has yet to report on {id}; is its Pod running?"),
        Some(ready) if !conditions.is_true(Conditions::READY) => bail!("{id}: {}", ready.message),
        Some(_) => Ok(object.status),
    }
}
