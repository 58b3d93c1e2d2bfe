//! The CRDs of Alert, Provider and Receiver.

use serde_json::{Value, json};

use super::{Details, columns, define, define_with_columns, rule, rules};
use crate::api::{Alert, Kind, KustomizationSet, Plan, Provider, Receiver};

const CATEGORIES: &[&str] = &["all", "fluxcd", "fluxcd-notifications"];
const KINDS: &str = "Bucket GitRepository Kustomization HelmRelease HelmChart HelmRepository \
    ImageRepository ImagePolicy ImageUpdateAutomation OCIRepository ArtifactGenerator ExternalArtifact";
const PROVIDERS: &str = "slack discord msteams rocket generic generic-hmac github gitlab gitea \
    giteapullrequestcomment bitbucketserver bitbucket azuredevops googlechat googlepubsub webex \
    sentry azureeventhub telegram lark matrix opsgenie alertmanager grafana githubdispatch \
    githubpullrequestcomment gitlabmergerequestcomment pagerduty datadog nats zulip otel zoom incident.io";
const RECEIVERS: &str = "generic generic-hmac generic-oidc github gitlab bitbucket harbor dockerhub \
    quay gcr nexus acr cdevents";

pub fn all() -> Vec<Value> {
    vec![alert(), provider(), receiver()]
}

fn one_of(words: &str) -> Value {
    json!({"enum": Vec::from_iter(words.split(' '))})
}

fn without_status<K: Kind>(keywords: Vec<(&'static str, Value)>) -> Value {
    let details = Details { categories: CATEGORIES, keywords, ..Details::default() };
    let mut crd = define_with_columns::<K>(details, columns(&[])[..1].to_vec());
    let absent = json!({"subresources": {"status": null}, "schema": {"openAPIV3Schema": {"properties": {"status": null}}}});
    json_patch::merge(&mut crd["spec"]["versions"][0], &absent);
    crd
}

fn alert() -> Value {
    without_status::<Alert>(vec![
        ("spec.eventSeverity", json!({"default": "info"})),
        ("spec.eventSources.kind", one_of(&[KINDS, KustomizationSet::KIND, Plan::KIND].join(" "))),
    ])
}

fn provider() -> Value {
    let only_for_git = rule(
        "!has(self.commitStatusExpr) || self.type in ['github', 'gitlab', 'gitea', 'bitbucketserver', 'bitbucket', 'azuredevops']",
        "commitStatusExpr is only for the types that set commit statuses",
    );
    without_status::<Provider>(vec![
        ("spec", only_for_git),
        ("spec.timeout", json!({"pattern": r"^([0-9]+(\.[0-9]+)?(ms|s|m))+$"})),
        ("spec.type", one_of(PROVIDERS)),
    ])
}

fn receiver() -> Value {
    let by_type = rules(&[
        (
            "(self.type == 'generic-oidc') == (has(self.oidcProviders) && size(self.oidcProviders) > 0)",
            "the type generic-oidc needs oidcProviders, and no other takes them",
        ),
        (
            "(self.type == 'generic-oidc') != has(self.secretRef)",
            "every type but generic-oidc needs secretRef, and that takes none",
        ),
    ]);
    let by_issuer =
        json!({"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["issuerURL"]});
    let keywords = vec![
        ("spec", by_type),
        ("spec.interval", json!({"default": "10m"})),
        ("spec.oidcProviders", by_issuer),
        ("spec.resources.kind", one_of(KINDS)),
        ("spec.type", one_of(RECEIVERS)),
    ];
    define::<Receiver>(Details { categories: CATEGORIES, keywords, ..Details::default() })
}
