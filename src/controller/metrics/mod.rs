//! Prometheus metrics, under Flux's names where it has one. Their number follows that of the
//! custom resources, and never that of managed objects or revisions.

mod gauges;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use compact_str::CompactString;
use gauges::Gauges;
pub use gauges::{ObjectCounts, Sample};
use parking_lot::Mutex;
use prometheus_client::encoding::{EncodeLabelSet, LabelSetEncoder, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use super::leadership::{Replica, Role};

use crate::api::Kind;
use crate::cluster::traffic::REQUESTS;
use crate::manifest::NamespacedName;
use crate::notification::Health;
use crate::rollout::history::Outcome;

/// Few, because each is a series for every object.
const RECONCILE_SECONDS: [f64; 5] = [0.01, 0.1, 1.0, 10.0, 100.0];
const DELIVERY_SECONDS: [f64; 11] =
    [1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0, 3600.0, 21600.0];

/// A controller, which is asked for the state of its objects at each scrape.
pub trait Measured: Send + Sync {
    fn samples(&self) -> Vec<Sample>;
}

pub struct Metrics {
    controllers: Mutex<Vec<Weak<dyn Measured>>>,
    durations: Family<Subject, Histogram>,
    corrections: Family<Subject, Counter>,
    deliveries: Histogram,
    attempts: Family<[(&'static str, String); 2], Counter>,
    rollbacks: Family<Subject, Counter>,
    sent: Family<Subject, Counter>,
    dropped: Family<Subject, Counter>,
}

/// Dropping it ends the series of all objects, which the next leader reports.
pub struct Term<'a>(&'a Metrics);

impl Drop for Term<'_> {
    fn drop(&mut self) {
        self.0.controllers.lock().clear();
        self.0.durations.clear();
        self.0.corrections.clear();
        self.0.rollbacks.clear();
        self.0.sent.clear();
        self.0.dropped.clear();
    }
}

/// The labels that name a custom resource.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    kind: CompactString,
    name: CompactString,
    namespace: CompactString,
}

impl Subject {
    pub fn of<K: Kind>(key: &NamespacedName) -> Self {
        Self::new(K::KIND, key)
    }

    pub fn new(kind: &str, key: &NamespacedName) -> Self {
        Self { kind: kind.into(), name: key.name.clone(), namespace: key.namespace.clone() }
    }

    /// It has the level of errors, so that it names the object of a log line at any level.
    pub fn span(&self) -> tracing::Span {
        let Self { kind, name, namespace } = self;
        // The JSON log has the span's own name under `name`.
        tracing::error_span!("reconcile", %kind, %namespace, object = %name)
    }

    fn labels(&self) -> [(&str, &str); 3] {
        [("kind", &self.kind), ("name", &self.name), ("namespace", &self.namespace)]
    }
}

impl std::fmt::Display for Subject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}/{}", self.kind, self.namespace, self.name)
    }
}

impl EncodeLabelSet for Subject {
    fn encode(&self, encoder: &mut LabelSetEncoder) -> std::fmt::Result {
        self.labels().encode(encoder)
    }
}

impl Metrics {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            controllers: Mutex::default(),
            durations: Family::new_with_constructor(|| Histogram::new(RECONCILE_SECONDS)),
            corrections: Family::default(),
            attempts: Family::default(),
            rollbacks: Family::default(),
            sent: Family::default(),
            dropped: Family::default(),
            deliveries: Histogram::new(DELIVERY_SECONDS),
        })
    }

    pub fn measure(&self, controller: &Arc<impl Measured + 'static>) {
        self.controllers.lock().push(Arc::downgrade(controller) as Weak<dyn Measured>);
    }

    /// `None` ends the series of an object that is gone, or another shard's.
    pub fn reconciled(&self, subject: &Subject, took: Option<Duration>) {
        match took {
            Some(took) => self.durations.get_or_create(subject).observe(took.as_secs_f64()),
            None => {
                self.durations.remove(subject);
                self.corrections.remove(subject);
                self.rollbacks.remove(subject);
                self.sent.remove(subject);
                self.dropped.remove(subject);
            }
        }
    }

    pub fn corrected(&self, subject: &Subject, objects: usize) {
        self.corrections.get_or_create(subject).inc_by(objects as u64);
    }

    pub fn attempted(&self, kind: &str, outcome: Outcome) {
        self.attempts
            .get_or_create(&[("kind", kind.into()), ("outcome", format!("{outcome:?}"))])
            .inc();
    }

    pub fn rolled_back(&self, subject: &Subject) {
        self.rollbacks.get_or_create(subject).inc();
    }

    pub fn notified(&self, provider: &Subject, sent: u64, dropped: u64) {
        self.sent.get_or_create(provider).inc_by(sent);
        self.dropped.get_or_create(provider).inc_by(dropped);
    }

    /// Of each object that a controller of this process serves.
    pub fn health(&self) -> HashMap<Subject, Health> {
        self.samples().into_iter().map(Sample::into_health).collect()
    }

    fn samples(&self) -> Vec<Sample> {
        let controllers: Vec<_> =
            self.controllers.lock().iter().filter_map(Weak::upgrade).collect();
        controllers.iter().flat_map(|controller| controller.samples()).collect()
    }

    pub fn delivered(&self, since_commit: Duration) {
        self.deliveries.observe(since_commit.as_secs_f64());
    }

    pub fn begin_term(&self) -> Term<'_> {
        Term(self)
    }

    pub fn render(&self, replica: &Replica) -> Result<String, std::fmt::Error> {
        let mut registry = Registry::default();
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        registry.register("holdfast_build", "The release that runs", version);
        let leads = ConstGauge::new(i64::from(replica.role() == Role::Leader));
        registry
            .sub_registry_with_label(("name".into(), replica.lease_name().to_owned().into()))
            .register("leader_election_master_status", "Whether this replica writes", leads);
        registry.register("rest_client_requests", "Requests to API servers", REQUESTS.clone());
        registry.register(
            "gotk_reconcile_duration_seconds",
            "How long a reconcile took",
            self.durations.clone(),
        );
        registry.register(
            "holdfast_drift_corrections",
            "Objects that were put back as Git has them",
            self.corrections.clone(),
        );
        registry.register(
            "holdfast_commit_to_applied_seconds",
            "From a commit until a Kustomization had applied its changes",
            self.deliveries.clone(),
        );
        registry.register(
            "holdfast_attempts",
            "Attempts to apply a revision, by their outcome",
            self.attempts.clone(),
        );
        registry.register(
            "holdfast_automatic_rollbacks",
            "Revisions that were rolled back",
            self.rollbacks.clone(),
        );
        registry.register(
            "holdfast_notifications_sent",
            "Messages that a Provider took",
            self.sent.clone(),
        );
        registry.register(
            "holdfast_notifications_dropped",
            "Messages that were refused, given up, or past the end of a queue",
            self.dropped.clone(),
        );
        registry.register_collector(Box::new(Gauges(self.samples())));
        let mut page = String::new();
        text::encode(&mut page, &registry)?;
        Ok(page)
    }
}
