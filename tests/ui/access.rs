//! Who gets in, and what each may see.

use crate::*;

#[test]
fn nothing_passes_without_the_token_or_from_another_origin_and_a_get_changes_nothing() {
    let t = Scenario::new();
    let (app, page) = sync_app(&t, &[("a", "1")]);
    let (ui, pause) = (Ui::start(t.cli(&[]), &[]), format!("{page}/pause"));
    let (link, cookie) = (ui.login(), ui.cookie());
    let (login, own) = (("cookie", cookie.as_str()), ("origin", ui.url.as_str()));
    let refused = [
        ("GET", link.as_str(), vec![], 401),
        ("GET", &page, vec![], 401),
        ("GET", "/", vec![("accept", "text/event-stream")], 401),
        ("GET", "/", vec![("cookie", &cookie[..cookie.len() - 1])], 401),
        ("GET", "/", vec![login, ("host", "other.example")], 403),
        ("POST", &pause, vec![own], 401),
        ("POST", &pause, vec![login], 403),
        ("POST", &pause, vec![login, ("origin", "http://127.0.0.1:1")], 403),
        ("POST", &page, vec![login, own], 405),
        ("GET", "/secret/a/b", vec![login], 404),
    ];
    for (method, path, headers, status) in refused {
        let answer = ui.request(method, path, &headers, "");
        assert_eq!(answer.status, status, "{method} {path} {headers:?}");
        assert!(!answer.body.contains(&t.ns), "{}", answer.body);
    }
    assert_contains(
        &ui.request("POST", &pause, &[login, own], "for=soon").body,
        &["is not a duration", "soon"],
    );
    let before = app.get();
    for action in ["reconcile", "pause", "resume", "approve", "rollback"] {
        let answer =
            ui.request("GET", &format!("{page}/{action}?for=1h&digest=pause"), &[login], "");
        assert_contains(
            answer.headers["content-security-policy"].to_str().unwrap(),
            &["default-src 'none'", "frame-ancestors 'none'"],
        );
    }
    assert_eq!(
        (&app.get()["metadata"]["annotations"], &app.get()["spec"]),
        (&before["metadata"]["annotations"], &before["spec"])
    );
    eventually("another link", || {
        (ui.login() != link).then_some(()).ok_or_else(|| ui.daemon.log())
    });
    assert_eq!(ui.cookie(), cookie);
    assert_contains(
        &t.cli(&["ui", "--listen", ":0"]).fails(),
        &["not on loopback", "--forward-token"],
    );
}

#[test]
fn a_forwarded_token_shows_what_its_owner_may_read_until_it_expires() {
    let (t, other) = (Scenario::new(), Scenario::new());
    let (app, page) = sync_app(&t, &[("a", "1")]);
    let (_, foreign) = sync_app(&other, &[("theirs", "1")]);
    t.viewer(&["configmaps"]);
    t.account("nobody", &["configmaps"]);
    // It is started with the admin's kubeconfig, whose rights nobody must get.
    let ui = Ui::start(t.cluster.holdfast(), &["--forward-token", "--host", "team.example"]);
    let get = |path: &str, token: &str| {
        ui.request(
            "GET",
            path,
            &[("host", "team.example"), ("x-forwarded-access-token", token)],
            "",
        )
    };
    let wait = |path: &str, token: &str, part: &str| {
        eventually(part, || {
            Some(get(path, token).body).filter(|it| it.contains(part)).ok_or_else(String::new)
        })
    };
    let holdfast = t.cluster.token_for("holdfast-system", "holdfast");
    assert_contains(&get(&foreign, &holdfast).body, &["theirs"]);
    wait(&format!("/?ns={}", other.ns), &holdfast, &foreign);
    assert_eq!((get("/", "").status, get("/", "unknown").status), (401, 401));
    wait("/", &t.cluster.token_for(&t.ns, "nobody"), "Which namespace is yours?");

    let browser = Browser::start(&ui.url);
    browser.send_token(&t.cluster.token_for(&t.ns, "viewer"));
    browser.go("/");
    browser.wait(
        "main",
        &[&format!("only the namespace {} is shown", t.ns), &format!("{}/app", t.ns)],
    );
    browser.wait(
        "#unread",
        &["stored in Secrets", "you may not read them", "you may list, but not watch"],
    );
    browser.check_looks("limited");
    browser.go(&format!("/?ns={}", other.ns));
    browser.wait("main", &[&format!("nor in {}", other.ns)]);
    browser.go(&foreign);
    assert!(!browser.wait("main", &["You lack a permission"]).contains("theirs"));

    browser.go(&format!("{page}/pause"));
    browser.click("Pause");
    browser.wait("main", &["You lack a permission", "cannot patch"]);
    assert!(app.get()["spec"]["suspend"].is_null());
    browser.go(&format!("{page}/rollback"));
    browser.wait("main", &["You may not patch Kustomizations"]);

    browser.go(&page);
    browser.wait("#objects", &["ConfigMap", "Healthy"]);
    browser.wait("#unread", &["Histories, which are Secrets", "Events"]);
    t.object("ServiceAccount", "viewer").delete();
    assert!(
        !browser
            .wait("main", &["Your credentials no longer work", "Log in again"])
            .contains("ConfigMap")
    );
    browser.send_token(&holdfast);
    browser.wait("#history", &["Succeeded"]);
}

#[test]
fn with_multi_tenant_the_preview_of_a_rollback_fetches_nothing_from_loopback() {
    let t = Scenario::new();
    let (app, page) = sync_app(&t, &[("a", "1")]);
    app.wait_applied(&push_app(&t, &[("a", "2")]));
    let token = t.cluster.token_for("holdfast-system", "holdfast");
    let preview = |flags: &[&str]| {
        let ui = Ui::start(t.cluster.holdfast(), &[&["--forward-token"], flags].concat());
        let headers = [("x-forwarded-access-token", token.as_str())];
        ui.request("GET", &format!("{page}/rollback"), &headers, "").body
    };
    assert_contains(&preview(&[]), &["goes from"]);
    assert_contains(&preview(&["--multi-tenant"]), &["which --multi-tenant refuses"]);
}

#[test]
fn the_chart_deploys_it_with_an_account_that_has_no_rights() {
    let t = Scenario::new();
    let render = |values: &str| {
        let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/config/chart");
        t.tool(
            "helm",
            &["template", "holdfast", chart, "--show-only", "templates/ui.yaml", "--set", values],
        )
        .run()
    };
    assert_contains(&render("replicas=1").stderr, &["could not find template"]);
    let file = scratch_dir().join("ui.yaml");
    std::fs::write(
        &file,
        render("multiTenant=true,ui.enabled=true,ui.hosts={team.example},flags={--concurrency=2,--no-remote-bases}")
            .stdout,
    )
    .unwrap();
    t.tool("kubectl", &["apply", "--validate=strict", "-f"]).arg(file).ok();
    let pod = t.object("Deployment", "holdfast-ui").get()["spec"]["template"]["spec"].clone();
    assert_eq!(
        pod["containers"][0]["args"],
        json!([
            "ui",
            "--forward-token",
            "--listen",
            "0.0.0.0:8080",
            "--host",
            "team.example",
            "--no-remote-bases",
            "--multi-tenant"
        ])
    );
    assert_eq!(pod["serviceAccountName"], "holdfast-ui");
    assert!(
        t.object("Service", "holdfast-ui").exists() && t.api.list("RoleBinding", &t.ns).is_empty()
    );
}
