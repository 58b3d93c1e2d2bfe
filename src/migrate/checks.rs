//! What stands in a migration's way, other than its objects.

use chrono::Utc;
use serde_json::Value;

use super::guard::{BINDING, POLICY};
use super::operators::{Chart, Operated};
use super::{Driver, Error, Migration, Plan, Stored, retire};
use crate::api::{Kustomization, Object};
use crate::changeset::Live;
use crate::cluster::{self, Address, Client, Filter, Resource};
use crate::manifest::NamespacedName;
use crate::sync::{ClusterId, concurrently};

impl Migration<'_> {
    pub(super) async fn obstacles(&self, plan: &Plan) -> Result<Vec<String>, Error> {
        let mut obstacles = Vec::new();
        if plan.adopted.is_empty() && plan.blockers.is_empty() {
            obstacles
                .push(format!("Kustomization {} renders none of the release's objects", self.to));
        }
        if !plan.backup.fits() {
            obstacles.push(
                "the backup would not fit into a Secret: bring Git closer to the chart".into(),
            );
        }
        match self.target.catalog().await?.find(&POLICY.group, &POLICY.kind, Some(&POLICY.version))
        {
            Ok(_) => obstacles.extend(self.missing_rights().await?),
            Err(_) => obstacles.push(Error::Unguarded.to_string()),
        }
        obstacles.extend(self.helm_controller().await?);
        obstacles.extend(self.unnamed_chart().await?);
        for operated in self.operated() {
            obstacles.extend(self.in_the_way(&operated).await?);
        }
        Ok(obstacles)
    }

    /// The dry runs have tried the rights to the objects themselves.
    async fn missing_rights(&self) -> Result<Vec<String>, cluster::Error> {
        let guard = self.guard().name();
        let secrets = Address { name: "".into(), ..Stored::address(&self.subject.release) };
        let mut needs: Vec<(&Client, Address, &[&str])> = vec![
            (self.target, POLICY.at("", &guard), &["get", "create", "patch", "delete"]),
            (self.target, BINDING.at("", &guard), &["get", "create", "patch", "delete"]),
            (self.target, secrets, &["create", "update", "patch", "delete"]),
        ];
        let is_command = self.driver == Driver::Command;
        let verbs: &[&str] = if is_command { &["patch", "delete"] } else { &["patch"] };
        needs.extend(self.operated().map(|operated| (operated.client, operated.address, verbs)));
        for resource in [Resource::CONFIG_MAP, Resource::SECRET] {
            let leftovers =
                self.subject.chart.as_ref().map(|chart| resource.at(&chart.namespace, ""));
            needs.extend(leftovers.map(|address| (self.target, address, &["delete"][..])));
        }
        if is_command {
            let status = Resource {
                plural: "kustomizations/status".into(),
                ..Resource::of::<Kustomization>()
            };
            needs.push((self.home, status.named(&self.to), &["patch"]));
        }
        let questions =
            needs.into_iter().map(|(client, address, verbs)| missing_right(client, address, verbs));
        let answers = concurrently(questions.collect::<Vec<_>>()).await;
        let mut missing =
            answers.into_iter().filter_map(Result::transpose).collect::<Result<Vec<_>, _>>()?;
        missing.sort();
        Ok(missing)
    }

    /// Flux's helm-controller would install the release again.
    async fn helm_controller(&self) -> Result<Option<String>, cluster::Error> {
        let is_local = || async {
            Ok::<_, cluster::Error>(
                ClusterId::read(self.home).await?.is_same(&ClusterId::read(self.target).await?),
            )
        };
        for (client, is_home) in [(self.target, false), (self.home, true)] {
            let catalog = client.catalog().await?;
            let Ok(resource) = catalog.find("helm.toolkit.fluxcd.io", "HelmRelease", None) else {
                continue;
            };
            // At home, those count that reach into another cluster.
            if is_home && is_local().await? {
                continue;
            }
            let all = client.list(resource, &Filter::default()).await?;
            let installs = |it: &&Value| {
                it["spec"]["suspend"] != true
                    && it["spec"]["kubeConfig"].is_null() != is_home
                    && (!is_home || it["metadata"]["namespace"] == self.to.namespace.as_str())
                    && installed_by(it) == self.subject.release
            };
            if let Some(owner) = all.iter().find(installs) {
                let text = |field: &str| owner["metadata"][field].as_str().unwrap_or_default();
                return Ok(Some(format!(
                    "HelmRelease {}/{} owns the release: suspend it first",
                    text("namespace"),
                    text("name")
                )));
            }
        }
        Ok(None)
    }

    async fn unnamed_chart(&self) -> Result<Option<String>, cluster::Error> {
        if self.subject.chart.is_some() {
            return Ok(None);
        }
        let chart = Chart::of(self.target, &self.subject.release).await?;
        Ok(chart.map(|chart| {
            format!("Chart {} installs the release: migrate its App instead", chart.state.key)
        }))
    }

    /// The controller needs the object paused, and a command needs it to stay deleted.
    async fn in_the_way(&self, operated: &Operated<'_>) -> Result<Option<String>, Error> {
        let Some(object) = operated.read().await? else { return Ok(None) };
        let (state, id) = (operated.operator.state(&object), operated.id());
        if state.terminating && !state.paused {
            return Ok(Some(format!(
                "{id} is being deleted and is not paused, so the release is being uninstalled"
            )));
        }
        if self.driver == Driver::Controller {
            return Ok(operated
                .operator
                .missing_pause(&state)
                .map(|pause| format!("{pause} is missing")));
        }
        let parent = parent(operated.client, &Live::parse(&object)).await?;
        Ok(parent.map(|parent| {
            format!("{parent} would put {id} back: pause the App and the Chart there instead, and the controller migrates")
        }))
    }
}

async fn missing_right(
    client: &Client,
    address: Address,
    verbs: &[&str],
) -> Result<Option<String>, cluster::Error> {
    let mut missing = Vec::new();
    for verb in verbs {
        missing.extend((!client.may(verb, &address).await?).then_some(*verb));
    }
    let place = if address.namespace.is_empty() {
        String::new()
    } else {
        format!(" in namespace {}", address.namespace)
    };
    Ok((!missing.is_empty()).then(|| {
        format!("missing rights: {} {}{place}", missing.join(", "), address.resource.plural)
    }))
}

/// The Kustomization or the release that would apply an object again.
async fn parent(client: &Client, live: &Live) -> Result<Option<String>, Error> {
    if live.terminating {
        return Ok(None);
    }
    if let Some(owner) = &live.owner
        && let Some(found) = client.get(&Resource::of::<Kustomization>().named(&owner.key)).await?
        && Object::<Kustomization>::decode(&found).is_ok_and(|it| it.pause(Utc::now()).is_none())
    {
        return Ok(Some(owner.to_string()));
    }
    let Some(release) = &live.helm_release else { return Ok(None) };
    match retire::read(client, release, false).await {
        Err(Error::NoRelease(_)) => Ok(None),
        Err(Error::Cluster(error)) => Err(error.into()),
        _ => Ok(Some(format!("Helm release {release}"))),
    }
}

/// Where a HelmRelease keeps its records, and under which name.
fn installed_by(helm_release: &Value) -> NamespacedName {
    let given = |field: &str| helm_release["spec"][field].as_str().filter(|text| !text.is_empty());
    let own = |field: &str| helm_release["metadata"][field].as_str().unwrap_or_default();
    let name = match (given("releaseName"), given("targetNamespace")) {
        (Some(name), _) => name.into(),
        (None, Some(namespace)) => format!("{namespace}-{}", own("name")),
        (None, None) => own("name").into(),
    };
    NamespacedName::new(given("storageNamespace").unwrap_or(own("namespace")), &name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_helm_release_names_its_release_as_helm_controller_does() {
        for (spec, expected) in [
            (json!({}), "flux/web"),
            (json!({"targetNamespace": "shop"}), "flux/shop-web"),
            (
                json!({"targetNamespace": "shop", "releaseName": "a", "storageNamespace": "b"}),
                "b/a",
            ),
        ] {
            let object = json!({"metadata": {"namespace": "flux", "name": "web"}, "spec": spec});
            assert_eq!(installed_by(&object).to_string(), expected);
        }
    }
}
