//! Carries the steps out: in Git, in the cluster and on the holdfast process.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::checks::{self, Seen};
use super::model::{Marked, Model, Owner, SOURCES};
use super::steps::{self, Step, Then};
use crate::support::*;

type Files = BTreeMap<String, String>;

struct Source {
    repo: Repo,
    object: Object,
    files: Files,
    revision: String,
    is_told_to_poll: bool,
}

pub struct Driver {
    pub model: Model,
    seen: Seen,
    sources: Vec<Source>,
    /// Until the end it never passes, so that only a change can make holdfast act.
    interval: &'static str,
    /// How many more writes reach the server. After the last one, no request does.
    writes_left: Arc<Mutex<Option<usize>>>,
    holdfast: Holdfast,
    proxy: Proxy,
    t: Scenario,
}

impl Driver {
    pub fn start() -> Self {
        let t = Scenario::sharded();
        let (proxy, writes_left) = (Proxy::start(&t.cluster), Arc::new(Mutex::new(None)));
        let shared = writes_left.clone();
        proxy.intercept(move |call| match &mut *shared.lock() {
            Some(0) => Verdict::Drop,
            Some(left) if call.is_write() => {
                *left -= 1;
                if *left == 0 { Verdict::DropAnswer } else { Verdict::Pass }
            }
            _ => Verdict::Pass,
        });
        let holdfast = t.start_behind(&proxy, &["--log-level", "debug"]);
        let sources = (0..SOURCES).map(|index| Source::new(&t, index)).collect();
        let (model, seen) = (Model::new(), Seen::default());
        let mut driver =
            Self { model, seen, sources, interval: "1h", writes_left, holdfast, proxy, t };
        driver.apply_roots();
        driver.take(&Step::Settle, Then::GoOn);
        driver
    }

    pub fn take(&mut self, step: &Step, then: Then) {
        self.model.apply(step);
        self.act_by_hand(step);
        for index in 0..SOURCES {
            let files = self.files(index);
            let is_new = self.sources[index].commit(files, matches!(step, Step::ForcePush(_)));
            // In a move between sources, nothing tells the new one to poll before the removal.
            if is_new && !matches!(step, Step::AddToOtherSource { .. }) {
                self.poll(index, then);
            }
        }
        if matches!(step, Step::Settle) {
            self.settle();
        }
        self.check();
    }

    /// Settles, and then lets intervals pass.
    pub fn assert_no_request_at_rest(&mut self) {
        steps::settle(&self.model).iter().for_each(|step| self.take(step, Then::GoOn));
        self.interval = "100ms";
        self.apply_roots();
        for source in &self.sources {
            source.object.patch(json!({"spec": {"interval": self.interval}}));
        }
        self.take(&Step::Settle, Then::GoOn);

        let runs = || self.holdfast.log().matches(r#""message":"reconciled""#).count();
        let polls = || self.t.git.requests().len();
        // The last status may be followed by an event, so the first count need not be zero.
        eventually("ten intervals with no request", || {
            self.proxy.take_calls();
            let until = (runs() + 10 * self.model.owners.len(), polls() + 10 * SOURCES);
            eventually("ten intervals", || {
                (runs() >= until.0 && polls() >= until.1).then_some(()).ok_or_else(String::new)
            });
            let calls = self.proxy.take_calls();
            (Spent::in_calls(&calls).total() == 0).then_some(()).ok_or(format!("{calls:#?}"))
        });
        self.settle();
    }

    fn act_by_hand(&mut self, step: &Step) {
        let object = |name: &str| self.t.object("ConfigMap", name);
        match step {
            Step::Keep(name, Marked::ByHand) => object(name).annotate(KEEP, "keep"),
            Step::Pause(name, Marked::ByHand) => object(name).annotate(PAUSED, "true"),
            Step::Resume(name) => object(name).annotate(PAUSED, Value::Null),
            Step::EditByHand(name) => {
                drop(object(name).patch(json!({"data": {"value": "edited"}})))
            }
            Step::DeleteByHand(name) => {
                object(name).delete();
                self.seen.forget(name);
            }
            Step::Suspend(root) | Step::Unsuspend(root) => {
                let Owner { name, is_suspended, .. } = &self.model.owners[*root];
                let patch = json!({"spec": {"suspend": is_suspended}});
                self.t.object("Kustomization", name).patch(patch);
            }
            Step::Kill => self.holdfast.kill(),
            Step::Start => self.holdfast.restart(),
            _ => {}
        }
    }

    fn poll(&mut self, index: usize, then: Then) {
        if let Then::CrashAtWrite(count) = then {
            *self.writes_left.lock() = Some(count);
        }
        self.sources[index].is_told_to_poll = true;
        let source = &self.sources[index];
        source.object.request_reconcile();
        let attempted = || checks::attempted(&self.t, &source_name(index), &source.revision);
        match then {
            Then::GoOn => {}
            Then::AwaitFetch => {
                source.object.wait_field("/status/artifact/revision", source.revision.as_str());
            }
            Then::AwaitAttempts => eventually("the commit to be tried", attempted),
            Then::CrashAtWrite(_) => {
                eventually("the last write, or the commit to be tried", || {
                    if *self.writes_left.lock() == Some(0) { Ok(()) } else { attempted() }
                });
                self.holdfast.kill();
                *self.writes_left.lock() = None;
                self.holdfast.restart();
            }
        }
    }

    fn settle(&mut self) {
        for index in 0..SOURCES {
            if !self.sources[index].is_told_to_poll {
                self.poll(index, Then::GoOn);
            }
        }
        let revisions: Vec<_> = self.sources.iter().map(|it| it.revision.clone()).collect();
        eventually("the cluster to equal Git", || {
            let live = self.check();
            checks::equals_git(&self.model, &live, &revisions)
        });
    }

    /// Prints holdfast's deletions among the steps, and asserts that none was wrong.
    fn check(&mut self) -> checks::Live {
        let live = checks::Live::read(&self.t);
        let is_prune = |call: &&Call| call.method == "DELETE" && !call.path.contains("/secrets/");
        for call in self.proxy.take_calls().iter().filter(is_prune) {
            println!("       holdfast sent DELETE {}", call.path);
        }
        self.seen.assert_nothing_lost(&self.model, &live);
        live
    }

    fn apply_roots(&self) {
        for root in &self.model.owners[..SOURCES] {
            self.t.api.apply(&self.kustomization(root));
        }
    }

    fn kustomization(&self, owner: &Owner) -> Value {
        let spec = json!({
            "path": format!("./{}", owner.folder), "sourceRef": {"name": source_name(owner.source)},
            "interval": self.interval, "retryInterval": "1s", "timeout": "30m",
        });
        self.t.kustomization(&owner.name, spec)
    }

    fn files(&self, source: usize) -> Files {
        let mut files = Files::new();
        let owners = self.model.owners.iter().enumerate();
        for (index, Owner { folder, is_broken, .. }) in owners.filter(|it| it.1.source == source) {
            let mut put =
                |path: &str, content| files.insert(format!("{folder}/{path}.yaml"), content);
            if *is_broken {
                put("typo", "{".to_owned());
            }
            for child in self.model.children(index) {
                put(&child.name, self.kustomization(child).to_string());
            }
            for (name, object) in
                self.model.objects.iter().filter(|it| it.1.owners.contains(&index))
            {
                let mut manifest = self.t.config_map(name, &object.value.to_string());
                for (marked, key, value) in
                    [(object.keep, KEEP, "keep"), (object.pause, PAUSED, "true")]
                {
                    if marked == Some(Marked::InGit) {
                        manifest = annotated(manifest, key, value);
                    }
                }
                put(&format!("{}/{name}", object.subfolder), manifest.to_string());
            }
        }
        files
    }
}

fn source_name(index: usize) -> String {
    format!("source-{index}")
}

impl Source {
    fn new(t: &Scenario, index: usize) -> Self {
        let name = source_name(index);
        let repo = Repo::init(&t.repo.dir.with_file_name(&name));
        let revision = repo.commit();
        let object = t.api.apply(&t.git_repository(&name, json!({"url": t.git.url(&name)})));
        Self { repo, object, files: Files::new(), revision, is_told_to_poll: true }
    }

    /// Returns whether there was anything to commit.
    fn commit(&mut self, files: Files, replaces_the_last: bool) -> bool {
        if files == self.files {
            return false;
        }
        for path in self.files.keys().filter(|path| !files.contains_key(*path)) {
            self.repo.remove(path);
        }
        for (path, content) in &files {
            self.repo.write(path, content);
        }
        self.revision = if replaces_the_last {
            self.repo.git(&["commit", "--all", "--amend", "--no-edit"]);
            format!("master@sha1:{}", self.repo.git(&["rev-parse", "HEAD"]))
        } else {
            self.repo.commit()
        };
        (self.files, self.is_told_to_poll) = (files, false);
        true
    }
}
