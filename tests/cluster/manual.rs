//! The manual's examples work as they are written, and its links lead somewhere.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use regex::Regex;

use crate::flux::takeover::leave_as_flux;
use crate::operation::kubelet::Kubelet;
use crate::support::*;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
const EXAMPLE_SERVER: &str = "https://git.example.com/";

fn read(page: &Path) -> String {
    std::fs::read_to_string(Path::new(PROJECT).join(page)).unwrap()
}

/// Has a cluster, and a working copy of one repository.
struct Reader {
    t: Scenario,
    working_copy: Repo,
    kubelet: Kubelet,
}

impl Reader {
    fn on(cluster: &Arc<Cluster>) -> Self {
        let kubelet = Kubelet::new(cluster, "holdfast-system");
        Self { t: Scenario::on(cluster), working_copy: Repo::init(&scratch_dir()), kubelet }
    }

    fn clone_repository(&self, name: &str, branch: &str) {
        let (origin, copy) = (self.t.repo.dir.with_file_name(name), &self.working_copy);
        tool("git").args(["init", "--bare"]).arg(&origin).ok();
        copy.git(&["checkout", "-b", branch]);
        copy.git(&["remote", "add", "origin", origin.to_str().unwrap()]);
        for setting in ["push.default current", "user.name Test", "user.email test@example.com"] {
            copy.git(&Vec::from_iter(["config"].into_iter().chain(setting.split(' '))));
        }
    }

    /// Pushes a folder of `examples`.
    fn push_example(&self, name: &str) {
        self.clone_repository(name, "master");
        let (copy, folder) = (&self.working_copy, Path::new("examples").join(name));
        tool("cp").arg("-R").arg(format!("{PROJECT}/examples/{name}/.")).arg(&copy.dir).ok();
        copy.write("sync.yaml", self.with_own_server(&folder.join("sync.yaml"))).commit();
        copy.git(&["push"]);
    }

    fn with_own_server(&self, file: &Path) -> String {
        read(file).replace(EXAMPLE_SERVER, &self.t.git.url(""))
    }

    /// The blocks of shell in a page.
    fn examples(&self, page: &str) -> Vec<String> {
        let blocks = Regex::new(r"(?s)```sh\n(.*?)```").unwrap();
        blocks.captures_iter(&self.with_own_server(page.as_ref())).map(|it| it[1].into()).collect()
    }

    /// Returns what it has printed.
    fn run(&mut self, example: &str) -> String {
        let script = format!("holdfast() {{ \"$0\" \"$@\"; }}\n{example}");
        let mut shell = self.t.cluster.tool("bash");
        shell.args(["-ec", &script, env!("CARGO_BIN_EXE_holdfast")]);
        shell.current_dir(&self.working_copy.dir);
        let running = std::thread::spawn(move || shell.ok());
        self.kubelet.run_until(example, |_| running.is_finished());
        running.join().unwrap()
    }

    fn follow(&mut self, page: &str) -> Vec<String> {
        self.examples(page).iter().map(|example| self.run(example)).collect()
    }
}

#[test]
fn getting_started_syncs_a_folder_and_prunes() {
    let mut reader = Reader::on(&Cluster::bare(&[]));
    reader.clone_repository("fleet", "main");
    let printed = reader.follow("docs/getting-started.md");
    assert_contains(&printed[2], &["ConfigMap/shop/settings", "healthy"]);
    assert_contains(&printed[3], &["Drop the settings", "Add the shop"]);
    assert!(!reader.t.api.object("ConfigMap", "shop", "settings").exists());
}

#[test]
fn switching_from_flux_keeps_its_objects_and_applies_the_next_commit() {
    let mut reader = Reader::on(&Cluster::with_flux(&["--network-policy=false"]));
    let t = &reader.t;
    t.repo.put("app/a.yaml", [t.config_map("a", "1")]);
    let (app, objects) = leave_as_flux(t, &[t.config_map("a", "1")], &t.push());

    assert_contains(&reader.follow("docs/flux.md")[0], &["/app: supported", "changes nothing"]);
    let t = &reader.t;
    t.repo.put("app/a.yaml", [t.config_map("a", "2")]);
    app.wait_applied(&t.push());
    assert_eq!(objects[0].assert_survives()["data"]["value"], "2");
}

#[test]
fn migrating_the_example_app_leaves_its_objects_and_no_release() {
    let mut reader = Reader::on(&Cluster::start());
    reader.push_example("migration");
    assert_contains(&reader.follow("docs/migration.md")[1], &["OwnedElsewhere"]);
    let Scenario { api, cluster, .. } = &reader.t;
    api.object("Kustomization", "shop", "shop").wait_ready();
    api.object("Deployment", "shop", "shop").wait_owner("shop");
    assert_eq!(cluster.tool("helm").args(["list", "-n", "shop", "-q"]).ok().trim(), "");
}

#[test]
fn troubleshooting_leads_to_the_pod_and_then_tries_again_and_pauses() {
    let mut reader = Reader::on(&Cluster::start());
    reader.kubelet.expect(&[(concat!("holdfast:", env!("CARGO_PKG_VERSION")), "leading")]);
    let (examples, t) = (reader.examples("docs/troubleshooting.md"), &reader.t);
    let in_shop = |it| merged(it, json!({"metadata": {"namespace": "shop"}}));
    let put = |t: &Scenario, pods| {
        t.repo.put("web/a.yaml", [in_shop(t.deployment("web", pods))]).commit()
    };
    put(t, 1);
    t.api.apply(&namespace("shop"));
    t.api.apply(&in_shop(t.git_repository("repo", json!({}))));
    let web = t.kustomization("web", json!({"wait": true, "timeout": "15m"}));
    let web = t.api.apply(&labelled(in_shop(web), "team", "shop"));
    web.wait("wait for its Pod", |it| it["status"].to_string().contains("0 of 1 Pods"));
    eventually("that Pod", || t.api.list("Pod", "shop").pop().ok_or_else(String::new));
    assert_contains(&reader.run(&examples[0]), &["0 of 1 Pods", "Pod/shop/web-"]);

    let fix = put(&reader.t, 0);
    reader.run(&examples[1]);
    assert_eq!(web.get()["status"]["lastAppliedRevision"], fix);
    assert_contains(&reader.run(&examples[2]), &["paused", "resumed"]);
}

#[test]
fn rolling_out_the_example_reaches_only_the_canary() {
    let mut reader = Reader::on(&Cluster::start());
    reader.push_example("canary");
    // No kubelet runs the shop's Pods.
    let idle = read("examples/canary/web/web.yaml".as_ref()).replace("replicas: 2", "replicas: 0");
    reader.working_copy.write("web/web.yaml", idle).commit();
    reader.working_copy.git(&["push"]);
    assert_contains(&reader.run(&reader.examples("docs/rollouts.md")[0]), &["Soaking"]);
    let has_shop = |target| reader.t.api.object("Deployment", target, "web").exists();
    assert_eq!(["web-canary", "web-east", "web-west"].map(has_shop), [true, false, false]);
}

#[test]
fn operating_two_replicas_gives_one_leader() {
    let mut reader = Reader::on(&Cluster::bare(&[]));
    assert_contains(&reader.follow("docs/operations.md")[0], &["HOLDER", "holdfast-"]);
    let image = "registry.example.com/holdfast:0.1.0";
    reader.kubelet.expect(&[(image, "leading"), (image, "standing by")]);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let folders = ["", "docs"].map(|it| std::fs::read_dir(Path::new(PROJECT).join(it)).unwrap());
    let files = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    let pages: Vec<PathBuf> = files.filter(|it| it.extension() == Some("md".as_ref())).collect();
    let links = Regex::new(r"\]\(([^:)#]*)(?:#([^)]+))?\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|it: char| !it.is_alphanumeric() && it != '-', "")
    };
    let mut broken = Vec::new();
    for page in &pages {
        for link in links.captures_iter(&read(page)) {
            let target =
                if link[1].is_empty() { page.clone() } else { page.with_file_name(&link[1]) };
            let has = |wanted: regex::Match| {
                read(&target).lines().any(|it| it.starts_with('#') && anchor(it) == wanted.as_str())
            };
            if !target.exists() || !link.get(2).is_none_or(has) {
                broken.push(format!("{}: {}", page.display(), &link[0]));
            }
        }
    }
    assert!(pages.len() > 20 && broken.is_empty(), "{broken:#?}");
}
