//! The same work for Flux and for holdfast, each on a fresh control plane, and run as it is installed.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::rig::{Rig, app_name, apply_all, follow_log, timed, until};
use crate::support::{Cluster, Daemon, Flux, Holdfast, Spent, condition, json, merged};
use crate::target::{at_least, at_most};
use crate::{APPS, ROUNDS, median, releases, spread, usage};

/// Those that `flux bootstrap` gives its source and its Kustomization.
const POLL_INTERVAL: &str = "1m";
const INTERVAL: &str = "10m";
const IDLE_TIME: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Flux,
    Holdfast,
}

const SIDES: [Side; 2] = [Side::Flux, Side::Holdfast];

#[derive(Clone, Copy, PartialEq)]
enum Work {
    Kustomizations,
    Releases,
}

enum Running {
    Flux(Box<Flux>),
    Holdfast(Box<Holdfast>),
}

/// One side at one kind of work.
struct Trial {
    running: Running,
    work: Work,
    rig: Rig,
}

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    cpu_seconds: f64,
    memory: f64,
    requests: f64,
}

pub fn sync() {
    let rounds: [_; ROUNDS] = std::array::from_fn(|round| {
        SIDES.map(|side| {
            let (trial, first) = Trial::first(side, Work::Kustomizations);
            // How soon Flux gets to an app depends on its place in the queue.
            [first, trial.commit(APPS * (round + 1) / (ROUNDS + 1))]
        })
    });
    let of = |step: usize, figure: fn(Cost) -> f64| {
        let [flux, ours] = [0, 1].map(|side| rounds.map(|round| figure(round[side][step])));
        let ratio = median(rounds.map(|[flux, ours]| figure(flux[step]) / figure(ours[step])));
        (format!("Flux {}, holdfast {}", spread(flux), spread(ours)), ratio)
    };
    let row = |name: &str, (figures, ratio): (String, f64), target| {
        println!("| {name} | {figures}; Flux's is {} times ours |", at_least(ratio, target));
    };
    row("First sync, 1,000 Kustomizations: seconds", of(0, |it| it.seconds), 3.0);
    row("The same: CPU seconds", of(0, |it| it.cpu_seconds), 5.0);
    row("The same: MiB", of(0, |it| it.memory), 5.0);
    println!("| The same: requests | {} |", of(0, |it| it.requests).0);
    row("A commit changes one of them: seconds until applied", of(1, |it| it.seconds), 10.0);
    row("The same: requests", of(1, |it| it.requests), 4.0);
}

pub fn releases() {
    let [flux, ours] = SIDES.map(|side| Trial::first(side, Work::Releases).1);
    let figures = |it: Cost| {
        let Cost { seconds, cpu_seconds, memory, requests } = it;
        format!(
            "{seconds:.0} s, {cpu_seconds:.0} CPU seconds, {memory:.0} MiB, {requests} requests"
        )
    };
    println!(
        "| First install, 1,000 HelmReleases | Flux {}; holdfast {}; Flux's time is {} times ours, and its memory {} times |",
        figures(flux),
        figures(ours),
        at_least(flux.seconds / ours.seconds, 2.0),
        at_least(flux.memory / ours.memory, 3.0)
    );
}

/// Neither keeps the machine busy, so both spend the same ten minutes.
pub fn idle() {
    let trials = SIDES.map(|side| Trial::first(side, Work::Kustomizations).0);
    let used = || trials.each_ref().map(|trial| (trial.requests(), trial.cpu_seconds()));
    let before = used();
    std::thread::sleep(IDLE_TIME);
    let after = used();
    let [flux, ours] = [0, 1].map(|it| (after[it].0 - before[it].0, after[it].1 - before[it].1));
    println!(
        "| Ten idle minutes, 1,000 Kustomizations | Flux {} requests, {:.1} CPU seconds; holdfast {} requests, {:.2} CPU seconds; Flux's CPU time is {} times ours |",
        flux.0,
        flux.1,
        at_most(ours.0, 0.0),
        ours.1,
        at_least(flux.1 / ours.1, 100.0)
    );
}

impl Trial {
    /// From the start of the processes until the last owner is Ready.
    fn first(side: Side, work: Work) -> (Self, Cost) {
        let cluster = if side == Side::Flux { Flux::cluster() } else { Cluster::start() };
        let rig = Rig::on(&cluster, if work == Work::Releases { 0 } else { APPS }, app_name);
        let (t, intervals) = (&rig.t, json!({"spec": {"interval": INTERVAL, "timeout": "10m"}}));
        t.source().patch(json!({"spec": {"interval": POLL_INTERVAL}}));
        let owners = match work {
            Work::Kustomizations => {
                Vec::from_iter((0..APPS).map(|it| t.kustomization(&app_name(it), json!({}))))
            }
            Work::Releases => releases::commit_chart(t),
        };
        apply_all(
            &t.api,
            &Vec::from_iter(owners.into_iter().map(|it| merged(it, intervals.clone()))),
        );

        let began = Instant::now();
        let running = match side {
            Side::Flux => Running::Flux(Flux::start(&cluster).into()),
            Side::Holdfast => {
                Running::Holdfast(Holdfast::start(&cluster, &cluster.server, &[]).into())
            }
        };
        let (trial, mut seconds) = (Self { running, work, rig }, 0.0);
        let (reporter, text) = trial.reporter();
        let memory = usage::peak_memory(&trial.processes(), || {
            let mut ready = HashSet::new();
            follow_log(reporter, |line| {
                let app = line.split_once("app-").filter(|_| line.contains(text));
                ready.extend(app.map(|(_, rest)| rest[..4].to_owned()));
                ready.len() == APPS
            });
            seconds = began.elapsed().as_secs_f64();
        });
        let cost =
            Cost { seconds, memory, cpu_seconds: trial.cpu_seconds(), requests: trial.requests() };
        trial.await_ready(None);
        (trial, cost)
    }

    /// The seconds until the app has its new image, and all that the commit costs.
    fn commit(&self, app: usize) -> Cost {
        let (image, cpu_seconds, requests) =
            ("example.com/app:1", self.cpu_seconds(), self.requests());
        let revision = self.rig.commit_image(&app_name(app), app, image);
        let seconds = timed(|| self.rig.await_image(app, image));
        self.await_ready(Some(&revision));
        Cost {
            seconds,
            memory: 0.0,
            cpu_seconds: self.cpu_seconds() - cpu_seconds,
            requests: self.requests() - requests,
        }
    }

    /// Whose log has which text, for an owner that has become Ready.
    fn reporter(&self) -> (&Daemon, &'static str) {
        match (&self.running, self.work) {
            (Running::Flux(flux), Work::Kustomizations) => {
                (&flux.kustomize, "Reconciliation finished")
            }
            (Running::Flux(flux), Work::Releases) => {
                (&flux.helm, "release in-sync with desired state")
            }
            (Running::Holdfast(it), Work::Kustomizations) => (it, "Applied revision"),
            (Running::Holdfast(it), Work::Releases) => (it, "Helm install succeeded"),
        }
    }

    fn await_ready(&self, revision: Option<&str>) {
        let kind = if self.work == Work::Releases { "HelmRelease" } else { "Kustomization" };
        until(|| {
            std::thread::sleep(Duration::from_secs(2));
            self.rig.t.api.list(kind, &self.rig.t.ns).iter().all(|owner| {
                condition(owner, "Ready")["status"] == "True"
                    && revision.is_none_or(|it| owner["status"]["lastAppliedRevision"] == it)
            })
        });
    }

    /// Of Flux, only the two controllers that the work needs.
    fn processes(&self) -> Vec<u32> {
        let source =
            if let Running::Flux(flux) = &self.running { Some(&flux.source) } else { None };
        source.into_iter().chain([self.reporter().0]).map(Daemon::pid).collect()
    }

    fn cpu_seconds(&self) -> f64 {
        self.processes().into_iter().map(usage::cpu_seconds).sum()
    }

    /// All so far.
    fn requests(&self) -> f64 {
        let user = if let Running::Flux(_) = self.running { Flux::USER } else { Holdfast::USER };
        Spent::in_audit(&self.rig.audit(user)).total() as f64
    }
}
