//! `helmCharts`, through the real Helm.

use crate::support::{Folder, Server};

const CHART: &str = "-- charts/app/Chart.yaml
{apiVersion: v2, name: app, version: 1.2.0}
-- charts/app/values.yaml
{a: default, nested: {b: default, c: default}}
-- charts/app/crds/crd.yaml
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a.b.test}}
-- charts/app/templates/map.yaml
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  namespace: {{ .Release.Namespace }}
  values: {{ toJson .Values | quote }}
  api: {{ .Capabilities.APIVersions.Has \"b.test/v1\" | quote }}
-- values.yaml
{a: file, nested: {b: file}}
-- more.yaml
{d: more}
";

#[test]
fn a_local_chart_renders_as_in_kustomize() {
    let folder = Folder::new(&format!(
        "{CHART}-- kustomization.yaml
namespace: apps
namePrefix: p-
helmCharts:
- {{name: app, includeCRDs: true, apiVersions: [b.test/v1], kubeVersion: 1.30.0}}
- {{name: app, releaseName: b, namespace: own, valuesFile: values.yaml, valuesInline: {{a: inline, nested: {{c: 1}}}}}}
- {{name: app, releaseName: c, valuesFile: values.yaml, valuesInline: {{a: inline, e: 2}}, valuesMerge: merge}}
- {{name: app, releaseName: d, valuesFile: values.yaml, valuesInline: {{e: 2}}, valuesMerge: replace, additionalValuesFiles: [more.yaml]}}"
    ));
    folder.builds_as_kustomize(". --enable-helm");
    assert!(folder.holdfast(".").unwrap_err().contains("need --enable-helm"));
}

#[test]
fn a_chart_from_a_repository_renders_as_in_kustomize() {
    let repository = Folder::new(CHART);
    repository.run("helm", "package charts/app").unwrap();
    repository.run("helm", "repo index .").unwrap();
    let server = Server::of_files(&repository);
    let folder = Folder::new(&format!(
        "-- kustomization.yaml\nhelmCharts: [{{name: app, version: 1.2.0, repo: '{}', valuesInline: {{a: 1}}}}]",
        server.url
    ));
    assert!(
        folder
            .holdfast(". --enable-helm --no-remote-bases")
            .unwrap_err()
            .contains("--no-remote-bases")
    );
    folder.builds_as_kustomize(". --enable-helm");
}

#[test]
fn a_broken_template_is_named() {
    let folder = Folder::new(&format!(
        "{CHART}-- charts/app/templates/bad.yaml\n{{{{ fail \"no\" }}}}\n-- kustomization.yaml\nhelmCharts: [{{name: app}}]"
    ));
    let message = folder.holdfast(". --enable-helm").unwrap_err();
    assert!(
        message.starts_with("error: kustomization.yaml:1: the chart \"app\": helm failed")
            && message.contains("bad.yaml:1"),
        "{message}"
    );
}
