//! Giant Swarm's app platform: app-operator turns an App into a Chart, and chart-operator turns
//! the Chart into a Helm release.
//!
//! Both look at their pause before they look at a deletion. So a paused object that is deleted
//! stays until its finalizer is removed, and lifting its pause would uninstall the release.

use serde_json::{Value, json};

use super::{Error, Subject, retrying};
use crate::changeset::deletion::Protected;
use crate::changeset::{Live, Permit};
use crate::cluster::secret::secret_data;
use crate::cluster::{self, Address, Client, Filter, Mode, Resource, Verification};
use crate::manifest::{NamespacedName, ObjectId};

const GROUP: &str = "application.giantswarm.io";
const CHART_NAMESPACE: &str = "giantswarm";
const CLUSTER_LABEL: &str = "giantswarm.io/cluster";

pub struct Operator {
    pub resource: Resource,
    pub pause: &'static str,
    finalizer: &'static str,
}

pub static APP: Operator = Operator {
    resource: Resource::namespaced(GROUP, "v1alpha1", "App", "apps"),
    pause: "app-operator.giantswarm.io/paused",
    finalizer: "operatorkit.giantswarm.io/app-operator-app",
};

pub static CHART: Operator = Operator {
    resource: Resource::namespaced(GROUP, "v1alpha1", "Chart", "charts"),
    pause: "chart-operator.giantswarm.io/paused",
    finalizer: "operatorkit.giantswarm.io/chart-operator-chart",
};

/// What an App and a Chart have in common.
#[derive(Clone, Debug, PartialEq)]
pub struct OperatorState {
    pub key: NamespacedName,
    pub paused: bool,
    pub terminating: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct App {
    pub state: OperatorState,
    pub chart: NamespacedName,
    /// The Secret with the kubeconfig of the Chart's cluster, if that is another one.
    pub kubeconfig: Option<NamespacedName>,
    /// Where the release is installed.
    namespace: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Chart {
    pub state: OperatorState,
    pub release: NamespacedName,
    /// The App that its annotations name.
    pub app: Option<NamespacedName>,
}

/// An App or a Chart in its cluster.
pub struct Operated<'a> {
    pub operator: &'static Operator,
    pub client: &'a Client,
    pub address: Address,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn key_of(value: &Value) -> NamespacedName {
    NamespacedName::new(text(&value["namespace"]), text(&value["name"]))
}

impl Operator {
    pub fn object<'a>(&'static self, client: &'a Client, key: &NamespacedName) -> Operated<'a> {
        Operated { operator: self, client, address: self.resource.named(key) }
    }

    /// The operators know no other spelling of the pause.
    pub fn state(&self, object: &Value) -> OperatorState {
        let metadata = &object["metadata"];
        OperatorState {
            key: key_of(metadata),
            paused: metadata["annotations"][self.pause] == "true",
            terminating: !metadata["deletionTimestamp"].is_null(),
        }
    }

    /// There are none in a cluster that lacks the kind.
    pub async fn list(
        &self,
        client: &Client,
        namespace: &str,
    ) -> Result<Vec<Value>, cluster::Error> {
        match client.list(&self.resource, &Filter::default().within(namespace)).await {
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            listed => listed,
        }
    }

    /// What is left to do for an object that is not paused.
    pub fn missing_pause(&self, state: &OperatorState) -> Option<String> {
        let (kind, key) = (&self.resource.kind, &state.key);
        (!state.paused).then(|| format!("{}: \"true\" on {kind} {key}", self.pause))
    }
}

impl App {
    pub fn parse(object: &Value) -> Self {
        let (state, config) = (APP.state(object), &object["spec"]["kubeConfig"]);
        let is_remote = config["inCluster"] != true;
        let mut name = state.key.name.as_str();
        if is_remote {
            let label = object["metadata"]["labels"][CLUSTER_LABEL].as_str();
            let cluster = label.unwrap_or(&state.key.namespace);
            name = name.strip_prefix(&format!("{cluster}-")).unwrap_or(name);
            name = name.strip_suffix(&format!("-{cluster}")).unwrap_or(name);
        }
        Self {
            chart: NamespacedName::new(CHART_NAMESPACE, name),
            kubeconfig: is_remote.then(|| key_of(&config["secret"])),
            namespace: text(&object["spec"]["namespace"]).into(),
            state,
        }
    }

    /// Whether it is the App of `chart`, which is in the cluster that `kubeconfig` reaches.
    pub fn installs(&self, chart: &Chart, kubeconfig: Option<&NamespacedName>) -> bool {
        match &chart.app {
            Some(app) => *app == self.state.key,
            None => {
                self.chart == chart.state.key
                    && self.namespace == chart.release.namespace
                    && self.kubeconfig.as_ref() == kubeconfig
            }
        }
    }

    /// The Chart's cluster, if that is another one.
    pub async fn remote(&self, home: &Client) -> Result<Option<Client>, Error> {
        let Some(key) = &self.kubeconfig else { return Ok(None) };
        let app = &self.state.key;
        let refuse = |why: String| {
            Error::Refused(format!("the kubeconfig of App {app}, Secret {key}: {why}"))
        };
        let secret =
            home.get(&Resource::SECRET.named(key)).await.map_err(|it| refuse(it.to_string()))?;
        let data = secret_data(&secret.ok_or_else(|| refuse("it does not exist".into()))?);
        let text = ["kubeConfig", "value"].iter().find_map(|key| data.get(*key));
        let text = text.ok_or_else(|| refuse("it has no key kubeConfig or value".into()))?;
        Client::from_untrusted(text, Verification::UnlessKubeconfigSkips)
            .await
            .map(Some)
            .map_err(|error| refuse(error.to_string()))
    }
}

impl Chart {
    pub fn parse(object: &Value) -> Self {
        let noted = |name: &str| {
            object["metadata"]["annotations"][format!("chart-operator.giantswarm.io/app-{name}")]
                .as_str()
        };
        Self {
            state: CHART.state(object),
            release: key_of(&object["spec"]),
            app: noted("namespace")
                .zip(noted("name"))
                .map(|(at, name)| NamespacedName::new(at, name)),
        }
    }

    /// The one that installs `release`.
    pub async fn of(
        client: &Client,
        release: &NamespacedName,
    ) -> Result<Option<Self>, cluster::Error> {
        let charts = CHART.list(client, CHART_NAMESPACE).await?;
        Ok(charts.iter().map(Self::parse).find(|chart| chart.release == *release))
    }

    pub fn subject(&self, app: Option<&App>) -> Subject {
        Subject {
            release: self.release.clone(),
            app: app.map(|app| app.state.key.clone()),
            chart: Some(self.state.key.clone()),
        }
    }
}

impl Operated<'_> {
    pub fn id(&self) -> ObjectId {
        self.address.id()
    }

    pub async fn read(&self) -> Result<Option<Value>, cluster::Error> {
        self.client.get(&self.address).await
    }

    pub async fn pause(&self) -> Result<(), cluster::Error> {
        self.set_pause("true".into()).await
    }

    /// An object that is being deleted stays paused.
    pub async fn unpause(&self) -> Result<(), cluster::Error> {
        self.set_pause(Value::Null).await
    }

    async fn set_pause(&self, value: Value) -> Result<(), cluster::Error> {
        self.edit(|object| {
            let OperatorState { paused, terminating, .. } = self.operator.state(object);
            let changes = if value.is_null() { paused && !terminating } else { !paused };
            changes.then(|| json!({"annotations": {self.operator.pause: value}}))
        })
        .await
    }

    pub async fn delete(&self) -> Result<Result<(), Protected>, cluster::Error> {
        delete(self.client, &self.address).await
    }

    /// Removes the operator's finalizer from a deleted object. Tells whether the object is gone.
    pub async fn let_go(&self) -> Result<bool, cluster::Error> {
        self.edit(|object| {
            let all = object["metadata"]["finalizers"].as_array()?;
            let others: Vec<_> = all.iter().filter(|it| *it != self.operator.finalizer).collect();
            let is_held = self.operator.state(object).terminating && others.len() < all.len();
            is_held.then(|| json!({"finalizers": others}))
        })
        .await?;
        Ok(self.read().await?.is_none())
    }

    /// Brings back an object that was deleted, paused.
    pub async fn restore(&self, saved: &Value) -> Result<(), Error> {
        if self.let_go().await? {
            let mut object = saved.clone();
            let pause = json!({"metadata": {"annotations": {self.operator.pause: "true"}}});
            json_patch::merge(&mut object, &pause);
            recreate(self.client, &self.address, object).await?;
        }
        match self.read().await?.is_some_and(|it| self.operator.state(&it).terminating) {
            true => Err(Error::Busy(format!("{} is still held by a finalizer", self.id()))),
            false => Ok(()),
        }
    }

    /// Patches the metadata with what `change` makes of the object, if that exists.
    async fn edit(&self, change: impl Fn(&Value) -> Option<Value>) -> Result<(), cluster::Error> {
        retrying(|| async {
            let Some(object) = self.read().await? else { return Ok(()) };
            let Some(mut metadata) = change(&object) else { return Ok(()) };
            metadata["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
            match self.client.patch(&self.address, &json!({"metadata": metadata})).await {
                Err(error) if !error.is_not_found() => Err(error),
                _ => Ok(()),
            }
        })
        .await
    }
}

/// Where app-operator puts the values of a Chart.
fn leftover_addresses(subject: &Subject) -> Vec<Address> {
    let Some(chart) = &subject.chart else { return Vec::new() };
    let app = subject.app.as_ref().filter(|app| app.name != chart.name);
    let of = |owner: &NamespacedName| {
        [(Resource::CONFIG_MAP, "values"), (Resource::SECRET, "secrets")].map(|(resource, end)| {
            resource.at(&chart.namespace, &format!("{}-chart-{end}", owner.name))
        })
    };
    app.into_iter().chain([chart]).flat_map(of).collect()
}

/// One that a Kustomization or a release manages, or that is kept, is no leftover.
pub async fn leftovers(
    client: &Client,
    subject: &Subject,
) -> Result<Vec<(Address, Value)>, cluster::Error> {
    let is_left_over = |object: &Value| {
        let live = Live::parse(object);
        live.owner.is_none() && live.helm_release.is_none() && permit(object).is_ok()
    };
    let mut found = Vec::new();
    for address in leftover_addresses(subject) {
        found.extend(client.get(&address).await?.filter(is_left_over).map(|it| (address, it)));
    }
    Ok(found)
}

pub async fn delete_leftovers(client: &Client, subject: &Subject) -> Result<(), cluster::Error> {
    for (address, object) in leftovers(client, subject).await? {
        delete_seen(client, &address, &object["metadata"]).await?;
    }
    Ok(())
}

pub async fn restore_leftovers(
    client: &Client,
    subject: &Subject,
    saved: &[Value],
) -> Result<(), cluster::Error> {
    for address in leftover_addresses(subject) {
        let is_it = |object: &&Value| object["metadata"]["name"] == address.name.as_str();
        if let Some(object) = saved.iter().find(is_it) {
            recreate(client, &address, object.clone()).await?;
        }
    }
    Ok(())
}

/// Creates a saved object, unless there is one of its name.
async fn recreate(client: &Client, address: &Address, saved: Value) -> Result<(), cluster::Error> {
    let mut object = crate::sync::content(saved);
    let deletion = json!({"deletionTimestamp": null, "deletionGracePeriodSeconds": null});
    json_patch::merge(&mut object, &json!({"metadata": deletion}));
    match client.create(&address.resource, &address.namespace, &object, Mode::Write).await {
        Err(error) if !error.is_conflict() => Err(error),
        _ => Ok(()),
    }
}

pub fn permit(object: &Value) -> Result<Permit, Protected> {
    Permit::unless_protected(&Live::parse(object), chrono::Utc::now())
}

/// Deletes whatever is at `address` now, unless a marker forbids that.
pub(super) async fn delete(
    client: &Client,
    address: &Address,
) -> Result<Result<(), Protected>, cluster::Error> {
    retrying(|| async {
        match client.get_metadata(address).await?.as_ref().map(permit).transpose() {
            Ok(Some(permit)) => client.delete(address, &permit).await.map(|_| Ok(())),
            other => Ok(other.map(drop)),
        }
    })
    .await
}

/// Deletes an object that must go for the migration to go on, as it was read.
pub(super) async fn delete_seen(
    client: &Client,
    address: &Address,
    metadata: &Value,
) -> Result<(), cluster::Error> {
    let permit = permit(&json!({"metadata": metadata})).map_err(|why| in_the_way(address, &why))?;
    client.delete(address, &permit).await.map(drop)
}

pub(super) fn in_the_way(address: &Address, why: &Protected) -> cluster::Error {
    cluster::Error::Invalid(why.in_the_way(&address.id()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_chart_of_a_remote_app_loses_the_cluster_id() {
        for (name, label, in_cluster, chart) in [
            ("abc-dns", Some("abc"), true, "abc-dns"),
            ("abc-dns", Some("abc"), false, "dns"),
            ("dns-abc", Some("abc"), false, "dns"),
            ("abcd-dns", Some("abc"), false, "abcd-dns"),
            ("team-dns", None, false, "dns"),
        ] {
            let app = App::parse(&json!({
                "metadata": {"name": name, "namespace": "team", "labels": {CLUSTER_LABEL: label}},
                "spec": {"kubeConfig": {"inCluster": in_cluster}},
            }));
            assert_eq!(app.chart, NamespacedName::new("giantswarm", chart), "{name}");
        }
    }
}
