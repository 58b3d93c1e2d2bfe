//! A stand-in for app-operator and chart-operator, which need a whole Giant Swarm installation.
//! It does what makes a migration dangerous: it uninstalls when an unpaused Chart is deleted.

use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use super::Release;
use crate::support::*;

pub const APP_PAUSED: &str = "app-operator.giantswarm.io/paused";
pub const CHART_PAUSED: &str = "chart-operator.giantswarm.io/paused";
const API_VERSION: &str = "application.giantswarm.io/v1alpha1";

/// An App, its Chart and its values, and operators that serve them until this is dropped.
pub struct Platform {
    /// `app/NAME`
    pub name: String,
    pub app: Object,
    pub chart: Object,
    pub values: Object,
    operators: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

pub fn crd(group: &str, version: &str, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    })
}

impl Platform {
    pub fn over(release: &Release) -> Self {
        Self::through(release, release.t, json!({"inCluster": true}))
    }

    /// The App is at `home`, whose namespace is the cluster's id, and has this `kube_config`.
    pub fn through(release: &Release, home: &Scenario, kube_config: Value) -> Self {
        let t = release.t;
        t.api.apply(&namespace("giantswarm"));
        for (api, kind) in [(&home.api, "App"), (&t.api, "Chart")] {
            api.apply(&crd("application.giantswarm.io", "v1alpha1", kind))
                .wait_condition("Established", "True");
        }
        let chart_name = format!("{}-{}-chart", release.name, t.ns);
        let name = match kube_config["inCluster"] == true {
            true => chart_name.clone(),
            false => format!("{}-{chart_name}", home.ns),
        };
        let object = |api: &Api, kind: &str, namespace: &str, name: &str, spec: Value| {
            let finalizer =
                format!("operatorkit.giantswarm.io/{0}-operator-{0}", kind.to_lowercase());
            let metadata = json!({"namespace": namespace, "finalizers": [finalizer]});
            api.apply(&t.manifest(
                API_VERSION,
                kind,
                name,
                json!({"metadata": metadata, "spec": spec}),
            ))
        };
        let app = object(
            &home.api,
            "App",
            &home.ns,
            &name,
            json!({"namespace": t.ns, "kubeConfig": kube_config}),
        );
        let chart = object(
            &t.api,
            "Chart",
            "giantswarm",
            &chart_name,
            json!({"name": release.name, "namespace": t.ns}),
        );
        let values = t.config_map(&format!("{name}-chart-values"), "1");
        let values = t.api.apply(&merged(values, json!({"metadata": {"namespace": "giantswarm"}})));

        let (apis, served) = ([home.api.clone(), t.api.clone()], [app.clone(), chart.clone()]);
        let (stop, stopped) = mpsc::channel();
        let mut uninstall = release.helm(&["uninstall", release.name]);
        let operators = std::thread::spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout)
            {
                operate(&apis, &served, &mut uninstall);
            }
        });
        Self { name: format!("app/{name}"), app, chart, values, operators: Some((stop, operators)) }
    }

    #[track_caller]
    pub fn assert_gone(&self) {
        [&self.app, &self.chart, &self.values].into_iter().for_each(Object::wait_gone);
    }

    /// Both are there, and neither is paused or deleted.
    #[track_caller]
    pub fn assert_in_charge(&self) {
        for (object, pause) in [(&self.app, APP_PAUSED), (&self.chart, CHART_PAUSED)] {
            let metadata = &object.get()["metadata"];
            assert!(
                metadata["annotations"][pause].is_null() && metadata["deletionTimestamp"].is_null(),
                "{metadata}"
            );
        }
        assert!(self.values.exists());
    }
}

/// Each operator looks at its pause first, and at a deletion second.
fn operate([home, target]: &[Api; 2], [app, chart]: &[Object; 2], uninstall: &mut Command) {
    let is_deleted = |object: &Object, pause: &str| {
        object.find().is_some_and(|found| {
            let metadata = &found["metadata"];
            metadata["annotations"][pause] != "true" && !metadata["deletionTimestamp"].is_null()
        })
    };
    let let_go = |api: &Api, object: &Object| {
        let patch = json!({"metadata": {"finalizers": null}});
        let _ = api.request("PATCH", &object.path, Some(("merge-patch+json", &patch)));
    };
    if is_deleted(app, APP_PAUSED) {
        let _ = target.request("DELETE", &chart.path, None);
        let_go(home, app);
    }
    if is_deleted(chart, CHART_PAUSED) {
        uninstall.run();
        let_go(target, chart);
    }
}

impl Drop for Platform {
    fn drop(&mut self) {
        if let Some((stop, operators)) = self.operators.take() {
            drop(stop);
            let _ = operators.join();
        }
    }
}
