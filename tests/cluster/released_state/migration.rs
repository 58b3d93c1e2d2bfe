//! A migration that has retired its release, and adopted one of two objects.

use super::listed;
use super::restore::{restore, start};
use crate::support::*;

const GUARD: &str = "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy";

struct Migration {
    objects: [Pinned; 2],
    /// The App and the Chart.
    operated: [Pinned; 2],
    _holdfast: Holdfast,
    t: Scenario,
}

impl Migration {
    /// The controller runs, and has left it where the command stopped.
    fn restored() -> Self {
        let t = restore(&["migration"]);
        let objects = ["web-a", "web-b"].map(|name| t.object("ConfigMap", name).pin());
        let operated = ["App", "Chart"].map(|kind| {
            let kind = format!("application.giantswarm.io/v1alpha1/{kind}");
            t.api.object(&kind, "giantswarm", "web").pin()
        });
        let before = objects.each_ref().map(|object| object.get());
        let holdfast = start(&t);
        t.object("Kustomization", "web").reconcile();
        assert_eq!(
            listed(&t, "web"),
            ["ConfigMap/shop/web-b owned-elsewhere", "helm/shop/web migrating"]
        );
        assert_eq!(objects.each_ref().map(|object| object.get()), before);
        Self { objects, operated, _holdfast: holdfast, t }
    }

    fn run(&self, flag: &str) {
        let arguments = ["migrate", "app/web", "-n", "giantswarm", "--to", "shop/web", flag];
        self.t.cluster.holdfast().args(arguments).ok();
    }

    fn releases(&self) -> String {
        self.t.tool("helm", &["list", "--short"]).ok().trim().into()
    }

    fn progress(&self) -> Object {
        self.t.object("Secret", "holdfast-migration-web")
    }
}

#[test]
fn stored_migration_goes_on_to_its_end() {
    let migration = Migration::restored();
    migration.run("--yes");

    let web = migration.t.object("Kustomization", "web");
    web.wait_ready();
    assert_eq!(web.inventory(), migration.t.ids(&["web-a", "web-b"]));
    for object in &migration.objects {
        let metadata = &object.assert_survives()["metadata"];
        assert!(metadata["annotations"]["meta.helm.sh/release-name"].is_null(), "{metadata}");
        assert_eq!(object.owner(), "web");
    }
    migration.operated.iter().for_each(|object| object.wait_gone());
    assert_eq!(migration.progress().get()["metadata"]["labels"]["status"], "finished");
    assert_eq!(migration.releases(), "");
}

#[test]
fn stored_migration_rolls_back_from_its_backup() {
    let migration = Migration::restored();
    migration.run("--rollback");

    for object in &migration.objects {
        let metadata = &object.assert_survives()["metadata"];
        assert_eq!(metadata["annotations"]["meta.helm.sh/release-name"], "web");
        assert_eq!(metadata["labels"]["helm.sh/chart"], "web-1.0.0");
        assert_eq!(object.owner(), "");
    }
    for object in &migration.operated {
        let annotations = object.assert_survives()["metadata"]["annotations"].to_string();
        assert!(!annotations.contains("/paused"), "{annotations}");
    }
    assert_eq!(migration.releases(), "web");
    assert!(!migration.progress().exists());
    assert!(!migration.t.object(GUARD, "holdfast-migration.shop.web").exists());
}
