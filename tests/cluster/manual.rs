//! The manual's examples work as they are written, and its links lead somewhere.

use std::path::{Path, PathBuf};

use regex::Regex;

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
    _holdfast: Holdfast,
}

impl Reader {
    fn of(repository: &str, branch: &str) -> Self {
        let t = Scenario::on(&Cluster::start());
        // No kubelet runs the Deployment that a guide installs.
        let _holdfast = Holdfast::start(&t.cluster, &t.cluster.server, &[]);
        let origin = t.repo.dir.with_file_name(repository);
        tool("git").args(["init", "--bare"]).arg(&origin).ok();
        let working_copy = Repo::init(&scratch_dir());
        working_copy.git(&["checkout", "-b", branch]);
        working_copy.git(&["remote", "add", "origin", origin.to_str().unwrap()]);
        for setting in ["push.default current", "user.name Test", "user.email test@example.com"] {
            working_copy.git(&Vec::from_iter(["config"].into_iter().chain(setting.split(' '))));
        }
        Self { t, working_copy, _holdfast }
    }

    /// Runs each block of shell in the page, and returns what each has printed.
    fn follow(&self, page: &str) -> Vec<String> {
        let page = read(page.as_ref()).replace(EXAMPLE_SERVER, &self.t.git.url(""));
        let blocks = Regex::new(r"(?s)```sh\n(.*?)```").unwrap();
        let run = |block: regex::Captures| {
            let script = format!("holdfast() {{ \"$0\" \"$@\"; }}\n{}", &block[1]);
            let mut shell = self.t.cluster.tool("bash");
            shell.args(["-ec", &script, env!("CARGO_BIN_EXE_holdfast")]);
            shell.current_dir(&self.working_copy.dir).ok()
        };
        blocks.captures_iter(&page).map(run).collect()
    }
}

#[test]
fn getting_started_syncs_a_folder_and_prunes() {
    let reader = Reader::of("fleet", "main");
    let printed = reader.follow("docs/getting-started.md");
    assert_contains(&printed[2], &["ConfigMap/shop/settings", "healthy"]);
    assert_contains(&printed[3], &["Drop the settings", "Add the shop"]);
    assert!(!reader.t.api.object("ConfigMap", "shop", "settings").exists());
}

#[test]
fn migrating_the_example_app_leaves_its_objects_and_no_release() {
    let reader = Reader::of("migration", "master");
    let (copy, api) = (&reader.working_copy, &reader.t.api);
    tool("cp").arg("-R").arg(format!("{PROJECT}/examples/migration/.")).arg(&copy.dir).ok();
    let sync = read("examples/migration/sync.yaml".as_ref());
    copy.write("sync.yaml", sync.replace(EXAMPLE_SERVER, &reader.t.git.url(""))).commit();
    copy.git(&["push"]);

    let printed = reader.follow("docs/migration.md");
    assert_contains(&printed[1], &["OwnedElsewhere"]);
    api.object("Kustomization", "shop", "shop").wait_ready();
    api.object("Deployment", "shop", "shop").wait_owner("shop");
    assert_eq!(reader.t.cluster.tool("helm").args(["list", "-n", "shop", "-q"]).ok().trim(), "");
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
