//! `make bench`: what a sync costs, on a real control plane. It prints a table in Markdown.
//!
//! Words on the command line choose among the parts that `main` lists. `flux` stands for all that
//! begin so, which run only when they are asked for, and which fail the run if they miss a target.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

#[allow(dead_code, unused_imports)]
#[path = "../../tests/cluster/support/mod.rs"]
mod support;

#[allow(dead_code)]
#[path = "../../tests/ui/browser.rs"]
mod browser;
#[allow(dead_code)]
#[path = "../../tests/ui/server.rs"]
mod server;

mod corpus;
mod flux;
mod growth;
mod releases;
mod rig;
mod sources;
mod stages;
mod target;
mod ui;
mod usage;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use rig::{Rig, app_name, apply_all, timed};
use support::{Run, json};

const APPS: usize = 1000;
/// A shared machine's speed drifts, so a first sync and its baseline take turns this often.
const ROUNDS: usize = 3;
const DRIFT_SAMPLES: usize = 100;
const COMMITS: usize = 500;
const TARGETS: usize = 100;
const IMAGE: &str = "example.com/app:0";

fn main() -> ExitCode {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    println!("| Work | Measured |\n|---|---|");
    let parts: [(&str, fn()); 16] = [
        ("one", one),
        ("many", many),
        ("scale", scale),
        ("fleet", fleet),
        ("stages", stages::run),
        ("sources", sources::run),
        ("releases", releases::run),
        ("ui", ui::run),
        ("flux-sync", flux::sync),
        ("flux-releases", flux::releases),
        ("flux-idle", flux::idle),
        ("flux-limit", limit),
        ("flux-owners", growth::owners),
        ("flux-prune", growth::prune),
        ("flux-file", growth::file),
        ("flux-corpus", corpus::run),
    ];
    for (name, run) in parts {
        let group = name.split_once('-').map(|(group, _)| group);
        let is_named = chosen.iter().any(|word| word == name || Some(word.as_str()) == group);
        if is_named || (chosen.is_empty() && group.is_none()) {
            run();
        }
    }
    if target::misses() > 0 {
        eprintln!("{} targets were missed", target::misses());
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn limit() {
    let rounds = [(); ROUNDS].map(|()| Round::of(APPS));
    println!(
        "| First sync, 4,000 objects in one Kustomization | {} s; {} times the limit, so {}; {} requests per object |",
        spread(rounds.map(|round| round.seconds)),
        spread(rounds.map(|round| round.seconds / round.limit)),
        target::at_most(median(rounds.map(|round| round.seconds / round.limit)), 1.1),
        spread(rounds.map(|round| round.requests / (4 * APPS) as f64))
    );
}

/// 4,000 objects in one Kustomization.
fn one() {
    let mut rig = Rig::with_apps(APPS, |_| "apps".into());
    rig.first_sync(&["apps".into()]);
    println!("| Idle, the same | {} |", rig.idle());

    let revision = rig.commit_image("apps", 7, "example.com/app:1");
    let ((), took, spent) = rig.measure(|rig| rig.await_image(7, "example.com/app:1"));
    rig.t.object("Kustomization", "apps").wait_applied(&revision);
    println!(
        "| A commit changes one of them | {} request to objects; applied {took:.2} s after the poll began |",
        spent.objects
    );

    let (usual, slow) = drift_times(&rig);
    println!(
        "| One is edited or deleted, {DRIFT_SAMPLES} times | restored in {usual:.2} s at the median, {slow:.2} s at the 95th percentile |"
    );

    let before = rig.versions();
    let ((), took, spent) = rig.measure(Rig::restart);
    let changed = rig.versions().iter().zip(&before).filter(|(now, before)| now != before).count();
    println!(
        "| Restart | {:.2} requests per object in {took:.1} s; {changed} objects changed |",
        spent.objects as f64 / (4 * APPS) as f64
    );
}

/// The median and the 95th percentile.
fn drift_times(rig: &Rig) -> (f64, f64) {
    let mut times: Vec<_> = (0..DRIFT_SAMPLES).map(|sample| drift(rig, sample)).collect();
    times.sort_by(f64::total_cmp);
    (times[DRIFT_SAMPLES / 2], times[DRIFT_SAMPLES * 95 / 100])
}

/// Seconds from an edit or a deletion until it is undone.
fn drift(rig: &Rig, sample: usize) -> f64 {
    let name = app_name(100 + sample);
    if sample.is_multiple_of(2) {
        let deployment = rig.t.object("Deployment", &name);
        deployment.patch(json!({"spec": {"minReadySeconds": 5}}));
        timed(|| rig::until(|| deployment.get()["spec"]["minReadySeconds"].is_null()))
    } else {
        let service = rig.t.object("Service", &name);
        service.delete();
        timed(|| rig::until(|| service.exists()))
    }
}

/// The same objects in 1,000 Kustomizations.
fn many() {
    let mut latest = None;
    let rounds = [(); ROUNDS].map(|()| {
        latest = None;
        let kubectl = kubectl_apply();
        let rig = latest.insert(Rig::with_apps(APPS, app_name));
        let (took, spent) = rig.first_sync(&(0..APPS).map(app_name).collect::<Vec<_>>());
        let per_object = spent.objects as f64 / (4 * APPS) as f64;
        [took, took / kubectl, per_object, spent.kustomizations as f64 / APPS as f64]
    });
    let [took, ratio, per_object, per_kustomization] =
        [0, 1, 2, 3].map(|figure| spread(rounds.map(|round| round[figure])));
    println!(
        "| First sync, 1,000 Kustomizations of four objects | {took} s; {ratio} times kubectl; {per_object} requests per object, {per_kustomization} per Kustomization |"
    );
    let mut rig = latest.unwrap();
    println!("| Idle, the same | {} |", rig.idle());
    let get = |arguments: &[&str]| {
        spread([(); ROUNDS].map(|()| timed(|| drop(rig.t.cli(arguments).ok()))))
    };
    let (all, one) = (get(&["get", "-A"]), get(&["get", &app_name(0)]));
    println!("| get -A and get NAME, the same | {all} s and {one} s |");
    let (peak, mut resident) = (rig.memory("VmHWM"), Vec::new());
    for commit in 1..=COMMITS {
        let image = format!("example.com/app:{commit}");
        rig.commit_image(&app_name(commit), commit, &image);
        rig.await_image(commit, &image);
        if commit.is_multiple_of(100) {
            resident.push(format!("{:.0}", rig.memory("VmRSS")));
        }
    }
    println!(
        "| Memory, the same | peak {peak:.0} MiB; {} MiB after each 100 of {COMMITS} commits, peak {:.0} MiB |",
        resident.join(", "),
        rig.memory("VmHWM")
    );
}

fn scale() {
    let pairs = [(); ROUNDS].map(|()| [250, 2500].map(Round::of));
    let growth = |figure: fn(Round) -> f64| {
        spread(pairs.map(|[small, large]| figure(large) / figure(small)))
    };
    println!(
        "| From 1,000 to 10,000 objects | time {} times, and the limit's {}; holdfast's CPU time {} times; memory {} times, to {} MiB |",
        growth(|round| round.seconds),
        growth(|round| round.limit),
        growth(|round| round.cpu_seconds),
        growth(|round| round.peak_memory),
        spread(pairs.map(|[_, large]| large.peak_memory))
    );
}

/// The first sync of one Kustomization, beside the limit for the same objects.
#[derive(Clone, Copy)]
struct Round {
    limit: f64,
    seconds: f64,
    requests: f64,
    cpu_seconds: f64,
    peak_memory: f64,
}

impl Round {
    fn of(apps: usize) -> Self {
        let limit = bare_applies(apps);
        let mut rig = Rig::with_apps(apps, |_| "apps".into());
        let (seconds, spent) = rig.first_sync(&["apps".into()]);
        let (cpu_seconds, peak_memory) = (rig.cpu_seconds(), rig.memory("VmHWM"));
        Self { limit, seconds, requests: spent.objects as f64, cpu_seconds, peak_memory }
    }
}

fn median(mut figures: [f64; ROUNDS]) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[ROUNDS / 2]
}

/// The median, with the least and the most.
fn spread(mut figures: [f64; ROUNDS]) -> String {
    figures.sort_by(f64::total_cmp);
    format!("{:.2} ({:.2} to {:.2})", median(figures), figures[0], figures[ROUNDS - 1])
}

/// One KustomizationSet, whose targets have a credential and watches each, at one API server.
fn fleet() {
    let mut rig = Rig::with_apps(1, |_| "apps".into());
    let template = rig.t.kustomization("apps", json!({}));
    let spec = json!({"template": {"metadata": {"labels": template["metadata"]["labels"]}, "spec": template["spec"]}, "targets": [{"clusterSelector": {}}]});
    rig.t.api.apply(&rig.t.served("holdfast.dev/v1alpha1", "KustomizationSet", "fleet", spec));
    let add_target = |rig: &Rig, index: usize| {
        let name = format!("cluster-{index}");
        // The comment makes each a credential of its own.
        let kubeconfig =
            format!("{}\n# {name}", std::fs::read_to_string(rig.t.cluster.kubeconfig()).unwrap());
        let secret = json!({"metadata": {"labels": {"holdfast.dev/cluster": name}}, "stringData": {"value": kubeconfig}});
        rig.t.api.apply(&rig.t.manifest("v1", "Secret", &name, secret));
    };
    add_target(&rig, 0);
    rig.start();
    rig.await_applied(1);
    let (before, began) = (rig.memory("VmRSS"), Instant::now());
    (1..=TARGETS).for_each(|index| add_target(&rig, index));
    rig.await_applied(TARGETS + 1);
    let took = began.elapsed().as_secs_f64();
    std::thread::sleep(Duration::from_secs(2));
    println!(
        "| {TARGETS} more targets of one KustomizationSet | Ready in {took:.1} s; {} build in all; {:.2} MiB each |",
        rig.builds(),
        (rig.memory("VmRSS") - before) / TARGETS as f64
    );
}

/// The limit: the seconds that a bare loop of concurrent applies takes. It uses holdfast's account,
/// since the admin's requests skip RBAC and the audit log.
fn bare_applies(apps: usize) -> f64 {
    let rig = Rig::with_apps(0, app_name);
    let objects = rig.objects_by_kind(apps);
    let api = rig.t.api.with_token(rig.t.cluster.token_for("holdfast-system", "holdfast"));
    timed(|| apply_all(&api, &objects))
}

fn kubectl_apply() -> f64 {
    let rig = Rig::with_apps(0, app_name);
    rig.t.repo.put("all.yaml", rig.objects_by_kind(APPS));
    let mut kubectl = rig.t.tool("kubectl", &["apply", "--server-side", "-f"]);
    timed(|| drop(kubectl.arg(rig.t.repo.dir.join("all.yaml")).ok()))
}
