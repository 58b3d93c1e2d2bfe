//! A chart in the scenario's repository, which renders whatever objects its values hold.

use serde_json::{Value, json};

use super::{Object, Run, Scenario, merged, text};

const TEMPLATE: &str = "{{- range .Values.objects }}\n---\n{{ tpl (toYaml .) $ }}\n{{- end }}\n";

/// The values that make the chart render `manifests`, in the release's namespace.
pub fn values(manifests: impl IntoIterator<Item = Value>) -> Value {
    let unplaced = |manifest| merged(manifest, json!({"metadata": {"namespace": null}}));
    json!({"objects": manifests.into_iter().map(unplaced).collect::<Value>()})
}

/// The same as part of a spec.
pub fn objects(manifests: impl IntoIterator<Item = Value>) -> Value {
    json!({"values": values(manifests)})
}

impl Scenario {
    /// Writes the chart `web` to `./chart`, with further files, and does not commit it.
    pub fn write_chart(&self, version: &str, files: &[(&str, &str)]) {
        let metadata =
            format!("apiVersion: v2\nname: web\nversion: {version}\nappVersion: '1.10'\n");
        self.repo
            .write("chart/Chart.yaml", metadata)
            .write("chart/templates/objects.yaml", TEMPLATE);
        for (path, content) in files {
            self.repo.write(&format!("chart/{path}"), content);
        }
    }

    pub fn push_chart(&self, version: &str, files: &[(&str, &str)]) {
        self.write_chart(version, files);
        self.push();
    }

    /// The manifest of a HelmRelease of that chart. Its interval never passes during a test.
    pub fn helm_release(&self, name: &str, spec: Value) -> Value {
        let served = self.served("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, json!({}));
        let chart = json!({
            "metadata": merged(json!({}), json!({"labels": served["metadata"]["labels"]})),
            "spec": {"chart": "./chart", "sourceRef": {"kind": "GitRepository", "name": "repo"}},
        });
        let defaults = json!({"interval": "1h", "timeout": "1m", "chart": chart});
        merged(served, json!({"spec": merged(defaults, spec)}))
    }

    /// Applies a [`Scenario::helm_release`], after pushing a chart if there is none. It does not wait.
    #[track_caller]
    pub fn release(&self, name: &str, spec: Value) -> Object {
        if !self.repo.dir.join("chart").exists() {
            self.push_chart("1.0.0", &[]);
        }
        self.api.apply(&self.helm_release(name, spec))
    }

    /// The same, and waits until it is Ready.
    #[track_caller]
    pub fn install(&self, name: &str, spec: Value) -> Object {
        let release = self.release(name, spec);
        release.wait_ready();
        release
    }

    /// The status of each revision, oldest first, as `helm history` has it.
    #[track_caller]
    pub fn history(&self, name: &str) -> Vec<String> {
        let history: Value =
            serde_json::from_str(&self.tool("helm", &["history", name, "-o", "json"]).ok())
                .unwrap();
        history.as_array().unwrap().iter().map(|it| text(&it["status"]).into()).collect()
    }

    /// The names of Helm's records in the namespace.
    pub fn records(&self) -> Vec<String> {
        let secrets = self.api.list("Secret", &self.ns).into_iter();
        let records = secrets.filter(|it| it["type"] == "helm.sh/release.v1");
        records
            .map(|it| {
                text(&it["metadata"]["name"]).trim_start_matches("sh.helm.release.v1.").into()
            })
            .collect()
    }

    /// The `value` of a [`Scenario::config_map`].
    #[track_caller]
    pub fn value_of(&self, name: &str) -> Value {
        self.object("ConfigMap", name).get()["data"]["value"].take()
    }
}

impl Object {
    /// Changes the spec of a HelmRelease, and waits until it is Ready again.
    #[track_caller]
    pub fn upgrade(&self, spec: Value) -> Value {
        self.patch(json!({"spec": spec}));
        self.wait_ready()
    }

    /// Waits until a HelmRelease is Ready at a revision of its release.
    #[track_caller]
    pub fn wait_revision(&self, number: u64) -> Value {
        self.wait_field("/status/history/0/version", number);
        self.wait_ready()
    }

    /// Waits until a HelmRelease has no retry left, and returns it.
    #[track_caller]
    pub fn wait_stalled(&self) -> Value {
        self.wait_condition("Stalled", "True");
        self.get()
    }
}
