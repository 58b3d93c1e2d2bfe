//! The metrics, the alert rules and the dashboard, as a real Prometheus takes them.

use super::CONFIG;
use crate::support::*;

struct Prometheus {
    url: String,
    daemon: Daemon,
}

impl Prometheus {
    fn scrape(target: &str) -> Self {
        let dir = scratch_dir();
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [format!("{CONFIG}/monitoring/alerts.yaml")],
            "scrape_configs": [{"job_name": "holdfast", "static_configs": [{"targets": [target]}]}],
        });
        std::fs::write(dir.join("prometheus.yml"), config.to_string()).unwrap();
        let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let listen = format!("--web.listen-address={free}");
        let daemon = Daemon::start(tool("prometheus").current_dir(dir).arg(listen));
        Self { url: format!("http://{free}"), daemon }
    }

    /// Waits until the query has a result whose every value passes `test`.
    #[track_caller]
    fn wait(&self, query: &str, test: impl Fn(f64) -> bool) {
        eventually(query, || {
            let output =
                tool("promtool").args(["query", "-o", "json", "instant", &self.url, query]).run();
            let series: Vec<Value> = serde_json::from_str(&output.stdout).unwrap_or_default();
            let passes = |one: &Value| text(&one["value"][1]).parse().is_ok_and(&test);
            match !series.is_empty() && series.iter().all(passes) {
                true => Ok(()),
                false => Err(format!("{output:?}\n{}", self.daemon.log())),
            }
        });
    }
}

#[test]
fn every_dashboard_query_has_data_and_the_figures_are_true() {
    let t = Scenario::sharded();
    let holdfast = t.start(&[]);
    let prometheus = Prometheus::scrape(text(&holdfast.wait_log("listening")["address"]));
    t.repo.put("app/a.yaml", [t.config_map("a", "1"), t.claim("data", "slow")]);
    let app = t.sync("app", json!({}));
    let broken = t.create("missing", json!({}));
    broken.wait_failed("ArtifactFailed");
    prometheus.wait(r#"holdfast_managed_objects{name="app"}"#, |count| count == 2.0);

    t.repo.put("app/a.yaml", [t.config_map("a", "2")]);
    app.wait_applied(&t.push());
    t.object("ConfigMap", "a").patch(json!({"data": {"value": "edited"}}));
    for query in [
        r#"gotk_reconcile_condition{name=~"app|repo",type="Ready",status="True"}"#,
        r#"gotk_reconcile_condition{name="missing",type="Ready",status="False"}"#,
        r#"holdfast_held_deletions{name="app"}"#,
        r#"holdfast_drift_corrections_total{name="app"}"#,
        "holdfast_commit_to_applied_seconds_count",
        "leader_election_master_status",
        r#"count(ALERTS{alertname="HoldfastDeletionsHeld",name="app"})"#,
        r#"count(ALERTS{alertname="HoldfastNotReady",name="missing"})"#,
    ] {
        prometheus.wait(query, |value| value == 1.0);
    }
    let dashboard: Value =
        serde_json::from_str(include_str!("../../../config/monitoring/dashboard.json")).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        for target in panel["targets"].as_array().unwrap() {
            prometheus.wait(text(&target["expr"]), f64::is_finite);
        }
    }

    broken.delete();
    eventually("the series of a deleted Kustomization to end", || {
        Some(holdfast.get("/metrics").1)
            .filter(|page| page.contains("\"missing\""))
            .map_or(Ok(()), Err)
    });
}

#[test]
fn alert_rules_are_valid_and_fire_when_they_should() {
    tool("promtool").args(["check", "rules", &format!("{CONFIG}/monitoring/alerts.yaml")]).ok();
    let cases = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/operation/alerts.yaml");
    tool("promtool").args(["test", "rules", cases]).ok();
}
