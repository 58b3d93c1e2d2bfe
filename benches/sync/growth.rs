//! How holdfast's costs grow with ten times as much to look after.

use crate::rig::{Rig, app_name, until};
use crate::support::json;
use crate::target::at_most;
use crate::{APPS, IMAGE, drift_times};

/// Enough of them that the clock's tick of 10 ms does not matter.
const COMMITS: usize = 20;

pub fn owners() {
    let run = |apps: usize| {
        let mut rig = Rig::with_apps(apps, app_name);
        let (seconds, _) = rig.first_sync(&Vec::from_iter((0..apps).map(app_name)));
        let cpu_seconds = rig.cpu_seconds();
        (rig, seconds, cpu_seconds)
    };
    let (.., few) = run(APPS);
    let (rig, seconds, many) = run(10 * APPS);
    let (_, slow) = drift_times(&rig);
    println!(
        "| 10,000 Kustomizations | {seconds:.0} s; peak {} MiB; {many:.1} CPU seconds, {} times the {few:.1} of 1,000; drift undone in {} ms at the 95th percentile |",
        at_most(rig.memory("VmHWM"), 250.0),
        at_most(many / few, 12.0),
        at_most(1000.0 * slow, 100.0)
    );
}

pub fn prune() {
    let [few, many] = [50, 500].map(|apps| {
        let mut rig = Rig::with_apps(apps, app_name);
        rig.first_sync(&Vec::from_iter((0..apps).map(app_name)));
        let (t, before) = (&rig.t, rig.cpu_seconds());
        for name in (0..apps).map(app_name) {
            t.repo.put(&format!("{name}/{name}.yaml"), t.app(&name, IMAGE).into_iter().take(3));
        }
        t.push();
        rig.await_applied(2 * apps);
        until(|| t.api.list("networking.k8s.io/v1/Ingress", &t.ns).is_empty());
        rig.await_rest();
        rig.cpu_seconds() - before
    });
    println!(
        "| A commit prunes one object in each of 500 Kustomizations | {many:.2} CPU seconds, {} times the {few:.2} of 50 |",
        at_most(many / few, 12.0)
    );
}

/// All the objects are those of one Kustomization, with a file for each app.
pub fn file() {
    let [few, many] = [500, 5000].map(|apps| {
        let mut rig = Rig::with_apps(apps, |_| "apps".into());
        rig.first_sync(&["apps".into()]);
        // No periodic run is to count as part of a commit.
        let kustomization = rig.t.object("Kustomization", "apps");
        kustomization.patch(json!({"spec": {"interval": "1h"}}));
        rig.await_rest();
        let before = rig.cpu_seconds();
        for commit in 1..=COMMITS {
            rig.commit_image("apps", commit, &format!("example.com/app:{commit}"));
            rig.t.source().request_reconcile();
            rig.await_applied(1 + commit);
        }
        rig.await_rest();
        (rig.cpu_seconds() - before) / COMMITS as f64
    });
    println!(
        "| A commit changes one file among 20,000 objects | {many:.3} CPU seconds, {} times the {few:.3} among 2,000 |",
        at_most(many / few, 4.0)
    );
}
