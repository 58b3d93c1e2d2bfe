//! A fresh control plane with a repository of apps, and the instruments.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::support::{Api, Cluster, Daemon, Holdfast, Scenario, Spent, Value, json};
use crate::{IMAGE, usage};

const IN_FLIGHT: usize = 16;
const PATIENCE: Duration = Duration::from_secs(1200);
/// Two polls of the source, and one interval of each Kustomization.
const IDLE_TIME: Duration = Duration::from_secs(65);

const KINDS: [&str; 4] =
    ["ServiceAccount", "Service", "Deployment", "networking.k8s.io/v1/Ingress"];

pub struct Rig {
    holdfast: Option<Holdfast>,
    pub t: Scenario,
}

pub fn app_name(index: usize) -> String {
    format!("app-{index:04}")
}

pub fn timed(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

/// Asks at a steady pace, since the answer's time is what is measured.
pub fn until(mut is_done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_done() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Follows the log, which costs the API server nothing, up to the line that `is_last` chooses.
pub fn follow_log(program: &Daemon, mut is_last: impl FnMut(&str) -> bool) {
    let (mut log, mut line) = (BufReader::new(File::open(&program.log).unwrap()), String::new());
    until(|| {
        while log.read_line(&mut line).unwrap() > 0 && line.ends_with('\n') {
            if is_last(&std::mem::take(&mut line)) {
                return true;
            }
        }
        false
    });
}

pub fn apply_all(api: &Api, objects: &[Value]) {
    let next = AtomicUsize::new(0);
    let work = || {
        while let Some(object) = objects.get(next.fetch_add(1, Ordering::Relaxed)) {
            api.apply(object);
        }
    };
    std::thread::scope(|scope| (0..IN_FLIGHT).for_each(|_| drop(scope.spawn(work))));
}

impl Rig {
    /// `folder` says where each app's file goes.
    pub fn with_apps(apps: usize, folder: impl Fn(usize) -> String) -> Self {
        Self::on(&Cluster::start(), apps, folder)
    }

    pub fn on(cluster: &Arc<Cluster>, apps: usize, folder: impl Fn(usize) -> String) -> Self {
        let t = Scenario::on(cluster);
        for index in 0..apps {
            t.repo.put(
                &format!("{}/{}.yaml", folder(index), app_name(index)),
                t.app(&app_name(index), IMAGE),
            );
        }
        t.repo.commit();
        t.source().patch(json!({"spec": {"interval": "30s"}}));
        // The controllers have started once they have furnished the namespace.
        t.object("ServiceAccount", "default").wait_exists();
        Self { holdfast: None, t }
    }

    pub fn objects_by_kind(&self, apps: usize) -> Vec<Value> {
        let apps: Vec<_> = (0..apps).map(|index| self.t.app(&app_name(index), IMAGE)).collect();
        (0..KINDS.len()).flat_map(|kind| apps.iter().map(move |app| app[kind].clone())).collect()
    }

    /// One that runs is killed first.
    pub fn start(&mut self) {
        self.holdfast = None;
        self.holdfast = Some(self.t.start(&["--log-level", "debug"]));
    }

    fn holdfast(&self) -> &Holdfast {
        self.holdfast.as_ref().unwrap()
    }

    /// From the start of the process, so the fetch and the build are part of it.
    pub fn first_sync(&mut self, paths: &[String]) -> (f64, Spent) {
        let spec = json!({"interval": "1m", "timeout": "10m"});
        apply_all(
            &self.t.api,
            &paths.iter().map(|path| self.t.kustomization(path, spec.clone())).collect::<Vec<_>>(),
        );
        let ((), took, spent) = self.measure(|rig| {
            rig.start();
            rig.await_applied(paths.len());
        });
        (took, spent)
    }

    pub fn await_logged(&self, text: &str, lines: usize) {
        let mut found = 0;
        follow_log(self.holdfast(), |line| {
            found += usize::from(line.contains(text));
            found >= lines
        });
    }

    /// Returns once holdfast has used next to no CPU time for a second.
    pub fn await_rest(&self) {
        until(|| {
            let before = self.cpu_seconds();
            std::thread::sleep(Duration::from_secs(1));
            self.cpu_seconds() - before < 0.015
        });
    }

    /// A request's entry can follow its answer by a moment.
    pub fn audit(&self, user: &str) -> Vec<Value> {
        std::thread::sleep(Duration::from_secs(1));
        self.t.cluster.audit(&format!("\"username\":\"{user}"))
    }

    pub fn await_applied(&self, kustomizations: usize) {
        self.await_logged("Applied revision", kustomizations);
    }

    /// Runs `work`, and gives its seconds and the requests that the audit log shows for it.
    pub fn measure<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> (T, f64, Spent) {
        let earlier = self.audit(Holdfast::USER).len();
        let began = Instant::now();
        let result = work(self);
        let took = began.elapsed().as_secs_f64();
        (result, took, Spent::in_audit(&self.audit(Holdfast::USER)[earlier..]))
    }

    pub fn idle(&mut self) -> String {
        let fetches = |rig: &Self| {
            rig.t.git.requests().iter().filter(|request| request.contains("want ")).count()
        };
        let (fetched, built) = (fetches(self), self.builds());
        let (busy, took, spent) = self.measure(|rig| {
            let before = rig.cpu_seconds();
            std::thread::sleep(IDLE_TIME);
            rig.cpu_seconds() - before
        });
        format!(
            "{} requests, {} fetches and {} builds in {took:.0} s; {:.2}% of a core",
            spent.total(),
            fetches(self) - fetched,
            self.builds() - built,
            100.0 * busy / took
        )
    }

    pub fn commit_image(&self, folder: &str, index: usize, image: &str) -> String {
        self.t.repo.put(
            &format!("{folder}/{}.yaml", app_name(index)),
            self.t.app(&app_name(index), image),
        );
        self.t.repo.commit()
    }

    /// Has the source polled, and waits for the commit to reach the app.
    pub fn await_image(&self, index: usize, image: &str) {
        self.t.source().request_reconcile();
        let deployment = self.t.object("Deployment", &app_name(index));
        until(|| deployment.get()["spec"]["template"]["spec"]["containers"][0]["image"] == image);
    }

    /// Returns when the Kustomization `apps` has been through a whole run.
    pub fn restart(&mut self) {
        let holdfast = self.holdfast.as_mut().unwrap();
        holdfast.kill();
        let apps = self.t.object("Kustomization", "apps");
        let request = apps.request_reconcile();
        holdfast.restart();
        apps.wait_field("/status/lastHandledReconcileAt", request);
    }

    pub fn versions(&self) -> Vec<Value> {
        let objects = KINDS.iter().flat_map(|kind| self.t.api.list(kind, &self.t.ns));
        objects.map(|object| object["metadata"]["resourceVersion"].clone()).collect()
    }

    pub fn applied(&self) -> usize {
        self.logged("Applied revision")
    }

    pub fn builds(&self) -> usize {
        self.logged("\"building\"")
    }

    /// How many objects of a kind have been through a run.
    pub fn reconciled(&self, kind: &str) -> usize {
        std::thread::sleep(Duration::from_millis(500));
        let log = self.holdfast().log();
        let runs = log.lines().filter(|line| line.contains("\"reconciled\""));
        let objects = runs
            .filter_map(|line| Some(line.parse::<Value>().ok()?["object"].as_str()?.to_owned()));
        std::collections::HashSet::<_>::from_iter(objects.filter(|it| it.starts_with(kind))).len()
    }

    fn logged(&self, text: &str) -> usize {
        self.holdfast().log().matches(text).count()
    }

    /// A line of `/proc/PID/status`, in MiB.
    pub fn memory(&self, field: &str) -> f64 {
        usage::memory(self.holdfast().pid(), "status", field).unwrap()
    }

    pub fn cpu_seconds(&self) -> f64 {
        usage::cpu_seconds(self.holdfast().pid())
    }
}
