//! The CRDs of the kinds of source.

use serde_json::{Value, json};

use super::{Details, define, rule, rules};
use crate::api;
use crate::api::Kind;
use crate::api::SourceKind::{
    Bucket, ExternalArtifact, GitRepository, HelmChart, HelmRepository, OciRepository,
};
use crate::api::source::Status;

const CATEGORIES: &[&str] = &["all", "fluxcd", "fluxcd-sources"];
const URL: &[(&str, &str)] = &[("URL", ".spec.url")];

pub fn all() -> Vec<Value> {
    vec![
        git_repository(),
        oci_repository(),
        helm_repository(),
        helm_chart(),
        bucket(),
        external_artifact(),
        artifact_generator(),
    ]
}

/// `fields` are those of its status, beside the artifact and the conditions.
fn source<K: Kind<Status = Status>>(
    columns: &'static [(&'static str, &'static str)],
    fields: &[&str],
    keywords: Vec<(&'static str, Value)>,
) -> Value {
    let mut crd = define::<K>(Details { categories: CATEGORIES, columns, keywords });
    let status =
        &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"];
    let is_kept =
        |field: &str| ["artifact", "conditions"].contains(&field) || fields.contains(&field);
    status["properties"].as_object_mut().unwrap().retain(|field, _| is_kept(field));
    crd
}

fn polled(fields: &[&'static str]) -> Vec<&'static str> {
    [&["observedGeneration", "lastHandledReconcileAt"], fields].concat()
}

fn timeout(default: Option<&str>) -> (&'static str, Value) {
    ("spec.timeout", json!({"default": default, "pattern": r"^([0-9]+(\.[0-9]+)?(ms|s|m))+$"}))
}

fn default(field: &'static str, value: &str) -> (&'static str, Value) {
    (field, json!({"default": value}))
}

fn git_repository() -> Value {
    let account_needs_a_cloud = rule(
        "!has(self.serviceAccountName) || (has(self.provider) && self.provider in ['aws', 'azure'])",
        "serviceAccountName needs the provider aws or azure",
    );
    let fields = [
        "includedArtifacts",
        "observedIgnore",
        "observedInclude",
        "observedRecurseSubmodules",
        "observedSparseCheckout",
        "sourceVerificationMode",
    ];
    let keywords = vec![
        ("spec", account_needs_a_cloud),
        timeout(Some("60s")),
        default("spec.verify.mode", "HEAD"),
    ];
    source::<api::GitRepository>(URL, &polled(&fields), keywords)
}

fn oci_repository() -> Value {
    let keywords = vec![
        timeout(Some("60s")),
        default("spec.provider", "generic"),
        default("spec.verify.provider", "cosign"),
    ];
    source::<api::OciRepository>(
        URL,
        &polled(&["observedIgnore", "observedLayerSelector", "url"]),
        keywords,
    )
}

fn helm_repository() -> Value {
    let keywords = vec![timeout(None), default("spec.provider", "generic")];
    source::<api::HelmRepository>(URL, &polled(&["url"]), keywords)
}

fn helm_chart() -> Value {
    let columns = &[
        ("Chart", ".spec.chart"),
        ("Version", ".spec.version"),
        ("Source Kind", ".spec.sourceRef.kind"),
        ("Source Name", ".spec.sourceRef.name"),
    ];
    let verify_needs_a_repository = rule(
        "!has(self.verify) || self.sourceRef.kind == 'HelmRepository'",
        "verify needs a HelmRepository as the source",
    );
    let keywords = vec![
        ("spec", verify_needs_a_repository),
        ("spec.sourceRef.kind", json!({"enum": [HelmRepository, GitRepository, Bucket]})),
        ("spec.verify", json!({"properties": {"trustedRootSecretRef": null}})),
        default("spec.reconcileStrategy", "ChartVersion"),
        default("spec.verify.provider", "cosign"),
        default("spec.version", "*"),
    ];
    let fields =
        ["observedChartName", "observedSourceArtifactRevision", "observedValuesFiles", "url"];
    source::<api::HelmChart>(columns, &polled(&fields), keywords)
}

fn bucket() -> Value {
    let logins = rules(&[
        (
            "!has(self.sts) || [self.provider, self.sts.provider] in [['aws', 'aws'], ['generic', 'ldap']]",
            "sts.provider must be aws with the provider aws, or ldap with the provider generic",
        ),
        (
            "!has(self.sts) || self.sts.provider != 'aws' || !(has(self.sts.secretRef) || has(self.sts.certSecretRef))",
            "the sts provider aws takes no secretRef and no certSecretRef",
        ),
        (
            "!has(self.serviceAccountName) || (self.provider != 'generic' && !has(self.secretRef))",
            "serviceAccountName needs a cloud's provider, and no secretRef",
        ),
    ]);
    let providers = json!({"default": "generic", "enum": ["generic", "aws", "gcp", "azure"]});
    let keywords = vec![("spec", logins), timeout(Some("60s")), ("spec.provider", providers)];
    source::<api::Bucket>(
        &[("Endpoint", ".spec.endpoint")],
        &polled(&["observedIgnore", "url"]),
        keywords,
    )
}

fn external_artifact() -> Value {
    let keywords = vec![("status", json!({"default": null}))];
    source::<api::ExternalArtifact>(&[("Source", ".spec.sourceRef.name")], &[], keywords)
}

fn artifact_generator() -> Value {
    let label = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
    let names = rule(
        &format!(
            "(has(self.pathPattern) && self.pathPattern != '') || self.artifacts.all(it, it.name.matches('^{label}([.]{label})*$'))"
        ),
        "without a pathPattern, the name of each artifact must be a name for an object",
    );
    let kinds = [Bucket, GitRepository, OciRepository, HelmChart, ExternalArtifact];
    let keywords = vec![
        ("spec", names),
        ("spec.sources.kind", json!({"enum": kinds})),
        ("status", json!({"default": null})),
    ];
    define::<api::ArtifactGenerator>(Details {
        categories: CATEGORIES,
        keywords,
        ..Details::default()
    })
}
