//! Work follows change: how many requests, fetches and builds each thing takes.

use crate::support::*;

const APPS: usize = 5;
const IMAGE: &str = "example.com/app:1";

struct Metered {
    holdfast: Holdfast,
    proxy: Proxy,
    t: Scenario,
}

impl Metered {
    /// `APPS` apps in the folder `apps`, which nothing syncs yet.
    fn new() -> Self {
        let t = Scenario::sharded();
        let proxy = Proxy::start(&t.cluster);
        let holdfast = t.start_behind(&proxy, &["--log-level", "debug"]);
        for index in 0..APPS {
            t.repo.put(&format!("apps/{index}.yaml"), t.app(&format!("app-{index}"), IMAGE));
        }
        t.source().wait_field("/status/artifact/revision", t.push());
        t.source().wait_event("Normal", &[]);
        proxy.take_calls();
        Self { holdfast, proxy, t }
    }

    /// Syncs the apps, and waits until nothing more happens to them.
    fn synced(spec: Value) -> (Self, Object) {
        let metered = Self::new();
        let apps = metered.t.create("apps", spec);
        apps.wait_event("Normal", &["Applied revision"]);
        metered.await_quiet_deployments();
        (metered, apps)
    }

    /// The Deployment controller's writes would turn one of ours into a conflict.
    fn await_quiet_deployments(&self) {
        for index in 0..APPS {
            self.t.object("Deployment", &format!("app-{index}")).wait(
                "be rolled out",
                |deployment| {
                    condition(deployment, "Progressing")["reason"] == "NewReplicaSetAvailable"
                },
            );
        }
    }

    fn spent(&self) -> Spent {
        Spent::in_calls(&self.proxy.take_calls())
    }

    /// Waits for ten runs in a row that ask nothing.
    fn wait_idle(&self) {
        eventually("ten runs with no request", || {
            self.proxy.take_calls();
            let runs = self.logged("reconciled");
            eventually("ten runs", || {
                (self.logged("reconciled") >= runs + 10).then_some(()).ok_or_else(String::new)
            });
            let calls = self.proxy.take_calls();
            (Spent::in_calls(&calls) == Spent::default()).then_some(()).ok_or(format!("{calls:#?}"))
        });
    }

    /// How often the log has that message about this scenario.
    fn logged(&self, message: &str) -> usize {
        self.holdfast.log().matches(&format!("\"message\":\"{message}\"")).count()
    }

    fn fetches(&self) -> usize {
        self.t.git.requests().iter().filter(|request| request.contains("want ")).count()
    }
}

#[test]
fn a_first_sync_costs_one_request_per_object_and_five_per_kustomization() {
    let (metered, _) = Metered::synced(json!({}));
    let spent = metered.spent();
    assert_eq!((spent.objects, spent.kustomizations), (4 * APPS, 5));
}

#[test]
fn intervals_pass_with_no_request_no_fetch_and_no_build() {
    let spec = json!({"interval": "100ms", "postBuild": {"substituteFrom": [{"kind": "ConfigMap", "name": "absent", "optional": true}]}});
    let (metered, apps) = Metered::synced(spec);
    metered.t.source().patch(json!({"spec": {"interval": "100ms"}}));
    metered.t.source().reconcile();
    apps.reconcile();
    metered.spent();

    let (runs, polls, fetches) =
        (metered.logged("reconciled"), metered.t.git.requests().len(), metered.fetches());
    eventually("ten intervals", || {
        let passed = metered.logged("reconciled") >= runs + 10
            && metered.t.git.requests().len() >= polls + 10;
        passed.then_some(()).ok_or_else(String::new)
    });
    let calls = metered.proxy.take_calls();
    assert_eq!(Spent::in_calls(&calls), Spent::default(), "{calls:#?}");
    assert_eq!((metered.fetches(), metered.logged("building")), (fetches, 1));
}

#[test]
fn a_commit_costs_what_it_touched() {
    let (metered, apps) = Metered::synced(json!({}));
    let t = &metered.t;
    metered.spent();

    t.repo.write("README.md", "Nothing reads this.");
    apps.wait_applied(&t.push());
    assert_eq!((metered.spent().objects, metered.logged("building")), (0, 1));

    let mut app = t.app("app-0", IMAGE);
    app[3]["spec"]["ingressClassName"] = "inner".into();
    t.repo.put("apps/0.yaml", app);
    apps.wait_applied(&t.push());
    assert_eq!((metered.spent().objects, metered.logged("building")), (1, 2));
}

#[test]
fn a_restart_costs_one_request_per_object_and_changes_none() {
    let (mut metered, apps) = Metered::synced(json!({}));
    let versions = |t: &Scenario| {
        let objects = ["Service", "Deployment", "networking.k8s.io/v1/Ingress"]
            .map(|kind| t.api.list(kind, &t.ns))
            .concat();
        objects
            .iter()
            .map(|object| object["metadata"]["resourceVersion"].clone())
            .collect::<Vec<_>>()
    };
    let before = versions(&metered.t);
    metered.holdfast.kill();
    metered.spent();
    let request = apps.request_reconcile();
    metered.holdfast.restart();
    apps.wait_field("/status/lastHandledReconcileAt", request);
    assert_eq!(metered.spent().objects, 4 * APPS);
    assert_eq!(versions(&metered.t), before);
}

#[test]
fn status_writes_and_other_managers_fields_cause_no_request() {
    let (metered, apps) = Metered::synced(json!({}));
    metered.spent();
    let service = metered.t.object("Service", "app-0");
    service.patch_status(json!({"conditions": [{"type": "Seen", "status": "True", "reason": "Test", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}));
    service.patch_as("mesh", json!({"metadata": {"annotations": {"mesh": "on"}}}));

    // One watch serves both, so when this is undone those have been seen.
    let other = metered.t.object("Service", "app-1");
    other.delete();
    other.wait_exists();
    apps.reconcile();
    assert_eq!(metered.spent().objects, 1);
}

#[test]
fn kustomizations_share_one_watch_per_kind() {
    let metered = Metered::new();
    let t = &metered.t;
    for name in ["a", "b", "c"] {
        t.repo.put(&format!("{name}/app.yaml"), t.app(name, IMAGE));
        t.sync(name, json!({}));
    }
    let calls = metered.proxy.take_calls();
    assert_eq!(
        calls.iter().filter(|call| call.is_watch() && call.path.ends_with("/services")).count(),
        1
    );
}

#[test]
fn changed_files_go_before_a_mere_new_revision() {
    let t = Scenario::sharded();
    let proxy = Proxy::start(&t.cluster);
    let _holdfast = t.start_behind(&proxy, &["--concurrency", "1"]);
    let names = ["a", "b", "c", "z"];
    let all = names.map(|name| {
        t.repo.put(&format!("{name}/map.yaml"), [t.config_map(name, "1")]);
        t.sync(name, json!({}))
    });
    let revision = t.push();
    all.iter().for_each(|one| drop(one.wait_applied(&revision)));
    proxy.take_calls();

    t.repo.put("z/map.yaml", [t.config_map("z", "2")]);
    let revision = t.push();
    all.iter().for_each(|one| drop(one.wait_applied(&revision)));
    let calls = proxy.take_calls();
    let first = calls.iter().find(|call| {
        call.is_write()
            && (call.path.contains("/configmaps/") || call.path.contains("/kustomizations/"))
    });
    assert!(first.unwrap().path.ends_with("/configmaps/z"), "{calls:#?}");
}

#[test]
fn a_held_deletion_costs_no_request_while_it_waits() {
    let (metered, apps) = Metered::synced(json!({"interval": "100ms"}));
    metered.t.repo.remove("apps").put("apps/none.yaml", []);
    apps.wait_applied(&metered.t.push());
    apps.wait_event("Warning", &["held"]);
    apps.reconcile();
    metered.spent();
    apps.reconcile();
    assert_eq!(metered.spent(), Spent { kustomizations: 1, ..Spent::default() });
}

#[test]
fn a_held_namespace_and_crd_cost_no_request_and_go_once_they_are_empty() {
    let (metered, apps) = Metered::synced(json!({"interval": "100ms"}));
    let t = &metered.t;
    let containers = [namespace(&t.inner()), t.widget_crd("Namespaced", &["v1"])];
    t.repo.put("apps/containers.yaml", containers.clone());
    apps.wait_applied(&t.push());
    let kept = annotated(t.inside(t.config_map("kept", "1")), "helm.sh/resource-policy", "keep");
    let (kept, widget) = (t.api.apply(&kept), t.api.apply(&t.widget("v1", "w")));
    let [inner, crd] =
        containers.map(|it| t.api.object(text(&it["kind"]), "", text(&it["metadata"]["name"])));
    t.repo.remove("apps/containers.yaml");
    apps.wait_applied(&t.push());
    metered.wait_idle();

    kept.annotate("helm.sh/resource-policy", Value::Null);
    apps.wait("ask for approval", |it| {
        !text(&condition(it, "PruneHeld")["message"]).contains("kept or paused")
    });
    metered.wait_idle();
    assert!(inner.get()["metadata"]["deletionTimestamp"].is_null() && crd.exists());
    widget.delete();
    kept.delete();
    crd.wait_gone();
    inner.wait_gone();
}

#[test]
fn objects_without_owner_labels_cost_no_request_and_are_followed() {
    const SSA: &str = "kustomize.toolkit.fluxcd.io/ssa";
    let (metered, apps) = Metered::synced(json!({"interval": "100ms"}));
    let t = &metered.t;
    let present = t.api.apply(&t.config_map("present", "theirs"));
    let paused =
        t.api.apply(&annotated(t.config_map("paused", "theirs"), "holdfast.dev/paused", "true"));
    let once = annotated(t.config_map("present", "ours"), SSA, "IfNotPresent");
    t.repo.put("apps/more.yaml", [once, t.config_map("paused", "ours")]);
    apps.wait_applied(&t.push());
    metered.wait_idle();

    apps.patch(json!({"spec": {"interval": "1h"}}));
    apps.reconcile();
    present.delete();
    present.wait_field("/data/value", "ours");
    paused.annotate("holdfast.dev/paused", Value::Null);
    paused.wait_field("/data/value", "ours");
}
