//! The fields of built-in kinds that kustomize knows. The gaps are kustomize's too: it does not
//! follow a ReplicaSet's service account, for one.
//!
//! A kind is written `Kind`, `group/Kind` or `group/version/Kind`, and `*` is any kind. A path
//! that ends in `+` is created where it is missing.

use super::config::{Config, Referrers};
use super::field_spec::FieldSpec;

const RBAC: &str = "rbac.authorization.k8s.io";
const ADMISSION: &str = "admissionregistration.k8s.io";

pub fn config() -> Config {
    Config {
        name_prefix: specs(&[("*", "metadata/name")]),
        name_suffix: specs(&[("*", "metadata/name")]),
        namespace: specs(&[
            ("Namespace", "metadata/name+"),
            ("apiregistration.k8s.io/APIService", "spec/service/namespace+"),
            (
                "apiextensions.k8s.io/CustomResourceDefinition",
                "spec/conversion/webhook/clientConfig/service/namespace",
            ),
        ]),
        common_labels: [selectors(), template_labels()].concat(),
        labels: Vec::new(),
        template_labels: template_labels(),
        common_annotations: metadata("annotations", "StatefulSet"),
        var_reference: var_fields(),
        images: specs(&[(
            "*",
            "spec/containers[]/image+ spec/initContainers[]/image+ spec/volumes[]/image/reference+ \
             spec/template/spec/containers[]/image+ spec/template/spec/initContainers[]/image+ \
             spec/template/spec/volumes[]/image/reference+",
        )]),
        replicas: specs(&[(
            "Deployment ReplicationController ReplicaSet StatefulSet",
            "spec/replicas+",
        )]),
        name_reference: name_references(),
    }
}

fn spec(kind: &str, path: &str) -> FieldSpec {
    let (api, kind) = kind.rsplit_once('/').unwrap_or(("", kind.trim_matches('*')));
    let (group, version) = api.split_once('/').unwrap_or((api, ""));
    let (group, version, kind) = (group.to_owned(), version.to_owned(), kind.to_owned());
    FieldSpec {
        group,
        version,
        kind,
        path: path.trim_end_matches('+').to_owned(),
        create: path.ends_with('+'),
    }
}

/// Every path of a row for every kind of that row.
fn specs(rows: &[(&str, &str)]) -> Vec<FieldSpec> {
    let row = |&(kinds, paths): &(&str, &str)| {
        let of_kind = |kind| paths.split_whitespace().map(move |path| spec(kind, path));
        kinds.split_whitespace().flat_map(of_kind).collect::<Vec<_>>()
    };
    rows.iter().flat_map(row).collect()
}

/// Paths within the Pod spec of each kind. `@` stands for both lists of containers.
fn in_pods(kinds: &str, paths: &str) -> Vec<FieldSpec> {
    let mut found = Vec::new();
    for mut spec in specs(&[(kinds, paths)]) {
        let pod = match spec.kind.as_str() {
            "Pod" => "spec/",
            "PodTemplate" => "template/spec/",
            "CronJob" => "spec/jobTemplate/spec/template/spec/",
            _ => "spec/template/spec/",
        };
        spec.path.insert_str(0, pod);
        if spec.path.contains('@') {
            found.push(FieldSpec { path: spec.path.replace('@', "containers"), ..spec.clone() });
            spec.path = spec.path.replace('@', "initContainers");
        }
        found.push(spec);
    }
    found
}

fn metadata(field: &str, stateful_set: &str) -> Vec<FieldSpec> {
    specs(&[
        ("*", &format!("metadata/{field}+")),
        (
            &format!(
                "/v1/ReplicationController Deployment ReplicaSet DaemonSet {stateful_set} batch/Job"
            ),
            &format!("spec/template/metadata/{field}+"),
        ),
        (
            "batch/CronJob",
            &format!(
                "spec/jobTemplate/metadata/{field}+ spec/jobTemplate/spec/template/metadata/{field}+"
            ),
        ),
    ])
}

fn template_labels() -> Vec<FieldSpec> {
    let claims = spec("apps/StatefulSet", "spec/volumeClaimTemplates[]/metadata/labels+");
    [metadata("labels", "apps/StatefulSet"), vec![claims]].concat()
}

fn selectors() -> Vec<FieldSpec> {
    let mut found = specs(&[
        ("/v1/Service /v1/ReplicationController", "spec/selector+"),
        ("Deployment ReplicaSet DaemonSet apps/StatefulSet", "spec/selector/matchLabels+"),
        ("batch/Job policy/PodDisruptionBudget", "spec/selector/matchLabels"),
        ("batch/CronJob", "spec/jobTemplate/spec/selector/matchLabels"),
        (
            "networking.k8s.io/NetworkPolicy",
            "spec/podSelector/matchLabels spec/ingress/from/podSelector/matchLabels spec/egress/to/podSelector/matchLabels",
        ),
    ]);
    let terms = ["podAffinity", "podAntiAffinity"].into_iter().flat_map(|affinity| {
        [
            "preferredDuringSchedulingIgnoredDuringExecution/podAffinityTerm",
            "requiredDuringSchedulingIgnoredDuringExecution",
        ]
        .map(|term| format!("affinity/{affinity}/{term}"))
    });
    for term in terms.chain(["topologySpreadConstraints".to_owned()]) {
        found.extend(in_pods(
            "apps/Deployment apps/StatefulSet",
            &format!("{term}/labelSelector/matchLabels"),
        ));
    }
    found
}

fn var_fields() -> Vec<FieldSpec> {
    let in_containers = "@/args @/command @/env/value @/volumeMounts/mountPath";
    [
        in_pods("Pod Deployment ReplicaSet DaemonSet StatefulSet Job CronJob", in_containers),
        in_pods("Pod Deployment ReplicaSet DaemonSet Job", "volumes/nfs/server"),
        specs(&[
            ("*", "metadata/labels metadata/annotations"),
            ("CronJob", "spec/jobTemplate/spec/template/volumes/nfs/server"),
            ("Deployment", "spec/template/metadata/annotations"),
            ("Ingress", "spec/rules/host spec/tls/hosts spec/tls/secretName"),
            ("PersistentVolume", "spec/nfs/server"),
            ("Service", "spec/ports/port spec/ports/targetPort"),
            ("StatefulSet", "spec/volumeClaimTemplates/spec/nfs/server"),
        ]),
    ]
    .concat()
}

fn referrers(kind: &str, in_pods: Vec<FieldSpec>, others: &[(&str, &str)]) -> Referrers {
    let FieldSpec { group, version, kind, .. } = spec(kind, "");
    let mut field_specs = in_pods;
    field_specs.extend(specs(others));
    Referrers { group, version, kind, field_specs }
}

fn name_references() -> Vec<Referrers> {
    let in_workloads = |path| {
        in_pods("Pod StatefulSet Deployment ReplicationController CronJob Job DaemonSet", path)
    };
    let (binding, cluster_binding) =
        (format!("{RBAC}/RoleBinding"), format!("{RBAC}/ClusterRoleBinding"));
    let bindings = format!("{binding} {cluster_binding}");
    let scaled = ["Deployment", "ReplicationController", "ReplicaSet", "StatefulSet"].map(|kind| {
        referrers(kind, vec![], &[("HorizontalPodAutoscaler", "spec/scaleTargetRef/name")])
    });
    let others = [
        referrers(
            "/v1/Service",
            vec![],
            &[
                ("apps/StatefulSet", "spec/serviceName"),
                (
                    "Ingress",
                    "spec/rules/http/paths/backend/serviceName spec/backend/serviceName \
                 spec/rules/http/paths/backend/service/name spec/defaultBackend/service/name",
                ),
                ("apiregistration.k8s.io/APIService", "spec/service/name"),
                (
                    &format!(
                        "{ADMISSION}/ValidatingWebhookConfiguration {ADMISSION}/MutatingWebhookConfiguration"
                    ),
                    "webhooks/clientConfig/service",
                ),
            ],
        ),
        referrers(&format!("{RBAC}/Role"), vec![], &[(&binding, "roleRef/name")]),
        referrers(&format!("{RBAC}/ClusterRole"), vec![], &[(&bindings, "roleRef/name")]),
        referrers(
            "/v1/ServiceAccount",
            in_workloads("serviceAccountName"),
            &[(&bindings, "subjects")],
        ),
        referrers(
            "/v1/PersistentVolumeClaim",
            in_workloads("volumes/persistentVolumeClaim/claimName"),
            &[],
        ),
        referrers(
            "/v1/PersistentVolume",
            vec![],
            &[("PersistentVolumeClaim", "spec/volumeName"), ("ClusterRole", "rules/resourceNames")],
        ),
        referrers(
            "storage.k8s.io/v1/StorageClass",
            vec![],
            &[
                ("PersistentVolume PersistentVolumeClaim", "spec/storageClassName"),
                ("StatefulSet", "spec/volumeClaimTemplates/spec/storageClassName"),
            ],
        ),
        referrers("scheduling.k8s.io/v1/PriorityClass", in_workloads("priorityClassName"), &[]),
        referrers(
            &format!("{ADMISSION}/ValidatingAdmissionPolicy"),
            vec![],
            &[(&format!("{ADMISSION}/ValidatingAdmissionPolicyBinding"), "spec/policyName")],
        ),
    ];
    scaled.into_iter().chain(data_references()).chain(others).collect()
}

fn data_references() -> [Referrers; 2] {
    let in_templates = |paths| {
        in_pods(
            "/v1/Pod PodTemplate Deployment ReplicaSet DaemonSet StatefulSet Job CronJob",
            paths,
        )
    };
    let config_maps = in_templates(
        "volumes/configMap/name volumes/projected/sources/configMap/name \
         @/env/valueFrom/configMapKeyRef/name @/envFrom/configMapRef/name",
    );
    let secrets = in_templates(
        "volumes/secret/secretName volumes/projected/sources/secret/name imagePullSecrets/name \
         @/env/valueFrom/secretKeyRef/name @/envFrom/secretRef/name",
    );
    [
        referrers(
            "/v1/ConfigMap",
            config_maps,
            &[
                ("Node", "spec/configSource/configMap"),
                ("Role ClusterRole", "rules/resourceNames"),
                (
                    "Ingress",
                    r"metadata/annotations/nginx.ingress.kubernetes.io\/fastcgi-params-configmap",
                ),
            ],
        ),
        referrers(
            "/v1/Secret",
            secrets,
            &[
                (
                    "Ingress",
                    r"spec/tls/secretName metadata/annotations/ingress.kubernetes.io\/auth-secret
                  metadata/annotations/nginx.ingress.kubernetes.io\/auth-secret
                  metadata/annotations/nginx.ingress.kubernetes.io\/auth-tls-secret",
                ),
                ("ServiceAccount", "imagePullSecrets/name"),
                (
                    "StorageClass",
                    "parameters/secretName parameters/adminSecretName parameters/userSecretName parameters/secretRef",
                ),
                ("Role ClusterRole", "rules/resourceNames"),
                (
                    "serving.knative.dev/v1/Service",
                    "spec/template/spec/containers/env/valueFrom/secretKeyRef/name",
                ),
                ("PersistentVolume", "spec/azureFile/secretName"),
            ],
        ),
    ]
}
