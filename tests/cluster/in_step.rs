//! A sync passes over the objects that it has found in step, and misses nothing for that.

use std::cell::Cell;

use crate::support::*;

struct App {
    holdfast: Holdfast,
    proxy: Proxy,
    kustomization: Object,
    commits: Cell<u32>,
    t: Scenario,
}

impl App {
    /// Of the ConfigMaps `a`, `b` and `counter`, and of `more` others.
    fn start(more: usize) -> Self {
        let t = Scenario::sharded();
        let proxy = Proxy::start(&t.cluster);
        let holdfast = t.start_behind(&proxy, &["--log-level", "debug"]);
        for name in ["a", "b", "counter"] {
            t.repo.put(&format!("app/{name}.yaml"), [t.config_map(name, "git")]);
        }
        t.repo.put("app/more.yaml", (0..more).map(|it| t.config_map(&format!("{it:0>60}"), "git")));
        let kustomization = t.sync("app", json!({}));
        let app = Self { holdfast, proxy, kustomization, commits: Cell::new(0), t };
        app.settle();
        app
    }

    #[track_caller]
    fn count(&self) {
        self.commits.set(self.commits.get() + 1);
        self.commit(self.t.config_map("counter", &self.commits.get().to_string()));
    }

    /// Commits to `counter` until a sync builds that file alone, and decides on that object alone.
    #[track_caller]
    fn settle(&self) {
        eventually("a sync of one object", || {
            let earlier = self.holdfast.log();
            self.count();
            let log = self.holdfast.log().split_off(earlier.len());
            let is_partial = log.contains("\"only_edits\":true") && log.contains("\"objects\":1,");
            if is_partial { Ok(()) } else { Err(log) }
        });
    }

    #[track_caller]
    fn commit(&self, manifest: Value) {
        let file = format!("app/{}.yaml", text(&manifest["metadata"]["name"]));
        self.t.repo.put(&file, [manifest]);
        self.kustomization.wait_applied(&self.t.push());
    }
}

#[test]
fn commit_edit_and_deletion_each_reach_an_object_that_was_passed_over() {
    let app = App::start(0);
    let (t, a) = (&app.t, app.t.object("ConfigMap", "a"));
    a.patch(json!({"data": {"value": "by hand"}}));
    a.wait_field("/data/value", "git");

    app.settle();
    app.commit(t.config_map("a", "new"));
    assert_eq!(t.value_of("a"), "new");

    app.settle();
    t.object("ConfigMap", "b").delete();
    t.object("ConfigMap", "b").wait_field("/data/value", "git");
}

#[test]
fn object_that_takes_the_place_of_another_has_that_one_pruned_and_no_other() {
    let app = App::start(0);
    let (t, b) = (&app.t, app.t.object("ConfigMap", "b").pin());
    t.repo.put("app/a.yaml", [t.config_map("a2", "git")]);
    app.kustomization.wait_applied(&t.push());
    t.object("ConfigMap", "a").wait_gone();
    assert_eq!(app.kustomization.inventory(), t.ids(&["a2", "b", "counter"]));
    b.assert_survives();
}

#[test]
fn keep_by_hand_is_listed_and_outlasts_the_syncs_of_other_objects() {
    let app = App::start(0);
    let (t, a) = (&app.t, app.t.object("ConfigMap", "a").pin());
    a.annotate("helm.sh/resource-policy", "keep");
    t.wait_listed("app", "ConfigMap", "a", "kept");
    app.commit(t.config_map("b", "new"));
    t.wait_listed("app", "ConfigMap", "a", "kept");
    t.repo.remove("app/a.yaml");
    app.kustomization.wait_applied(&t.push());
    a.assert_survives();
}

#[test]
fn edit_that_a_broken_watch_misses_is_undone() {
    let app = App::start(0);
    let a = app.t.object("ConfigMap", "a");
    app.proxy.silence_watches("/configmaps");
    app.proxy.intercept(|call| match call.path.ends_with("/configmaps") {
        true => Verdict::Refuse(403),
        false => Verdict::Pass,
    });
    a.patch(json!({"data": {"value": "by hand"}}));
    app.proxy.expire_watches();
    eventually("a sync to read the object", || {
        app.count();
        Some(app.t.value_of("a")).filter(|it| it == "git").ok_or("it is as edited".into())
    });
}

#[test]
fn large_inventory_outlasts_the_statuses_that_leave_it_out_and_is_repaired_after_an_edit() {
    let app = App::start(200);
    let listed = app.kustomization.inventory();
    assert_eq!(listed.len(), 203);
    let mut inventory = app.kustomization.get()["status"]["inventory"].take();
    inventory["entries"].as_array_mut().unwrap().pop();
    app.kustomization.patch_status(json!({"inventory": inventory}));
    app.commit(app.t.config_map("b", "new"));
    app.kustomization.wait_inventory(listed);

    app.settle();
    app.t.repo.remove("app/a.yaml");
    app.kustomization.wait_applied(&app.t.push());
    app.t.object("ConfigMap", "a").wait_gone();
}
