//! The real Alertmanager.

use super::*;

#[test]
fn alert_lasts_across_a_restart_until_its_failure_ends() {
    let (t, folder) = (Scenario::sharded(), scratch_dir());
    let files = Repo { dir: folder.clone() };
    files.write("config", "{route: {receiver: none}, receivers: [{name: none}]}");
    // Where the copy from scripts/tools looks for them.
    for name in ["default", "email"] {
        files.write(&format!("usr/share/prometheus/alertmanager/{name}.tmpl"), "");
    }
    let flags = [
        "--config.file=config",
        "--storage.path=data",
        "--web.listen-address=127.0.0.1:0",
        "--cluster.listen-address=",
    ];
    let daemon = Daemon::start(tool("prometheus-alertmanager").current_dir(&folder).args(flags));
    let url = eventually("Alertmanager to listen", || {
        let log = daemon.log();
        let address =
            log.split_once("\"Listening on\" address=").and_then(|(_, rest)| rest.split_once('\n'));
        address.map(|(it, _)| format!("http://{it}/api/v2/alerts")).ok_or(log.clone())
    });
    let firing = |what: &str, test: &dyn Fn(&[Value]) -> bool| {
        eventually(what, || {
            let all: Vec<Value> = client().get(&url).send().unwrap().json().unwrap();
            test(&all).then(|| all.clone()).ok_or(format!("{all:?}"))
        })
    };
    let mut holdfast = t.start(&[]);
    let app = t.ready_app();
    let alert = merged(errors(), json!({"eventMetadata": {"app-version": "1"}, "summary": "shop"}));
    t.notify("am", json!({"type": "alertmanager", "address": url}), alert);
    t.await_alerts();

    t.break_app("First");
    let first = firing("an alert", &|all| all.len() == 1).remove(0);
    let (labels, annotations) = (&first["labels"], &first["annotations"]);
    assert_eq!(
        [
            &labels["alertname"],
            &labels["app_version"],
            &labels["name"],
            &annotations["summary"],
            &annotations["subject"]
        ],
        ["FluxKustomizationBuildfailed", "1", "app", "shop", "First"]
    );
    holdfast.restart();
    firing("its end to be put off", &|all| {
        all.len() == 1 && text(&all[0]["endsAt"]) > text(&first["endsAt"])
    });
    t.break_app("Second");
    firing("only that of the new commit", &|all| {
        all.len() == 1 && all[0]["annotations"]["subject"] == "Second"
    });
    t.fix_app();
    firing("it to be resolved", &|all| all.is_empty());

    t.break_app("Third");
    firing("another", &|all| all.len() == 1);
    app.delete();
    firing("it to go with its object", &|all| all.is_empty());
}
