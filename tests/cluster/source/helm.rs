//! HelmRepository and HelmChart, with the packages and indexes that Helm makes.

use std::path::PathBuf;

use super::buckets::Minio;
use super::cosign::{key_pair, sign};
use super::servers::read;
use super::{REVISION, docker_config, flux, http, secret, served_files, wait_ready_at};
use crate::support::http::{Server, header, respond};
use crate::support::*;

/// A folder of packages behind a server that gives ETags.
pub struct Charts {
    folder: PathBuf,
    front: Front,
    _server: Server,
}

impl Charts {
    pub fn start() -> Self {
        let folder = scratch_dir();
        let root = folder.clone();
        let server = Server::start(move |request| {
            let response =
                match std::fs::read(root.join(request.uri().path()[1..].replace("%2B", "+"))) {
                    Ok(file) if header(&request, "if-none-match") == sha256(&file) => {
                        respond(304, "")
                    }
                    Ok(file) => {
                        super::oci::with_header(respond(200, file.clone()), "etag", &sha256(&file))
                    }
                    Err(_) => respond(404, ""),
                };
            async { Ok(response) }
        });
        Self { folder, front: Front::start(&server.url.replace("http://", "")), _server: server }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.front.host)
    }

    /// Returns the package, once the index has it.
    pub fn add(&self, name: &str, version: &str) -> PathBuf {
        let chart = Repo { dir: scratch_dir() };
        write_chart(&chart, ".", name, version, json!([]));
        self.add_folder(&chart.dir);
        self.folder.join(format!("{name}-{version}.tgz"))
    }

    pub fn add_folder(&self, chart: &std::path::Path) {
        tool("helm").arg("package").arg(chart).arg("--destination").arg(&self.folder).ok();
        tool("helm").args(["repo", "index"]).arg(&self.folder).ok();
    }

    pub fn revision(&self) -> String {
        sha256(read(&self.folder.join("index.yaml")).as_bytes())
    }

    fn require_login(&self) {
        self.front.answer(|it| {
            (header(it, "authorization") != "Basic bWU6c2VjcmV0").then(|| respond(401, ""))
        });
    }
}

fn write_chart(repo: &Repo, folder: &str, name: &str, version: &str, dependencies: Value) {
    let metadata = format!(
        "apiVersion: v2\nname: {name}\nversion: {version}\nappVersion: '1.10'\ndependencies: {dependencies}\n"
    );
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Chart.Name }}}, data: {{ toJson .Values.data }}}";
    repo.write(&format!("{folder}/Chart.yaml"), metadata)
        .write(&format!("{folder}/templates/a.yaml"), template);
    repo.write(&format!("{folder}/values.yaml"), "data: {a: base, b: base}\n");
    repo.write(&format!("{folder}/values-prod.yaml"), "data: {b: prod}\n");
}

pub fn chart(t: &Scenario, name: &str, kind: &str, spec: Value) -> Object {
    t.source_of(
        "HelmChart",
        name,
        merged(json!({"chart": "web", "sourceRef": {"kind": kind, "name": "repo"}}), spec),
    )
}

fn login(t: &Scenario) -> Value {
    secret(t, "login", json!({"username": "me", "password": "secret"}))
}

/// What Helm makes of the package that a HelmChart serves.
fn rendered(chart: &Value) -> String {
    let package = scratch_dir().join("chart.tgz");
    std::fs::write(
        &package,
        http().get(text(&chart["status"]["artifact"]["url"])).send().unwrap().bytes().unwrap(),
    )
    .unwrap();
    tool("helm").arg("template").arg(&package).ok()
        + &tool("helm").args(["show", "chart"]).arg(package).ok()
}

#[test]
fn a_chart_follows_the_index_and_an_idle_poll_downloads_nothing() {
    let (t, charts) = (Scenario::new(), Charts::start());
    let [_, package, ..] =
        ["1.0.0", "1.2.0", "1.3.0-rc.1", "2.0.0"].map(|version| charts.add("web", version));
    let repository = t.source_of("HelmRepository", "repo", json!({"url": charts.url()}));
    wait_ready_at(&repository, &charts.revision());
    let web = chart(&t, "web", "HelmRepository", json!({"version": "1.x"}));
    let ready = wait_ready_at(&web, "1.2.0");
    assert_eq!(condition(&ready, "Ready")["message"], "pulled 'web' chart with version '1.2.0'");
    assert_eq!(ready["status"]["artifact"]["digest"], sha256(&std::fs::read(package).unwrap()));
    assert_eq!(ready["status"]["observedSourceArtifactRevision"], charts.revision());
    wait_ready_at(&chart(&t, "same", "HelmRepository", json!({"version": "1.2.0"})), "1.2.0");
    wait_ready_at(
        &t.source_of("HelmRepository", "same", json!({"url": charts.url() + "/"})),
        &charts.revision(),
    );
    repository.reconcile();
    web.reconcile();
    let requests = [
        "GET /index.yaml 200",
        "GET /web-1.2.0.tgz 200",
        "GET /index.yaml 304",
        "GET /index.yaml 304",
    ];
    assert_eq!(charts.front.take_requests(), requests);

    charts.add("web", "1.4.0");
    repository.request_reconcile();
    wait_ready_at(&web, "1.4.0");
}

#[test]
fn a_bad_index_or_package_keeps_the_last_good_one() {
    let (t, charts) = (Scenario::new(), Charts::start());
    charts.add("web", "1.0.0");
    let repository =
        t.source_of("HelmRepository", "repo", json!({"url": charts.url(), "interval": "300ms"}));
    let (web, good) =
        (chart(&t, "web", "HelmRepository", json!({"interval": "300ms"})), charts.revision());
    wait_ready_at(&web, "1.0.0");
    for (page, reason, cause) in [
        (b"<html>Please log in</html>".to_vec(), "IndexationFailed", "index of charts"),
        (vec![b' '; 51 << 20], "Failed", "larger than 50 MiB"),
    ] {
        let page = bytes::Bytes::from(page);
        charts.front.answer(move |_| Some(respond(200, page.clone())));
        assert_contains(&repository.wait_failed(reason), &[cause]);
        assert_eq!(repository.get().pointer(REVISION).unwrap(), &good);
        assert_eq!(condition(&web.reconcile(), "Ready")["status"], "True");
    }
    charts.front.answer(|it| it.uri().path().ends_with(".tgz").then(|| respond(200, "other")));
    charts.add("web", "1.1.0");
    assert_contains(&web.wait_failed("ChartPullError"), &["does not have the digest"]);
    assert_eq!(web.get().pointer(REVISION).unwrap(), "1.0.0");
    charts.front.pass_all();
    wait_ready_at(&web, "1.1.0");

    let absent = chart(&t, "absent", "HelmRepository", json!({"version": "3.x"}));
    assert_contains(&absent.wait_failed("InvalidChartReference"), &["has no version \"3.x\""]);
    charts.add("web", "3.0.0");
    wait_ready_at(&absent, "3.0.0");
}

#[test]
fn a_login_goes_to_another_host_only_with_pass_credentials() {
    let (t, index, packages) = (Scenario::new(), Charts::start(), Charts::start());
    index.add("web", "1.0.0");
    std::fs::copy(index.folder.join("web-1.0.0.tgz"), packages.folder.join("web-1.0.0.tgz"))
        .unwrap();
    tool("helm").args(["repo", "index", "--url", &packages.url()]).arg(&index.folder).ok();
    index.require_login();
    packages.require_login();
    let repository =
        t.source_of("HelmRepository", "repo", json!({"url": index.url(), "secretRef": login(&t)}));
    let web = chart(&t, "web", "HelmRepository", json!({}));
    assert_contains(
        &web.wait_failed("AuthenticationFailed"),
        &[&packages.url(), "wants credentials"],
    );
    repository.patch(json!({"spec": {"passCredentials": true}}));
    wait_ready_at(&web, "1.0.0");
}

#[test]
fn a_chart_in_a_registry_is_found_by_range_and_verified() {
    let (t, charts, registry) = (Scenario::new(), Charts::start(), Registry::private());
    for version in ["1.0.0", "1.1.0+b1", "2.0.0"] {
        registry.push_chart(&charts.add("web", version));
    }
    let spec = json!({"type": "oci", "url": registry.url("charts"), "insecure": true});
    let repository = t.source_of("HelmRepository", "repo", spec);
    repository.wait_field("/status", json!({}));
    let web = chart(&t, "web", "HelmRepository", json!({"version": "1.x"}));
    web.wait_failed("AuthenticationFailed");
    repository.patch(json!({"spec": {"secretRef": login(&t)}}));
    wait_ready_at(&web, "1.1.0+b1");
    let config = docker_config(&t, "config", &registry.front.host, "secret");
    repository.patch(json!({"spec": {"secretRef": config}}));
    wait_ready_at(&chart(&t, "exact", "HelmRepository", json!({"version": "2.0.0"})), "2.0.0");
    assert_eq!(t.report("helmrepository/repo")["ready"], true);

    let selector = json!({"mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip", "operation": "copy"});
    let spec = json!({"url": registry.url("charts/web"), "ref": {"semver": "1.x"}, "layerSelector": selector, "secretRef": config});
    let ready = t.source_of("OCIRepository", "web", spec).wait_ready();
    assert!(text(&ready["status"]["artifact"]["revision"]).starts_with("1.1.0_b1@sha256:"));
    assert_eq!(ready["status"]["artifact"]["digest"], web.get()["status"]["artifact"]["digest"]);

    let (keys, public) = key_pair();
    let verify = json!({"secretRef": secret(&t, "keys", json!({"team.pub": public}))});
    let signed =
        chart(&t, "signed", "HelmRepository", json!({"version": "1.0.0", "verify": verify}));
    assert_contains(&signed.wait_failed("ChartVerificationError"), &["has no signature"]);
    let flags = ["--tlog-upload=false", "--registry-username=me", "--registry-password=secret"];
    sign(&keys, &format!("{}/charts/web:1.0.0", registry.host), &flags);
    signed.request_reconcile();
    signed.wait_condition("SourceVerified", "True");
}

#[test]
fn a_folder_is_packaged_with_its_dependencies_and_values_files() {
    let (t, charts, registry) = (Scenario::sharded(), Charts::start(), Registry::start());
    let _holdfast = t.start(&["--artifact-listen=127.0.0.1:0"]);
    charts.add("db", "1.1.0");
    charts.require_login();
    registry.push_chart(&Charts::start().add("cache", "3.0.0"));
    t.source_of(
        "HelmRepository",
        "registry",
        json!({"type": "oci", "url": registry.url("charts"), "insecure": true}),
    );
    let dependencies = json!([
        {"name": "db", "version": "1.x", "repository": charts.url()},
        {"name": "cache", "version": "^3", "repository": registry.url("charts")},
        {"name": "common", "version": "0.1.0", "repository": "file://../common"},
    ]);
    write_chart(&t.repo, "charts/web", "web", "1.0.0", dependencies);
    write_chart(&t.repo, "charts/common", "common", "0.1.0", json!([]));
    t.repo.write("charts/web/.helmignore", "*.md\n").write("charts/web/notes.md", "");
    let commit = t.push();
    let files = ["charts/web/values.yaml", "./charts/web/values-prod.yaml"];
    let web = chart(
        &t,
        "web",
        "GitRepository",
        json!({"chart": "./charts/web", "valuesFiles": files, "reconcileStrategy": "Revision"}),
    );
    web.wait_error(&["the dependency \"db\"", "wants credentials"]);
    t.source_of(
        "HelmRepository",
        "private",
        json!({"url": charts.url() + "/", "secretRef": login(&t)}),
    );

    let version = format!("1.0.0+{}.1", &commit["master@sha1:".len()..][..12]);
    let ready = wait_ready_at(&web, &version);
    assert_eq!(condition(&ready, "Ready")["reason"], "ChartPackageSucceeded");
    let parts = [
        "name: db}",
        "name: cache}",
        "name: common}",
        r#"{name: web}, data: {"a":"base","b":"prod"}"#,
    ];
    assert_contains(
        &rendered(&ready),
        &[&parts[..], &["appVersion: \"1.10\"", &format!("version: {version}")]].concat(),
    );
    assert!(!served_files(&ready).contains_key("web/notes.md"));
    wait_ready_at(&web, &format!("1.0.0+{}.1", &t.push()["master@sha1:".len()..][..12]));
}

#[test]
fn values_files_replace_those_of_a_chart_from_a_repository() {
    let (t, charts) = (Scenario::sharded(), Charts::start());
    let _holdfast = t.start(&["--artifact-listen=127.0.0.1:0"]);
    charts.add("web", "1.0.0");
    t.source_of("HelmRepository", "repo", json!({"url": charts.url()}));
    let web = chart(
        &t,
        "web",
        "HelmRepository",
        json!({"valuesFiles": ["values-prod.yaml", "absent.yaml"]}),
    );
    assert_contains(&web.wait_failed("ValuesFilesError"), &["absent.yaml"]);
    web.patch(json!({"spec": {"ignoreMissingValuesFiles": true}}));
    let ready = wait_ready_at(&web, "1.0.0+2");
    assert_eq!(ready["status"]["observedValuesFiles"], json!(["values-prod.yaml"]));
    assert_contains(&rendered(&ready), &[r#"data: {"b":"prod"}"#]);
}

#[test]
fn a_chart_that_keeps_its_version_makes_no_new_artifact_even_across_a_restart() {
    let (t, minio) = (Scenario::sharded(), Minio::start());
    let mut holdfast = t.start(&[]);
    write_chart(&t.repo, "web", "web", "1.0.0", json!([]));
    let package = std::fs::read(Charts::start().add("web", "4.0.0")).unwrap();
    t.repo.write("web.tgz", &package);
    t.push();
    let packaged = wait_ready_at(
        &chart(&t, "packaged", "GitRepository", json!({"chart": "web.tgz"})),
        "4.0.0",
    );
    assert_eq!(packaged["status"]["artifact"]["digest"], sha256(&package));
    let web = chart(&t, "web", "GitRepository", json!({}));
    let first = wait_ready_at(&web, "1.0.0")["status"]["artifact"].take();
    t.repo.write("web/values.yaml", "data: {}");
    web.wait_field("/status/observedSourceArtifactRevision", t.push());
    holdfast.restart();
    assert_eq!(web.reconcile()["status"]["artifact"], first);
    chart(&t, "outside", "GitRepository", json!({"chart": "../web"}))
        .wait_failed("InvalidChartReference");

    let line = minio.put("web/Chart.yaml", "{apiVersion: v2, name: web, version: 2.0.0}");
    minio.source(&t, "repo", json!({}));
    let of_bucket = chart(&t, "bucket", "Bucket", json!({"reconcileStrategy": "Revision"}));
    wait_ready_at(&of_bucket, &format!("2.0.0+{}", &sha256(line.as_bytes())[7..19]));
}

#[test]
fn the_flux_cli_creates_gets_and_reconciles_repositories_and_charts() {
    let (t, charts) = (Scenario::new(), Charts::start());
    charts.add("web", "1.0.0");
    flux(&t, &format!("create source helm repo --url={} --interval=1h", charts.url()));
    flux(&t, "create source helm registry --url=oci://127.0.0.1:1/charts --interval=1h");
    flux(&t, "create source chart web --source=HelmRepository/repo --chart=web --interval=1h");
    charts.add("web", "1.1.0");
    flux(&t, "reconcile source helm repo");
    flux(&t, "reconcile source chart web");
    assert_contains(
        &flux(&t, "get sources all"),
        &["helmrepository/repo", "helmrepository/registry", "helmchart/web", "1.1.0"],
    );
    charts.add("web", "1.2.0");
    assert_contains(&t.cli(&["reconcile", "helmchart/web"]).ok(), &["1.2.0"]);
}

#[test]
fn a_repository_that_asks_for_a_wait_gets_it_also_once_the_cache_is_lost() {
    let (t, charts) = (Scenario::sharded(), Charts::start());
    charts.add("web", "1.0.0");
    let (holdfast, repository) =
        (t.start(&[]), t.source_of("HelmRepository", "repo", json!({"url": charts.url()})));
    repository.wait_ready();
    drop(holdfast);
    charts.front.answer(|_| Some(super::oci::with_header(respond(429, ""), "retry-after", "600")));
    charts.front.take_requests();
    let _holdfast = t.start(&[]);
    repository.wait_error(&["429"]);
    (0..3).for_each(|_| drop(repository.reconcile()));
    assert_eq!(charts.front.take_requests(), ["GET /index.yaml 429"]);
}
