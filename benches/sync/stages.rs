//! A commit through the stages of a set of 500 targets.

use crate::IMAGE;
use crate::rig::{Rig, app_name};
use crate::support::{Value, json};

/// The name of each stage, its targets, and how many of them change at once.
const STAGES: [(&str, usize, usize); 3] = [("canary", 5, 5), ("early", 45, 15), ("prod", 450, 50)];
const TARGETS: usize = 500;

pub fn run() {
    let mut rig = Rig::with_apps(0, app_name);
    let commit = |rig: &Rig, value: &str| {
        rig.t.repo.put("app/a.yaml", [rig.t.config_map("${target}", value)]);
        rig.t.push();
    };
    commit(&rig, IMAGE);
    let stages = STAGES.map(|(name, _, at_once)| json!({"name": name, "maxParallel": at_once}));
    let of_stage = |(stage, count, _)| {
        (0..count).map(move |index| json!({"name": format!("{stage}-{index}"), "stage": stage}))
    };
    let spec = json!({"path": "./app", "interval": "1m", "postBuild": {"substitute": {"target": "${cluster}"}}});
    let targets = Value::from_iter(STAGES.into_iter().flat_map(of_stage));
    rig.t.api.apply(
        &rig.t.set(json!({"template": {"spec": spec}, "stages": stages, "targets": targets})),
    );
    rig.start();
    rig.await_logged("has passed every stage", 1);

    let cpu = rig.cpu_seconds();
    let ((), took, spent) = rig.measure(|rig| {
        commit(rig, "changed");
        rig.await_logged("has passed every stage", 2);
    });
    println!(
        "| A commit through three stages, {TARGETS} targets | {took:.0} s; {:.1} requests per target; {:.1} s of CPU; peak {:.0} MiB |",
        spent.total() as f64 / TARGETS as f64,
        rig.cpu_seconds() - cpu,
        rig.memory("VmHWM")
    );
    println!("| Idle, the same | {} |", rig.idle());
}
