//! The life of an installation that manages itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::kubelet::Kubelet;
use crate::support::*;

const HOME: &str = "holdfast-system";
const FLEET: usize = 150;

struct Installation {
    t: Scenario,
    kubelet: Kubelet,
    deployment: Pinned,
    managed: Vec<Pinned>,
}

#[test]
fn installation_is_inherited_upgraded_broken_mended_and_removed_and_no_object_is_recreated() {
    let mut installation = Installation::inherited();
    installation.refuse_to_lock_itself_out();
    installation.lose_its_rights_and_get_them_back();
    installation.upgrade_during_a_large_apply();
    installation.break_and_revert();
    installation.refuse_to_recreate();
    installation.uninstall();
}

impl Installation {
    fn inherited() -> Self {
        let t = Scenario::on(&Cluster::bare(&[]));
        t.cluster.holdfast().args(["install", "--image=holdfast:1"]).ok();
        let mut kubelet = Kubelet::new(&t.cluster, HOME);
        kubelet.expect(&[("holdfast:1", "leading")]);
        let deployment = t.api.object("Deployment", HOME, "holdfast").pin();
        let mut this = Self { t, kubelet, deployment, managed: Vec::new() };

        let (t, template) = (&this.t, this.deployment.get()["spec"]["template"].take());
        this.put_holdfast("holdfast:1", ("", ""));
        this.put_fleet("1");
        t.repo.put(
            "cluster/fleet.yaml",
            [t.git_repository("repo", json!({})), t.kustomization("fleet", json!({}))],
        );
        let revision = t.repo.commit();
        let mut bootstrap = t.cluster.holdfast();
        bootstrap.args([
            "bootstrap",
            "--url",
            &t.git.url("repo"),
            "--branch=master",
            "--path=cluster",
        ]);
        assert_contains(&bootstrap.ok(), &[&revision]);
        assert_eq!(this.deployment.owner(), "holdfast");
        assert_eq!(this.deployment.get()["spec"]["template"], template);

        t.object("Kustomization", "fleet").wait_applied(&revision);
        this.managed = (0..FLEET).map(|n| t.object("ConfigMap", &format!("m{n}")).pin()).collect();
        this
    }

    fn refuse_to_lock_itself_out(&self) {
        let (t, own, source) =
            (&self.t, self.own("Kustomization"), self.own("GitRepository").pin());
        self.put_holdfast("holdfast:1", (HOME, "elsewhere"));
        self.push();
        own.wait_error(&["lock itself out", "-n holdfast-system"]);
        assert!(!t.object("Namespace", "elsewhere").exists());

        self.put_holdfast("holdfast:1", ("", ""));
        let in_git = json!({"metadata": {"namespace": HOME}, "spec": source.get()["spec"]});
        t.repo.put(
            "cluster/source.yaml",
            [t.manifest(text(&source.get()["apiVersion"]), "GitRepository", "holdfast", in_git)],
        );
        own.wait_applied(&self.push());
        assert_eq!(source.owner(), "holdfast");
        t.repo.remove("cluster/source.yaml");
        own.wait_applied(&self.push());
        source.assert_survives();
    }

    /// The revision that took them is still in the Pod's cache when it leads again.
    fn lose_its_rights_and_get_them_back(&mut self) {
        self.put_holdfast("holdfast:1", ("  verbs:\n  - '*'", "  verbs:\n  - get"));
        self.push();
        self.kubelet.expect(&[("holdfast:1", "gitrepositories cannot be listed")]);
        self.put_holdfast("holdfast:1", ("", ""));
        let revert = self.push();
        let install = self.t.cluster.holdfast().args(["install", "--image=holdfast:1"]).run();
        assert_eq!(install.code, Some(0), "{}", install.stderr);
        assert_contains(&install.stderr, &["will put back what Git has"]);
        self.own("Kustomization").wait_applied(&revert);
        self.kubelet.expect(&[("holdfast:1", "leading")]);
    }

    fn upgrade_during_a_large_apply(&mut self) {
        let (writes, namespace) = (Arc::new(AtomicUsize::new(0)), self.t.ns.clone());
        let counted = writes.clone();
        self.kubelet.only().proxy.intercept(move |call| {
            let is_fleets = call.is_write()
                && call.namespace() == namespace
                && call.path.contains("/configmaps/");
            let stalls = is_fleets && counted.fetch_add(1, Ordering::Relaxed) >= FLEET / 3;
            if stalls { Verdict::Hang } else { Verdict::Pass }
        });
        self.put_holdfast("holdfast:2", ("prometheus.io/scrape: \"true\"", ""));
        self.put_fleet("2");
        let fleet = self.t.kustomization("fleet", json!({"timeout": "5m"}));
        self.t.repo.put("cluster/fleet.yaml", [self.t.git_repository("repo", json!({})), fleet]);
        let revision = self.push();
        self.own("Kustomization").wait_applied(&revision);
        let calls = self.kubelet.only().proxy.take_calls();
        let mut applies =
            calls.iter().filter(|call| call.is_write() && call.query.contains("force=true"));
        let last = applies.rfind(|call| !call.path.contains("/configmaps/")).unwrap();
        assert!(last.path.ends_with("/deployments/holdfast"), "{last:?}");
        let template = &self.deployment.get()["spec"]["template"];
        assert_eq!(template["metadata"]["annotations"], json!({"prometheus.io/port": "8080"}));

        self.t.source().request_reconcile();
        eventually("the apply to be under way", || match writes.load(Ordering::Relaxed) {
            sent if sent > FLEET / 3 => Ok(()),
            sent => Err(sent.to_string()),
        });
        self.kubelet.expect(&[("holdfast:2", "leading")]);
        self.t.object("Kustomization", "fleet").wait_applied(&revision);
        self.managed.iter().for_each(|it| assert_eq!(it.assert_survives()["data"]["value"], "2"));
    }

    fn break_and_revert(&mut self) {
        let leader = self.kubelet.only().process.pid();
        self.put_holdfast(
            "holdfast:3",
            ("serviceAccountName: holdfast", "serviceAccountName: default"),
        );
        self.push();
        self.kubelet.expect(&[
            ("holdfast:2", "leading"),
            ("holdfast:3", "gitrepositories cannot be listed"),
        ]);
        self.t.repo.git(&["revert", "--no-commit", "HEAD"]);
        self.push();
        self.kubelet.expect(&[("holdfast:2", "leading")]);
        assert_eq!(self.kubelet.only().process.pid(), leader);
    }

    fn refuse_to_recreate(&self) {
        let own = self.own("Kustomization");
        own.patch(json!({"spec": {"force": true}}));
        self.put_holdfast(
            "holdfast:2",
            ("app.kubernetes.io/name: holdfast", "app.kubernetes.io/name: other"),
        );
        self.push();
        own.wait_error(&["holdfast's own installation"]);
        self.deployment.assert_survives();
        self.t.repo.git(&["revert", "--no-commit", "HEAD"]);
        own.wait_applied(&self.push());
    }

    /// While holdfast runs, and would put back what Git has.
    fn uninstall(&mut self) {
        let (t, fleet) = (&self.t, self.t.object("Kustomization", "fleet").pin());
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]});
        let finalizers = json!({"finalizers": ["holdfast.dev/hook", "example.com/theirs"]});
        let job =
            json!({"metadata": finalizers, "spec": {"suspend": true, "template": {"spec": pod}}});
        let job = t.api.apply(&t.manifest("batch/v1", "Job", "hook", job));
        let policy = |name: &str, labels: Value| {
            let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["secrets"]});
            t.api.apply(&json!({
                "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicy",
                "metadata": {"name": name, "labels": labels},
                "spec": {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "true"}]},
            }))
        };
        let guard = json!({"holdfast.dev/migration-guard": "true", "app.kubernetes.io/part-of": "holdfast"});
        let (guard, theirs) = (policy("guard", guard), policy("theirs", json!({})).pin());

        assert_contains(
            &t.cluster.holdfast().arg("uninstall").ok(),
            &["delete Deployment/", "--yes"],
        );
        self.deployment.assert_survives();
        let output = t.cluster.holdfast().args(["uninstall", "--yes"]).ok();
        assert_contains(
            &output,
            &["keep CustomResourceDefinition/kustomizations.", "keep Namespace/"],
        );
        for kind in ["Deployment", "ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Lease"] {
            assert!(!self.own(kind).exists(), "{kind}");
        }
        assert!(!guard.exists());
        theirs.assert_survives();
        assert_eq!(job.get()["metadata"]["finalizers"], json!(["example.com/theirs"]));
        for object in [fleet.assert_survives(), t.source().get(), self.own("Kustomization").get()] {
            assert_eq!(object["metadata"]["finalizers"], Value::Null);
        }
        self.kubelet.run_until("the Pod to stop", |kubelet| kubelet.pods.is_empty());
        self.managed.iter().for_each(|it| drop(it.assert_survives()));
    }

    fn own(&self, kind: &str) -> Object {
        self.t.api.object(kind, HOME, "holdfast")
    }

    fn put_holdfast(&self, image: &str, (old, new): (&str, &str)) {
        let exported = holdfast().args(["install", "--export", "--image", image]).ok();
        assert_contains(&exported, &[old]);
        self.t.repo.write("cluster/holdfast.yaml", exported.replace(old, new));
    }

    fn put_fleet(&self, value: &str) {
        self.t
            .repo
            .put("fleet/all.yaml", (0..FLEET).map(|n| self.t.config_map(&format!("m{n}"), value)));
    }

    fn push(&self) -> String {
        let revision = self.t.repo.commit();
        self.own("GitRepository").request_reconcile();
        revision
    }
}
