//! From the name of an App or a release to the [`Subject`] of its migration.

use super::operators::{APP, App, CHART, Chart};
use super::{Error, Progress, Subject};
use crate::api::{Kustomization, Object};
use crate::cluster::Client;
use crate::manifest::NamespacedName;
use crate::sync::ClusterId;

pub struct Finder<'a> {
    /// The cluster of the Apps.
    pub home: &'a Client,
    /// The cluster that the Kustomization applies to.
    pub target: &'a Client,
    /// The Secret through which it does, if that is another cluster.
    pub kubeconfig: Option<NamespacedName>,
}

impl Finder<'_> {
    pub async fn app(&self, key: &NamespacedName) -> Result<Subject, Error> {
        let Some(object) = APP.object(self.home, key).read().await? else {
            let begun = self.begun(|app| app == key).await?.pop();
            return begun.ok_or_else(|| Error::Refused(format!("there is no App {key}")));
        };
        let app = App::parse(&object);
        if !self.is_in_target(&app).await? {
            let why = format!(
                "App {key} installs into another cluster than the Kustomization applies to"
            );
            return Err(Error::Refused(why));
        }
        match self.through_chart(&app).await? {
            Some(subject) => Ok(subject),
            None => self.begun(|app| app == key).await?.pop().ok_or_else(|| {
                Error::Refused(format!(
                    "App {key} has no Chart {}: name its release, as helm/NAME",
                    app.chart
                ))
            }),
        }
    }

    pub async fn app_or_release(&self, key: NamespacedName) -> Result<Subject, Error> {
        let is_app = APP.object(self.home, &key).read().await?.is_some()
            || !self.begun(|app| *app == key).await?.is_empty();
        if is_app { self.app(&key).await } else { self.release(key).await }
    }

    /// A Chart that no App stands behind goes with its release.
    pub async fn release(&self, release: NamespacedName) -> Result<Subject, Error> {
        if let Some(chart) = Chart::of(self.target, &release).await? {
            let apps = APP.list(self.home, "").await?;
            if !apps.iter().any(|app| App::parse(app).installs(&chart, self.kubeconfig.as_ref())) {
                return Ok(chart.subject(None));
            }
        }
        Ok(Subject { release, app: None, chart: None })
    }

    /// Each App of a namespace that installs into the target, or whose migration has begun.
    pub async fn all(&self, namespace: &str) -> Result<Vec<Subject>, Error> {
        let mut subjects = self.begun(|app| app.namespace == namespace).await?;
        for app in APP.list(self.home, namespace).await?.iter().map(App::parse) {
            let has_begun = subjects.iter().any(|it| it.app.as_ref() == Some(&app.state.key));
            let is_near = app.kubeconfig.is_some() == self.kubeconfig.is_some();
            // A namespace can hold the Apps of many clusters, and not all of them answer.
            let is_ours = async {
                app.kubeconfig == self.kubeconfig || self.is_in_target(&app).await.unwrap_or(false)
            };
            if !has_begun && is_near && is_ours.await {
                subjects.extend(self.through_chart(&app).await?);
            }
        }
        subjects.sort_by(|a, b| a.app.cmp(&b.app));
        Ok(subjects)
    }

    async fn through_chart(&self, app: &App) -> Result<Option<Subject>, Error> {
        let chart = CHART.object(self.target, &app.chart).read().await?.as_ref().map(Chart::parse);
        let is_its_own = |chart: &Chart| chart.app.as_ref().is_none_or(|it| *it == app.state.key);
        Ok(chart.filter(is_its_own).map(|chart| chart.subject(Some(app))))
    }

    async fn is_in_target(&self, app: &App) -> Result<bool, Error> {
        let remote = app.remote(self.home).await?;
        let its = ClusterId::read(remote.as_ref().unwrap_or(self.home)).await.map_err(|error| {
            Error::Refused(format!("the cluster of App {}: {error}", app.state.key))
        })?;
        Ok(its.is_same(&ClusterId::read(self.target).await?))
    }

    /// A migration outlives its App.
    async fn begun(
        &self,
        is_wanted: impl Fn(&NamespacedName) -> bool,
    ) -> Result<Vec<Subject>, Error> {
        let subjects = Progress::list(self.target).await?.into_iter().map(|it| it.subject);
        Ok(subjects.filter(|subject| subject.app.as_ref().is_some_and(&is_wanted)).collect())
    }
}

/// The Secret through which a Kustomization reaches another cluster.
pub fn kubeconfig_of(object: &Object<Kustomization>) -> Option<NamespacedName> {
    let secret = object.spec.as_ref().ok()?.kube_config.as_ref()?.secret_ref.as_ref()?;
    Some(NamespacedName::new(&object.meta.namespace, &secret.name))
}
