//! The first run of each Kustomization, as a preview in which all the others are known.

use chrono::Utc;
use futures::FutureExt;
use futures::future::{BoxFuture, ready};

use super::{Finding, Installation, Verdict};
use crate::api::kustomization::{SourceKind, Spec};
use crate::api::{Kustomization, Object};
use crate::changeset::apply::Claim;
use crate::changeset::{Action, Policy, Skip};
use crate::cli::local::{self, Books};
use crate::cluster::{Address, Client, Error};
use crate::controller::{Rendering, Standalone, Unbuilt};
use crate::health::Rules;
use crate::manifest::{NamespacedName, ObjectId};
use crate::sync::{ClusterId, Engine, HookSettings, Memory, Peers, Preview, Target, Wants};

/// For the dry runs of one Kustomization.
const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(600);

/// A Kustomization that builds, and whose cluster answers.
struct Candidate<'a> {
    object: &'a Object<Kustomization>,
    spec: Spec,
    rendering: Rendering,
    target: Target,
    /// `None` for the cluster that holds it.
    cluster: Option<ClusterId>,
}

pub async fn preview_all(
    client: &Client,
    objects: &[Object<Kustomization>],
    installation: &Installation,
) -> anyhow::Result<Vec<Finding>> {
    let (mut findings, mut candidates) = (Vec::new(), Vec::new());
    let home = ClusterId::read(client).await?;
    for (object, built) in objects.iter().zip(Standalone { client }.build_all(objects).await?) {
        match Candidate::new(client, &home, object, built, installation).await {
            Ok(candidate) => candidates.push(candidate),
            Err(finding) => findings.push(finding),
        }
    }
    for us in &candidates {
        let previewed = us.preview(client, &Others { us, candidates: &candidates, objects }).await;
        let failing = |error| Finding::new(us.object.id(), Verdict::Failing, error);
        findings.push(previewed.map_or_else(failing, |preview| us.finding(&preview)));
    }
    findings.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(findings)
}

impl<'a> Candidate<'a> {
    async fn new(
        client: &Client,
        home: &ClusterId,
        object: &'a Object<Kustomization>,
        built: Result<Rendering, Unbuilt>,
        installation: &Installation,
    ) -> Result<Self, Finding> {
        let finding =
            |verdict, why: &dyn std::fmt::Display| Finding::new(object.id(), verdict, why);
        let mut spec = object.spec.clone().map_err(|why| finding(Verdict::Unsupported, &why))?;
        let rendering = built.map_err(|why| match why {
            Unbuilt::Spec(_) => finding(Verdict::Unsupported, &why),
            // The address of an artifact works only inside the cluster.
            Unbuilt::Source(_) if spec.source_ref.kind != SourceKind::GitRepository => {
                finding(Verdict::Unchecked, &why)
            }
            _ => finding(Verdict::Failing, &why),
        })?;
        let named = spec.service_account_name.take().filter(|name| !name.is_empty());
        spec.service_account_name = named.or(installation.default_account().map(String::from));
        let connected = async {
            let client = local::connect(client, &object.meta.key(), &spec).await?;
            let cluster = match spec.kube_config {
                Some(_) => Some(ClusterId::read(&client).await?).filter(|it| !it.is_same(home)),
                None => None,
            };
            anyhow::Ok((Target { client, tracker: None }, cluster))
        };
        let (target, cluster) = connected.await.map_err(|why| finding(Verdict::Failing, &why))?;
        Ok(Self { object, spec, rendering, target, cluster })
    }

    async fn preview(&self, client: &Client, peers: &Others<'_>) -> anyhow::Result<Preview> {
        let books = Books::open(client, self.object.meta.key()).await?;
        let engine = Engine {
            target: &self.target,
            policy: Policy {
                prune: self.spec.prune,
                force: self.spec.force,
                approval: books.approval.clone(),
                ..local::policy(self.object.meta.key())
            },
            ignored: &self.rendering.ignored,
            default_namespace: None,
            build_was_applied: false,
            timeout: TIMEOUT,
            hook_settings: HookSettings {
                retry_after: TIMEOUT,
                asked_at: None,
                health: &Rules::default(),
                has_history: self.object.status.last_applied_revision.is_some(),
            },
            ledger: &books,
            peers,
        };
        Ok(engine.preview(&self.rendering.build, books.state()?, &mut Memory::default()).await)
    }

    fn finding(&self, Preview { report, hooks, .. }: &Preview) -> Finding {
        let is_blocked = |action: &Action| matches!(action, Action::Skip(Skip::OwnedElsewhere(_)));
        let mut changes = report.changes.clone();
        changes.retain(|it| is_blocked(&it.action) || !matches!(it.action, Action::Skip(_)));
        let fails = !report.failures.is_empty() || changes.iter().any(|it| is_blocked(&it.action));

        let mut lines: Vec<_> = report.failures.iter().map(ToString::to_string).collect();
        lines.extend(changes.iter().map(ToString::to_string));
        lines.extend(hooks.iter().map(|(event, id)| format!("{id} run as a {event} hook")));
        let when = match self.object.pause(Utc::now()) {
            Some(_) => "it is suspended; once resumed, its first run",
            None => "its first run",
        };
        let outcome = if lines.is_empty() { " changes nothing" } else { ":" };
        let heading = format!("{when} at {}{outcome}", self.rendering.revision);
        let lines = lines.iter().chain(&report.warnings).map(|line| format!("  {line}"));
        Finding {
            id: self.object.id(),
            verdict: if fails { Verdict::Failing } else { Verdict::Supported },
            details: [heading].into_iter().chain(lines).collect(),
        }
    }
}

struct Others<'a> {
    us: &'a Candidate<'a>,
    candidates: &'a [Candidate<'a>],
    objects: &'a [Object<Kustomization>],
}

impl Others<'_> {
    fn in_our_cluster(&self) -> impl Iterator<Item = &Candidate<'_>> {
        self.candidates.iter().filter(|other| {
            let is_same = match (&other.cluster, &self.us.cluster) {
                (Some(theirs), Some(ours)) => theirs.is_same(ours),
                (theirs, ours) => theirs == ours,
            };
            is_same && other.object.meta.uid != self.us.object.meta.uid
        })
    }

    /// One that does not build keeps what its inventory lists.
    fn claim_of(&self, owner: &NamespacedName, id: &ObjectId) -> Option<Claim> {
        let is_owner = |object: &Object<Kustomization>| object.meta.key() == *owner;
        let digest = if self.candidates.iter().any(|other| is_owner(other.object)) {
            let other = self.in_our_cluster().find(|other| is_owner(other.object))?;
            Some(other.rendering.build.find(id)?.digest)
        } else {
            let listed = self.objects.iter().find(|it| is_owner(it))?.status.parse_inventory();
            listed.ok()?.contains(id).then_some(None)?
        };
        Some(Claim::Kustomization(owner.clone(), digest))
    }
}

impl Peers for Others<'_> {
    fn claim<'a>(
        &'a self,
        owner: &'a NamespacedName,
        id: &'a ObjectId,
    ) -> BoxFuture<'a, Result<Claim, Error>> {
        ready(Ok(self.claim_of(owner, id).unwrap_or(Claim::None))).boxed()
    }

    fn wants<'a>(&'a self, objects: &'a [Address]) -> BoxFuture<'a, Result<Wants, Error>> {
        let heir = |id: ObjectId| {
            let other = self.in_our_cluster().find(|it| it.rendering.build.find(&id).is_some())?;
            Some((id, other.object.meta.key()))
        };
        let wanted_by = objects.iter().map(Address::id).filter_map(heir).collect();
        ready(Ok(Wants { wanted_by, broken_peer: None })).boxed()
    }
}
