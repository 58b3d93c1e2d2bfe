//! The web page at 10,000 Kustomizations. It fails when a target is missed.

use std::io::{BufRead, BufReader, Write};
use std::time::Duration;

use crate::browser::Browser;
use crate::rig::{Rig, app_name, apply_all, timed};
use crate::server::Ui;
use crate::support::{Proxy, json};

const KUSTOMIZATIONS: usize = 10_000;
const CHANGES: usize = 20;
/// Resolves once the page has the text, as painted.
const SHOWN: &str = "return new Promise(function look(done) { \
    requestAnimationFrame(() => document.querySelector('h1').textContent == TEXT ? done() : look(done)) })";

pub fn run() {
    let mut rig = Rig::with_apps(0, app_name);
    rig.t.repo.put("app/a.yaml", [rig.t.config_map("${name}", "1")]);
    rig.t.push();
    let one = |index| {
        let spec = json!({"path": "./app", "postBuild": {"substitute": {"name": app_name(index)}}});
        rig.t.kustomization(&app_name(index), spec)
    };
    apply_all(&rig.t.api, &Vec::from_iter((0..KUSTOMIZATIONS).map(one)));
    rig.start();
    while rig.applied() < KUSTOMIZATIONS {
        std::thread::sleep(Duration::from_secs(2));
    }

    let t = &rig.t;
    let ui = Ui::start(t.cluster.holdfast(), &[]);
    let browser = Browser::start(&ui.url);
    let shown = |text: &str| drop(browser.run(&SHOWN.replace("TEXT", &json!(text).to_string())));
    let load = |path: &str| {
        timed(|| {
            browser.go(path);
            shown("Nothing needs you");
        })
    };
    let first = timed(|| browser.go(&ui.login()));
    let rows = browser.run("return document.querySelectorAll('tbody tr').length");
    let whole = first + timed(|| shown("Nothing needs you"));
    let warm = (0..5).map(|index| load(&format!("/?q=app-{index}"))).fold(0.0, f64::max);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    let page = ui.request("GET", "/", &[("cookie", &ui.cookie())], "").body;
    gzip.write_all(page.as_bytes()).unwrap();
    let bytes = gzip.finish().unwrap().len();
    println!(
        "| The page's first screen, {KUSTOMIZATIONS} Kustomizations | {} KB, {} KB gzipped; shown in {warm:.2} s at most. Just after the start: {rows} rows in {first:.2} s, and all in {whole:.2} s |",
        page.len() / 1000,
        bytes / 1000
    );

    browser.go("/");
    let change = |index: usize| {
        let pauses = index.is_multiple_of(2);
        t.object("Kustomization", &app_name(index / 2)).patch(json!({"spec": {"suspend": pauses}}));
        timed(|| shown(if pauses { "1 thing needs you" } else { "Nothing needs you" }))
    };
    let slowest = (0..CHANGES).map(change).fold(0.0, f64::max);
    println!(
        "| A change, the same, {CHANGES} times | shown in {slowest:.2} s at most; peak {} MiB |",
        ui.daemon.peak_memory() >> 20
    );
    drop((browser, ui));

    let [one, ten] = [1, 10].map(|tabs| requests(&rig, tabs));
    println!("| One tab and ten, the same | {one} and {ten} lists and watches |");
    assert!(
        bytes < 100_000 && warm.max(first) < 1.0 && slowest < 1.0 && ten <= one,
        "a target is missed"
    );
}

/// Until each tab has shown a change. The check of the credentials goes by the clock, and is not counted.
fn requests(Rig { t, .. }: &Rig, tabs: usize) -> usize {
    let proxy = Proxy::start(&t.cluster);
    let mut command = t.cluster.holdfast();
    command.arg("--kubeconfig").arg(t.kubeconfig_file("holdfast-system", "holdfast", proxy.url()));
    let ui = Ui::start(command, &[]);
    let cookie = ui.cookie();
    let headers = [("cookie", cookie.as_str()), ("accept", "text/event-stream")];
    let mut tabs = Vec::from_iter(
        (0..tabs).map(|_| BufReader::new(ui.send("GET", "/", &headers, "")).lines()),
    );
    for (suspend, text) in
        [(false, "Nothing needs you"), (true, "1 thing needs you"), (false, "Nothing needs you")]
    {
        t.object("Kustomization", &app_name(0)).patch(json!({"spec": {"suspend": suspend}}));
        assert!(tabs.iter_mut().all(|tab| tab.any(|line| line.unwrap().contains(text))));
    }
    proxy.take_calls().iter().filter(|call| call.method == "GET").count()
}
