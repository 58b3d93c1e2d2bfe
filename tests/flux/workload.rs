//! Sources, Kustomizations and HelmReleases that use much of what Flux has to offer.

use super::*;

const OVERLAY: &str = "resources: [../base]
namePrefix: shop-
labels: [{pairs: {tier: web}, includeSelectors: true}]
configMapGenerator: [{name: settings, literals: [colour=blue]}]
";
const NOTES: &str = "Revision {{ .Release.Revision }} of {{ .Release.Name }}\n";

/// What the owners apply, except CRDs and their objects.
const KINDS: [&str; 8] = [
    "ConfigMap",
    "Secret",
    "ServiceAccount",
    "Service",
    "Deployment",
    "networking.k8s.io/v1/Ingress",
    "Role",
    "PersistentVolumeClaim",
];

pub struct Workload<'a> {
    t: &'a Scenario,
    pub sources: Vec<Object>,
    pub owners: Vec<Object>,
    _registry: Registry,
    _charts: http::Server,
}

impl<'a> Workload<'a> {
    /// It does not wait for the owners.
    pub fn create(t: &'a Scenario) -> Self {
        write_files(t);
        write_revision(t, 1);
        t.repo.commit();
        let (registry, folder) = (Registry::start(), scratch_dir());
        std::fs::write(folder.join("a.yaml"), t.config_map("from-oci", "1").to_string()).unwrap();
        registry.push("manifests:v1", &folder);
        let charts = chart_repository(t, &registry);

        let oci = |name: &str, tag: &str| {
            let spec = json!({"url": registry.url(name), "insecure": true, "ref": {"tag": tag}});
            t.source_of("OCIRepository", name.rsplit('/').next().unwrap(), spec)
        };
        let sources = vec![
            t.source().clone(),
            oci("manifests", "v1"),
            oci("charts/web", "1.0.0"),
            t.source_of("HelmRepository", "charts", json!({"url": charts.url})),
        ];
        t.api.apply(&t.secret("variables", json!({"password": "hunter2"})));
        t.api.apply(&t.manifest(
            "v1",
            "ConfigMap",
            "values",
            json!({"data": {"values.yaml": "greeting: hello\n"}}),
        ));
        // A new API server is slow to start a watch, and an unseen source is a warning.
        sources.iter().for_each(|source| drop(source.wait_ready()));
        let owners = [kustomizations(t), releases(t)].concat();
        Self { t, sources, owners, _registry: registry, _charts: charts }
    }

    /// Each goes through one whole run from now, and is Ready after it.
    pub fn reconcile(&self) {
        for object in self.sources.iter().chain(&self.owners) {
            object.reconcile();
            object.wait_ready();
        }
    }

    /// A commit that changes, adds and removes an object of a Kustomization, and new values that do
    /// so for a release. It returns when both are applied.
    pub fn change(&self, number: u32) {
        let t = self.t;
        write_revision(t, number);
        t.object("Kustomization", "plain").wait_applied(&t.push());
        t.object("HelmRelease", "from-git").upgrade(objects(numbered(t, "release", number)));
        for owner in ["plain", "release"] {
            t.object("ConfigMap", &format!("{owner}-{}", number - 1)).wait_gone();
            assert_eq!(t.value_of(owner), number.to_string());
        }
        self.reconcile();
    }

    /// All that the owners have applied.
    pub fn objects(&self) -> Vec<Value> {
        let widgets = format!("{}/v1/Widget", self.t.group());
        let kinds = KINDS.into_iter().chain([widgets.as_str(), "CustomResourceDefinition"]);
        let is_owned = |object: &Value| {
            let labels = &object["metadata"]["labels"];
            ["kustomize", "helm"]
                .iter()
                .any(|it| labels[format!("{it}.toolkit.fluxcd.io/name")].is_string())
        };
        let named = |kind: &str| {
            let kind_only = json!({"kind": kind.rsplit('/').next()});
            let all = self.t.api.list(kind, &self.t.ns).into_iter().filter(is_owned);
            Vec::from_iter(all.map(|object| merged(object, kind_only.clone())))
        };
        kinds.flat_map(named).collect()
    }
}

fn numbered(t: &Scenario, owner: &str, number: u32) -> [Value; 2] {
    [t.config_map(owner, &number.to_string()), t.config_map(&format!("{owner}-{number}"), "1")]
}

fn write_revision(t: &Scenario, number: u32) {
    t.repo.put("plain/numbered.yaml", numbered(t, "plain", number));
}

fn write_files(t: &Scenario) {
    let role = json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]});
    let marked = |name, key: &str, value| {
        annotated(t.config_map(name, "1"), &format!("kustomize.toolkit.fluxcd.io/{key}"), value)
    };
    t.repo.put("plain/app.yaml", t.app("plain", "example.com/app:1")).put(
        "plain/more/others.yaml",
        [
            t.secret("login", json!({"password": "hunter2"})),
            t.manifest("rbac.authorization.k8s.io/v1", "Role", "team:reader", role),
            t.claim("data", "slow"),
            marked("kept", "prune", "disabled"),
            marked("created-once", "ssa", "IfNotPresent"),
            marked("merged", "ssa", "Merge"),
            marked("ignored", "ssa", "Ignore"),
        ],
    );
    t.repo.put("base/app.yaml", t.app("base", "example.com/app:1"));
    t.repo.write("base/kustomization.yaml", "resources: [app.yaml]\n");
    t.repo.write("overlay/kustomization.yaml", OVERLAY);
    t.repo.put("crds/crd.yaml", [t.widget_crd("Namespaced", &["v1"])]);
    t.repo.put("widgets/widget.yaml", [t.widget("v1", "one")]);
    t.repo.put(
        "substituted/all.yaml",
        [
            t.config_map("${name}", "${unset:=default} in ${region}"),
            t.secret("substituted", json!({"password": "${password}"})),
        ],
    );
    let greeting = t.config_map("{{ .Release.Name }}-greeting", "{{ .Values.greeting }}");
    t.write_chart(
        "1.0.0",
        &[
            ("values.yaml", "greeting: hi\n"),
            ("templates/greeting.yaml", &greeting.to_string()),
            ("templates/NOTES.txt", NOTES),
        ],
    );
}

/// Puts the chart into the registry too.
fn chart_repository(t: &Scenario, registry: &Registry) -> http::Server {
    let folder = scratch_dir();
    tool("helm").arg("package").arg(t.repo.dir.join("chart")).current_dir(&folder).ok();
    tool("helm").args(["repo", "index", "."]).current_dir(&folder).ok();
    registry.push_chart(&folder.join("web-1.0.0.tgz"));
    http::Server::start(move |request| {
        let file = std::fs::read(folder.join(request.uri().path().trim_start_matches('/')));
        std::future::ready(Ok(
            file.map_or_else(|_| http::respond(404, ""), |it| http::respond(200, it))
        ))
    })
}

fn kustomizations(t: &Scenario) -> Vec<Object> {
    let patch = json!([{"op": "add", "path": "/spec/minReadySeconds", "value": 3}]).to_string();
    let specs = [
        ("plain", json!({})),
        (
            "overlay",
            json!({
                "targetNamespace": t.ns, "nameSuffix": "-eu", "wait": true,
                "images": [{"name": "example.com/app", "newTag": "2"}],
                "patches": [{"patch": patch, "target": {"kind": "Deployment"}}],
                "commonMetadata": {"labels": {"team": "shop"}, "annotations": {"contact": "#shop"}},
            }),
        ),
        ("crds", json!({})),
        ("widgets", json!({"dependsOn": [{"name": "crds"}]})),
        (
            "substituted",
            json!({"postBuild": {
                "substitute": {"name": "substituted", "region": "eu-1"},
                "substituteFrom": [{"kind": "Secret", "name": "variables"}],
            }}),
        ),
        ("oci", json!({"path": "./", "sourceRef": {"kind": "OCIRepository", "name": "manifests"}})),
    ];
    specs.into_iter().map(|(name, spec)| t.create(name, spec)).collect()
}

fn releases(t: &Scenario) -> Vec<Object> {
    let patch = json!([{"op": "add", "path": "/data/patched", "value": "yes"}]).to_string();
    let specs = [
        ("from-git", objects(numbered(t, "release", 1))),
        (
            "from-index",
            merged(
                objects(t.app("released", "example.com/app:1")),
                json!({
                    "chart": {"spec": {"chart": "web", "version": "1.x", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}},
                    "valuesFrom": [{"kind": "ConfigMap", "name": "values"}],
                    "driftDetection": {"mode": "enabled"},
                }),
            ),
        ),
        (
            "from-oci",
            json!({
                "chart": null, "chartRef": {"kind": "OCIRepository", "name": "web"}, "releaseName": "renamed",
                "postRenderers": [{"kustomize": {"patches": [{"patch": patch, "target": {"kind": "ConfigMap"}}]}}],
                "commonMetadata": {"labels": {"team": "shop"}},
            }),
        ),
    ];
    specs.into_iter().map(|(name, spec)| t.release(name, spec)).collect()
}
