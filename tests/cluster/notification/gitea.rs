//! The real Gitea: its push webhook, and the statuses of its commits.

use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;

use super::*;

const NOBODY: u32 = 65534;

struct Gitea {
    url: String,
    token: String,
    _daemon: Daemon,
    _folder: tempfile::TempDir,
}

impl Gitea {
    fn start() -> Self {
        // It tells no port that it has chosen, so it gets an address of its own.
        let host =
            format!("127.{}.{}.{}", fastrand::u8(1..255), fastrand::u8(..), fastrand::u8(1..255));
        let (folder, url) = (tempfile::tempdir().unwrap(), format!("http://{host}:3000"));
        let settings = format!(
            "[server]\nHTTP_ADDR={host}\nROOT_URL={url}\nLOCAL_ROOT_URL={url}/\nDISABLE_SSH=true\nOFFLINE_MODE=true\n\
             [database]\nDB_TYPE=sqlite3\n[security]\nINSTALL_LOCK=true\n[webhook]\nALLOWED_HOST_LIST=loopback\n\
             [cron.update_checker]\nENABLED=false\n"
        );
        let (program, config) = (folder.path().join("gitea"), folder.path().join("app.ini"));
        std::fs::write(&config, settings).unwrap();
        tool("sh").args(["-c", r#"cp "$(command -v gitea)" "$0""#]).arg(&program).ok();
        // It refuses to run as root.
        let user = (config.metadata().unwrap().uid() == 0).then_some(NOBODY);
        [folder.path(), &config].iter().for_each(|it| chown(it, user, user).unwrap());
        let gitea = |line: &str| {
            let mut command = tool(&program);
            command
                .current_dir(folder.path())
                .env("HOME", folder.path())
                .env_remove("GIT_CONFIG_GLOBAL");
            command
                .arg("--config")
                .arg(&config)
                .arg("--work-path")
                .arg(folder.path())
                .args(line.split(' '));
            if let Some(user) = user {
                command.uid(user).gid(user).env("USER", "nobody");
            }
            command
        };
        gitea("migrate").ok();
        let made = gitea("admin user create --username team --password Not-a-secret1 --email team@example.com --access-token").ok();
        let token = made
            .lines()
            .find_map(|it| it.split_once("Access token was successfully created... "))
            .unwrap()
            .1
            .trim()
            .into();
        let daemon = Daemon::start(&mut gitea("web"));
        eventually("Gitea to listen", || {
            client().get(format!("{url}/api/healthz")).send().map_err(|_| daemon.log())
        });
        Self { url, token, _daemon: daemon, _folder: folder }
    }

    fn call(&self, path: &str, body: Option<Value>) -> Value {
        let url = format!("{}/api/v1/{path}", self.url);
        let request = body.map_or(client().get(&url), |body| client().post(&url).json(&body));
        request
            .header("authorization", format!("token {}", self.token))
            .send()
            .unwrap()
            .error_for_status()
            .unwrap()
            .json()
            .unwrap()
    }

    /// Returns the commit.
    fn add_file(&self, path: &str, content: &str) -> String {
        let content = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, content);
        let made = self
            .call(&format!("repos/team/fleet/contents/{path}"), Some(json!({"content": content})));
        text(&made["commit"]["sha"]).into()
    }

    /// Waits until the commit has just these, by name and state.
    #[track_caller]
    fn wait_statuses(&self, commit: &str, expected: &[&str]) {
        eventually(&format!("{expected:?}"), || {
            let all = self.call(&format!("repos/team/fleet/commits/{commit}/statuses"), None);
            let all = all
                .as_array()
                .unwrap()
                .iter()
                .map(|it| format!("{} {}", text(&it["context"]), text(&it["status"])));
            let mut all = Vec::from_iter(all);
            all.sort();
            (all == expected).then_some(()).ok_or(format!("{all:?}"))
        });
    }
}

#[test]
fn push_is_applied_at_once_and_its_commit_turns_green_or_red() {
    let (t, gitea) = (Scenario::sharded(), Gitea::start());
    let holdfast = t.start(&["--webhook-listen=127.0.0.1:0"]);
    gitea.call(
        "user/repos",
        Some(json!({"name": "fleet", "auto_init": true, "default_branch": "master"})),
    );
    let first = gitea.add_file("app/a.yaml", &t.config_map("a", "1").to_string());
    let address = format!("{}/team/fleet.git", gitea.url);
    t.api.apply(&t.secret("gitea", json!({"token": gitea.token})));
    let name = "alert.metadata.name + '/' + event.involvedObject.name";
    t.notify("status", json!({"type": "gitea", "address": address, "secretRef": {"name": "gitea"}, "commitStatusExpr": name}), json!({}));
    t.await_alerts();
    t.api.apply(&t.git_repository("fleet", json!({"url": address, "interval": "1h"})));
    t.create("app", json!({"sourceRef": {"name": "fleet"}}));
    gitea.wait_statuses(&first, &["status/app success"]);

    let spec = json!({"type": "github", "events": ["push"], "secretRef": {"name": "gitea"}, "resources": [{"kind": "GitRepository", "name": "fleet"}]});
    let path = t.receiver("gitea", spec).wait_ready()["status"]["webhookPath"].take();
    let url =
        format!("http://{}{}", text(&holdfast.wait_log("taking webhooks")["address"]), text(&path));
    let config = json!({"url": url, "content_type": "json", "secret": gitea.token});
    gitea.call(
        "repos/team/fleet/hooks",
        Some(json!({"type": "gitea", "active": true, "events": ["push"], "config": config})),
    );
    let broken = gitea.add_file("app/bad.yaml", "kind: [");
    gitea.wait_statuses(&broken, &["status/app failure"]);

    t.object("Provider", "status").patch(json!({"spec": {"commitStatusExpr": "'test'"}}));
    let test = |more: &[&str]| t.cli(&["notify", "test", "status"]).args(more).run();
    assert_contains(&test(&[]).stderr, &["--commit"]);
    assert_contains(&test(&["--commit", &first]).stdout, &["201 Created"]);
    assert_contains(&test(&["--commit", &first]).stdout, &["has that status already"]);
    gitea.wait_statuses(&first, &["status/app success", "test success"]);
}
