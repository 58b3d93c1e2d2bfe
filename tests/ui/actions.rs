//! The buttons.

use crate::*;

#[test]
fn reconcile_pause_resume_and_rollback_say_what_they_will_do_and_do_it() {
    let t = Scenario::new();
    let (app, page) = sync_app(&t, &[("a", "1")]);
    let (_ui, browser) = open(&t);
    t.repo.put("app/all.yaml", [t.config_map("a", "2"), t.config_map("new", "2")]);
    let second = t.repo.commit();
    browser.go(&page);
    browser.click("Reconcile");
    browser.wait(
        "main",
        &["looks for a new revision", &format!("holdfast reconcile kustomization/app -n {}", t.ns)],
    );
    browser.click("Reconcile");
    browser.wait("#notice", &["is asked to reconcile"]);
    app.wait_applied(&second);
    browser.wait("#history", &["1 created, 1 changed"]);
    assert!(text(&browser.run("return location.pathname")).ends_with(&page));

    browser.click("Pause");
    browser.type_into("[name=reason]", "it's <b>$HOME</b>");
    browser.click("2 hours");
    browser.wait("#confirm", &[r"--reason='it'\''s <b>$HOME</b>' --for='2h'"]);
    browser.check_looks("pause");
    browser.click("Pause");
    browser.wait("#concern", &["paused until", "it's <b>$HOME</b>"]);
    assert_eq!(
        app.get()["metadata"]["annotations"]["holdfast.dev/paused-reason"],
        "it's <b>$HOME</b>"
    );
    browser.click("Resume");
    browser.wait("main", &["This ends the pause"]);
    t.cli(&["pause", "app", "--reason", "a later incident"]).ok();
    browser.click("Resume");
    browser.wait("main", &["Nothing was resumed"]);
    browser.click("Look again");
    browser.wait("main", &["This ends the pause", "a later incident"]);
    browser.click("Resume");
    browser.wait("h1", &["Ready"]);

    browser.click("Roll back");
    browser.wait("main", &["goes from", "Deletes 1 object", "+  value: \"1\""]);
    browser.check_looks("rollback");
    app.wait_applied(&push_app(&t, &[("a", "3")]));
    browser.click("Roll back");
    browser.wait("main", &["It has changed since you looked", "Nothing was rolled back"]);
    browser.click("Look again");
    browser.wait("main", &["+  value: \"2\""]);
    browser.click("Roll back");
    browser.wait("#notice", &["Pinned until", "git revert"]);
    t.object("ConfigMap", "a").wait_field("/data/value", "2");
    browser.wait("h1", &["Rolled back"]);
    browser.click("Resume");
    browser.wait("main", &["This ends the pin"]);
    browser.click("Resume");
    t.object("ConfigMap", "a").wait_field("/data/value", "3");
}

#[test]
fn a_review_has_deletions_first_and_no_secret_and_approves_only_what_it_has_shown() {
    let t = Scenario::new();
    t.repo.put("app/secret.yaml", [t.secret("login", json!({"password": "first-password"}))]);
    t.repo.put(
        "app/web.yaml",
        [merged(t.workload("Deployment", "web", json!({})), json!({"spec": {"replicas": 1}}))],
    );
    let (app, page) = sync_app(&t, &[("a", "1")]);
    eventually("a Pod", || t.api.list("Pod", &t.ns).pop().ok_or_else(String::new));
    t.policy(json!({"approval": "Always"}));
    t.repo
        .remove("app/web.yaml")
        .put("app/secret.yaml", [t.secret("login", json!({"password": "second-password"}))]);
    push_app(&t, &[("a", "<img src=x>")]);
    let (_ui, browser) = open(&t);
    browser.wait("#attention", &["Needs approval", "1 to prune"]);
    browser.click("Review");
    browser.wait(".change", &["prune", &format!("Deployment/{}/web", t.ns), "Takes along: Pod/"]);
    browser.wait(
        "main",
        &["+  value: <img src=x>", "*** (after)", "holdfast approve kustomization/app"],
    );
    let sent = browser.run("return [document.documentElement.outerHTML, document.images.length]");
    assert!(
        sent[1] == 0
            && ["-password", "c2Vjb25k", "Zmlyc3Q"].iter().all(|it| !text(&sent[0]).contains(it)),
        "{sent}"
    );
    browser.check_looks("review");

    let newer = push_app(&t, &[("a", "3")]);
    app.wait_message("Waiting", &[&newer, "--digest"]);
    browser.click("Approve all of it");
    browser.wait("main", &["It has changed since you looked", "Nothing was approved"]);
    assert!(app.get()["metadata"]["annotations"]["holdfast.dev/approve"].is_null());
    browser.click("Look again");
    browser.wait("main", &["+  value: \"3\""]);
    browser.click("Approve all of it");
    app.wait_applied(&newer);
    t.object("Deployment", "web").wait_gone();
    browser.wait("#history", &["approved by"]);
    browser.go(&format!("{page}/approve"));
    browser.wait("main", &["Nothing waits for approval"]);
}

#[test]
fn a_diff_of_5000_objects_comes_in_pages_with_its_deletion_on_the_first() {
    let t = Scenario::sharded();
    let _holdfast = t.start(&[]);
    let (app, page) = sync_app(&t, &[("z-old", "1")]);
    t.policy(json!({"approval": "Always"}));
    t.repo
        .put("app/all.yaml", (0..5000).map(|index| t.config_map(&format!("new-{index:04}"), "1")));
    t.push();
    app.wait_message("Waiting", &["5000 to create"]);
    let (_ui, browser) = open(&t);
    browser.go(&format!("{page}/approve"));
    browser.wait(".change", &["prune", "z-old"]);
    browser.wait("main", &["5000 to create", "1 to 100 of 5001", "Approve all of it"]);
    browser.click("Next");
    browser.wait("main", &["101 to 200 of 5001", "new-0100"]);
    app.wait_message("Waiting", &[&push_app(&t, &[("other", "1")]), "--digest"]);
    browser.click("Next");
    browser.wait("main", &["Its earlier pages are out of date"]);
}
