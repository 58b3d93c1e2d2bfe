//! One run for one Plan: resolve, decide, record the slots, act, report.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::job::JobInput;
use super::{Controller, Watched, status};
use crate::api::plan::Status;
use crate::api::plan::rules;
use crate::api::{Object, Plan};
use crate::changeset::{Live, Permit};
use crate::cluster::events::{Event, Severity};
use crate::cluster::{Error, Mode, Resource};
use crate::controller::metrics::Subject;
use crate::controller::runtime::{Next, Reconciler, SOON};

use crate::delivery::Explanation;
use crate::manifest::{Digest, NamespacedName, Redactor};
use crate::node_upgrade::{
    Action, Decision, DesiredVersion, Mark, Node, Rules, Stage, decide, jobs_with_pods, plan_label,
};

/// A decision, with the nodes as they were when it was made.
struct Decided {
    decision: Decision,
    nodes: Vec<Arc<Watched>>,
}

/// An action that failed, and the node that it was for.
struct Failure {
    node: String,
    error: Error,
}

impl Reconciler for Controller {
    type Key = NamespacedName;

    fn subject(key: &NamespacedName) -> Subject {
        Subject::of::<Plan>(key)
    }

    fn is_mine(&self, key: &NamespacedName) -> bool {
        key.namespace == self.namespace && self.context.mine(&self.store, key).is_some()
    }

    async fn reconcile(self: Arc<Self>, key: NamespacedName) -> Result<Next, Error> {
        if self.upgrade_controller.is_active() {
            return Ok(Next::default());
        }
        if !self.sees_everything() {
            return Ok(Next::retry(SOON));
        }
        match self.store.get(&key) {
            Some(plan) if !self.context.is_mine(&plan.meta) => {}
            Some(plan) if key.namespace != self.namespace => self.refuse_stray(&plan).await?,
            Some(plan) => return self.roll(&plan).await,
            None if key.namespace == self.namespace => self.wind_down(&key).await?,
            None => {}
        }
        Ok(Next::default())
    }
}

impl Controller {
    async fn roll(&self, plan: &Arc<Object<Plan>>) -> Result<Next, Error> {
        let checked = rules::rules(plan).and_then(|rules| Ok((plan.spec.as_ref()?, rules)));
        let (spec, mut rules) = match checked {
            Ok(checked) => checked,
            Err(why) => {
                return self
                    .report(plan, status::invalid(&plan.status, &why))
                    .await
                    .map(|_| Next::default());
            }
        };
        let resolution = self.resolve(plan, spec, &rules).await;
        if let Ok(target) = &resolution.target {
            rules.awaited = self.awaited(plan, spec, target).await;
            rules.target = Some(target.clone());
        }
        // A channel can be slow, and the Plan may have changed meanwhile.
        if self.store.get(&rules.plan).is_none_or(|latest| !Arc::ptr_eq(&latest, plan)) {
            return Ok(Next::after(Duration::ZERO));
        }
        let decided = self.decide(&rules, &plan.status.applying);
        let causes = self.explain(plan, &decided.decision).await;
        let derive = |plan, error| {
            status::derive(plan, &resolution.target, &decided.decision, &causes.suffix, error)
        };

        let intent = derive(plan, None);
        let is_recorded = (&intent.applying, &intent.latest_hash)
            == (&plan.status.applying, &plan.status.latest_hash);
        let plan = if is_recorded { plan.clone() } else { self.report(plan, intent).await? };
        let failure = self.act(Some(&plan), &rules, &decided).await.err();
        let lasting = failure.as_ref().filter(|failure| !failure.error.is_conflict());
        let message = lasting.map(|Failure { node, error }| format!("{node}: {error}"));
        self.report(&plan, derive(&plan, message.as_deref())).await?;

        let poll = resolution.expires.map(|at| at.saturating_duration_since(Instant::now()));
        for cause in &causes.news {
            self.context
                .events
                .publish(&plan, Event::of_cause(cause, plan.status.latest_version.clone()))
                .await;
        }
        let next = Next::after(poll).or_at(decided.decision.expires()).or_after(causes.due);
        failure.map_or(Ok(next), |failure| Err(failure.error))
    }

    /// Looks into the Jobs that are under way: a refused Pod or a mount shows only in events.
    async fn explain(&self, plan: &Object<Plan>, decision: &Decision) -> Explanation {
        let jobs = decision.nodes.values().filter_map(|node| match &node.stage {
            Stage::Running { job, .. } => Some(Resource::JOB.at(&self.namespace, job).id()),
            _ => None,
        });
        let (jobs, key): (Vec<_>, _) = (jobs.collect(), plan.meta.key());
        let mut causes = self.causes.lock().remove(&key).unwrap_or_default();
        let subject = Digest::of_parts(jobs.iter().map(|job| job.name.as_bytes()));
        let explanation =
            causes.explain(&self.context.client, subject, &jobs, false, &Redactor::default()).await;
        self.causes.lock().extend((!jobs.is_empty()).then_some((key, causes)));
        explanation
    }

    /// Sees the nodes of a deleted Plan back into service.
    async fn wind_down(&self, key: &NamespacedName) -> Result<(), Error> {
        let rules = Rules::none(key.clone());
        let result = self.act(None, &rules, &self.decide(&rules, &[])).await;
        result.map_err(|failure| failure.error)
    }

    /// A Plan that has a hash is, or was, another controller's, and its status is left alone.
    async fn refuse_stray(&self, plan: &Arc<Object<Plan>>) -> Result<(), Error> {
        if plan.status.latest_hash.is_none() {
            let why =
                format!("holdfast runs only the Plans of --plan-namespace {}", self.namespace);
            self.report(plan, status::invalid(&plan.status, &why)).await?;
        }
        Ok(())
    }

    fn decide(&self, rules: &Rules, applying: &[String]) -> Decided {
        let (nodes, jobs, pods) = (self.nodes.all(), self.jobs.all(), self.pods.all());
        let pods: Vec<_> = pods.iter().map(Arc::as_ref).collect();
        let jobs = jobs_with_pods(&rules.plan.name, jobs.iter().map(Arc::as_ref), &pods);
        let decision = decide(rules, applying, &Watched::nodes(&nodes), &jobs, Utc::now());
        Decided { decision, nodes }
    }

    /// One node's failure holds up no other node that is under way.
    async fn act(
        &self,
        plan: Option<&Object<Plan>>,
        rules: &Rules,
        decided: &Decided,
    ) -> Result<(), Failure> {
        let mut first_failure = Ok(());
        for (name, progress) in &decided.decision.nodes {
            if let Some(action) = &progress.action {
                let result = self.perform(plan, rules, &decided.nodes, name, action).await;
                first_failure = first_failure
                    .and(result.map_err(|error| Failure { node: name.clone(), error }));
            }
        }
        first_failure
    }

    async fn perform(
        &self,
        plan: Option<&Object<Plan>>,
        rules: &Rules,
        nodes: &[Arc<Watched>],
        name: &str,
        action: &Action,
    ) -> Result<(), Error> {
        let watched = nodes.iter().find(|watched| watched.node.name == name);
        match (action, watched) {
            (Action::DeleteJob(job), _) => {
                let address = Resource::JOB.named(&job.meta.key());
                let permit = Permit::unless_protected(&Live::from(&job.meta), Utc::now())
                    .map_err(|why| Error::Invalid(why.in_the_way(&address.id())))?;
                self.context.client.delete(&address, &permit).await.map(drop)
            }
            (_, None) => Ok(()),
            (Action::CreateJob, Some(it)) => self.create_job(plan, rules, &it.node, nodes).await,
            (Action::Mark(mark), Some(it)) => {
                self.patch(it, it.node.patch(&rules.plan.name, Some(mark))).await
            }
            (Action::Unmark, Some(it)) => {
                self.patch(it, it.node.patch(&rules.plan.name, None)).await
            }
            (Action::Finish(mark), Some(it)) => self.finish(plan, &rules.plan.name, it, mark).await,
        }
    }

    async fn create_job(
        &self,
        plan: Option<&Object<Plan>>,
        rules: &Rules,
        node: &Node,
        nodes: &[Arc<Watched>],
    ) -> Result<(), Error> {
        let (Some(plan @ Object { meta, spec: Ok(spec), .. }), Some(target)) =
            (plan, &rules.target)
        else {
            return Ok(());
        };
        let (options, nodes) = (&self.context.options.plans, &Watched::nodes(nodes));
        let job = JobInput { meta, spec, rules, target, options, node, nodes }
            .job()
            .map_err(Error::Invalid)?;
        self.jobs.note(
            &self.context.client.create(&Resource::JOB, &self.namespace, &job, Mode::Write).await?,
        );
        self.announce(plan, "SyncJob", format!("upgrading {}", node.name), &target.version).await;
        Ok(())
    }

    async fn finish(
        &self,
        plan: Option<&Object<Plan>>,
        name: &str,
        watched: &Watched,
        mark: &Mark,
    ) -> Result<(), Error> {
        let done = DesiredVersion { version: mark.version.clone(), hash: mark.hash.clone() };
        let mut patch = watched.node.patch(name, None);
        let labels = &mut patch["metadata"]["labels"];
        let spec = plan.and_then(|plan| plan.spec.as_ref().ok());
        for (key, value) in spec.iter().flat_map(|spec| &spec.post_complete_labels) {
            labels[key] = rules::expand(value, &done).into();
        }
        labels[plan_label(name)] = json!(done.hash);
        self.patch(watched, patch).await?;
        if let Some(plan) = plan {
            self.announce(
                plan,
                "JobComplete",
                format!("upgraded {}", watched.node.name),
                &done.version,
            )
            .await;
        }
        Ok(())
    }

    /// It conflicts if the node has changed, so no other Plan's mark and no cordon is overlooked.
    async fn patch(&self, watched: &Watched, mut patch: Value) -> Result<(), Error> {
        patch["metadata"]["resourceVersion"] = json!(watched.resource_version);
        self.nodes.note(
            &self.context.client.patch(&Resource::NODE.at("", &watched.node.name), &patch).await?,
        );
        Ok(())
    }

    async fn announce(
        &self,
        plan: &Object<Plan>,
        reason: &'static str,
        what: String,
        version: &str,
    ) {
        let (message, revision) = (format!("{what} to {version}"), Some(version.into()));
        self.context
            .events
            .publish(plan, Event { severity: Severity::Normal, reason, message, revision })
            .await;
    }

    async fn report(
        &self,
        plan: &Arc<Object<Plan>>,
        status: Status,
    ) -> Result<Arc<Object<Plan>>, Error> {
        let written = self.store.write_status(plan, &status).await?;
        if let Some(event) = status::event(&plan.status, &status) {
            self.context.events.publish(plan, event).await;
        } else if let Some(failure) = status::event(&Default::default(), &status)
            .filter(|it| it.severity == Severity::Warning)
        {
            self.context.events.repeat(plan, &failure, &Default::default(), false);
        }
        Ok(written)
    }
}
