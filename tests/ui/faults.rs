//! The page stays current, and says so when it cannot.

use std::io::{BufRead, BufReader};

use crate::*;

#[test]
fn a_change_keeps_focus_text_and_scroll_and_a_deleted_object_or_a_lost_server_is_said() {
    let t = Scenario::new();
    let (app, page) = sync_app(&t, &[("a", "1")]);
    (0..30).for_each(|index| drop(t.create(&format!("app-{index:02}"), json!({"suspend": true}))));
    let (mut ui, browser) = open(&t);
    browser.wait("h1", &["30 things need you"]);
    browser.type_into("body", "/");
    browser.type_into("#search", "APP-1");
    browser.wait(".chips", &["Paused 10"]);
    let state = "return [location.search, document.activeElement.id, document.activeElement.value, scrollY]";
    let before = browser.run(state);
    assert!(
        before[0] == "?q=APP-1" && before[1] == "search" && before[3].as_f64() > Some(0.0),
        "{before}"
    );
    t.create("app-199", json!({"suspend": true}));
    browser.wait("#everything", &["Paused 11", "app-199"]);
    assert_eq!(browser.run(state), before);
    browser.go("/?q=app-2&state=Ready");
    browser.wait("#everything", &["Paused 10", "Nothing matches"]);

    browser.go(&page);
    browser.wait("#objects", &["ConfigMap"]);
    app.delete();
    browser.wait("main", &[&format!("There is no Kustomization {}/app", t.ns)]);
    t.create("app", json!({}));
    browser.wait("#objects", &["ConfigMap", "Healthy"]);

    ui.daemon.kill();
    browser.wait("#lost", &["The connection to holdfast ui is lost"]);
    let _again = Ui::start(t.cli(&[]), &["--listen", ui.url.trim_start_matches("http://")]);
    browser.wait("main", &["You are not logged in", "Open the link"]);
}

#[test]
fn it_begins_with_advice_and_outlasts_an_api_server_that_goes_away() {
    let t = Scenario::on(&Cluster::bare(&[]));
    let ui = Ui::start(t.cluster.holdfast(), &[]);
    let browser = Browser::start(&ui.url);
    browser.go(&ui.login());
    browser.wait("main", &["holdfast is not installed here", "holdfast install"]);
    t.cluster.holdfast().arg("install").ok();
    browser.wait("main", &["Nothing is synced yet", "flux create source git"]);
    browser.check_looks("first-run");
    for (path, text) in [
        ("/dependencies", "No Kustomization or HelmRelease"),
        ("/fleets", "There are no fleets"),
        ("/sources", "There are no sources"),
        ("/migrations", "No migration"),
        ("/plans", "There are no Plans"),
    ] {
        browser.go(path);
        browser.wait("main", &[text]);
    }
    browser.go("/");
    t.create("before", json!({}));
    browser.wait("#everything", &["before"]);

    t.cluster.stop();
    browser.wait("#outage", &["The API server does not answer", "This is what was last read"]);
    browser.wait("#everything", &["before"]);
    t.cluster.restart();
    t.create("after", json!({}));
    browser.wait("#everything", &["before", "after"]);
    browser.wait_hidden("#outage");
}

#[test]
fn ten_tabs_share_the_lists_and_watches_of_one() {
    let t = Scenario::new();
    let (app, _) = sync_app(&t, &[("a", "1")]);
    let proxy = Proxy::start(&t.cluster);
    let mut command = t.cli(&["--kubeconfig"]);
    command.arg(t.kubeconfig_file("holdfast-system", "holdfast", proxy.url()));
    let ui = Ui::start(command, &[]);
    let cookie = ui.cookie();
    let tab = |index: usize| {
        let headers = [("cookie", cookie.as_str()), ("accept", "text/event-stream")];
        BufReader::new(ui.send("GET", &format!("/?page={}", index % 2), &headers, "")).lines()
    };
    let mut tabs = Vec::from_iter((0..10).map(tab));
    assert!(tabs.iter_mut().all(|tab| tab.any(|line| line.unwrap().contains("Nothing needs you"))));
    app.patch(json!({"spec": {"suspend": true}}));
    assert!(tabs.iter_mut().all(|tab| tab.any(|line| line.unwrap().contains("1 thing needs you"))));
    let calls = proxy.take_calls();
    let reads = calls.iter().filter(|it| it.path.ends_with("/kustomizations"));
    assert_eq!(Vec::from_iter(reads.map(Call::is_watch)), [false, true], "{calls:#?}");
}

#[test]
fn a_slow_first_listing_shows_what_has_come_and_does_not_say_that_all_is_well() {
    let t = Scenario::new();
    sync_app(&t, &[("a", "1")]);
    let proxy = Proxy::start(&t.cluster);
    proxy.intercept(|call| {
        if call.path.ends_with("/helmreleases") { Verdict::Hang } else { Verdict::Pass }
    });
    let mut command = t.cli(&["--kubeconfig"]);
    command.arg(t.kubeconfig_file("holdfast-system", "holdfast", proxy.url()));
    let ui = Ui::start(command, &[]);
    let cookie = ui.cookie();
    let page = eventually("the Kustomization", || {
        let page = ui.request("GET", "/", &[("cookie", &cookie)], "").body;
        Some(page).filter(|it| it.contains(&format!("{}/app", t.ns))).ok_or_else(String::new)
    });
    assert_contains(&page, &["<h1>Still reading the cluster</h1>"]);
}

#[test]
fn the_overview_says_which_record_it_cannot_read() {
    let t = Scenario::new();
    sync_app(&t, &[("a", "1")]);
    let (_ui, browser) = open(&t);
    let record = t.secret("holdfast-record-other", json!({}));
    let record = t.api.apply(&labelled(record, "holdfast.dev/record", "2"));
    browser.wait("#unread", &["holdfast-record-other", "has format 2"]);
    browser.wait("main", &["app"]);
    record.delete();
}
