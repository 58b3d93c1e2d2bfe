//! 1,000 HelmReleases of one small chart.

use crate::rig::{Rig, app_name, apply_all, until};
use crate::support::{Scenario, Value, json, merged, objects};
use crate::{APPS, IMAGE};

/// Returns the HelmReleases of that chart.
pub fn commit_chart(t: &Scenario) -> Vec<Value> {
    t.write_chart("1.0.0", &[]);
    t.repo.commit();
    // No kubelet runs, so no Pod would become ready.
    let spec = json!({"interval": "1m", "timeout": "10m", "install": {"disableWait": true}});
    let release =
        |name: String| t.helm_release(&name, merged(spec.clone(), objects(t.app(&name, IMAGE))));
    (0..APPS).map(app_name).map(release).collect()
}

pub fn run() {
    let mut rig = Rig::with_apps(0, app_name);
    apply_all(&rig.t.api, &commit_chart(&rig.t));

    let ((), took, spent) = rig.measure(|rig| {
        rig.start();
        rig.await_logged("Helm install succeeded", APPS);
    });
    println!(
        "| First install, 1,000 HelmReleases of four objects | {took:.0} s; {:.1} requests each; peak {:.0} MiB, without `helm` |",
        spent.total() as f64 / APPS as f64,
        rig.memory("VmHWM")
    );
    println!("| Idle, the same | {}; {:.0} MiB |", rig.idle(), rig.memory("VmRSS"));

    let before = rig.versions();
    let ((), took, spent) = rig.measure(|rig| {
        rig.start();
        until(|| rig.reconciled("HelmRelease") == APPS);
    });
    let changed = rig.versions().iter().zip(&before).filter(|(now, before)| now != before).count();
    println!(
        "| Restart, the same | {:.1} requests each in {took:.0} s; {} renders; {changed} objects changed; peak {:.0} MiB |",
        spent.total() as f64 / APPS as f64,
        rig.builds(),
        rig.memory("VmHWM")
    );
}
