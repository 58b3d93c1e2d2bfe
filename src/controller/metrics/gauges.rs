//! The state of each object at the time of one scrape.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType::Gauge;

use super::Subject;
use crate::api::{ConditionStatus, Conditions};
use crate::cluster::events::Involved;
use crate::notification::Health;

#[derive(Debug)]
pub struct Sample {
    subject: Subject,
    ready: ConditionStatus,
    paused: bool,
    /// It is at work, and a warning about that work still holds.
    is_busy: bool,
    counts: Option<ObjectCounts>,
}

/// How many objects an owner has in each state.
#[derive(Debug)]
pub struct ObjectCounts {
    pub managed: usize,
    pub held: usize,
    pub drifted: usize,
}

impl Sample {
    pub fn new(object: &impl Involved, conditions: &Conditions, paused: bool) -> Self {
        let ready = conditions.get(Conditions::READY);
        Self::judged(object, ready.map_or(ConditionStatus::Unknown, |ready| ready.status), paused)
    }

    /// For a kind that has no Ready condition.
    pub fn judged(object: &impl Involved, ready: ConditionStatus, paused: bool) -> Self {
        let (meta, resource) = object.parts();
        Self {
            subject: Subject::new(&resource.kind, &meta.key()),
            ready,
            paused,
            is_busy: false,
            counts: None,
        }
    }

    pub(super) fn into_health(self) -> (Subject, Health) {
        let (held, drifted) = self.counts.map_or((0, 0), |it| (it.held, it.drifted));
        let is_ready = self.ready == ConditionStatus::True && !self.is_busy;
        (self.subject, Health { is_ready, holds_deletions: held > 0, has_drift: drifted > 0 })
    }

    pub fn busy(self, is_busy: bool) -> Self {
        Self { is_busy, ..self }
    }

    pub fn with(self, counts: ObjectCounts) -> Self {
        Self { counts: Some(counts), ..self }
    }
}

#[derive(Debug)]
pub struct Gauges(pub Vec<Sample>);

impl Collector for Gauges {
    fn encode(&self, mut page: DescriptorEncoder) -> fmt::Result {
        self.readiness(&mut page)?;
        self.each(&mut page, "gotk_suspend_status", "Whether it is suspended or paused.", |it| {
            Some(it.paused.into())
        })?;
        self.each(&mut page, "holdfast_managed_objects", "Objects in the inventory.", |it| {
            Some(it.counts.as_ref()?.managed)
        })?;
        self.each(
            &mut page,
            "holdfast_held_deletions",
            "Deletions that are held until a person acts.",
            |it| Some(it.counts.as_ref()?.held),
        )?;
        self.each(&mut page, "holdfast_drifted_objects", "Objects that stay unlike Git.", |it| {
            Some(it.counts.as_ref()?.drifted)
        })
    }
}

impl Gauges {
    fn readiness(&self, page: &mut DescriptorEncoder) -> fmt::Result {
        use ConditionStatus::{False, True, Unknown};
        let help = "Whether the Ready condition has this status.";
        let mut gauge = page.encode_descriptor("gotk_reconcile_condition", help, None, Gauge)?;
        for sample in &self.0 {
            let [kind, name, namespace] = sample.subject.labels();
            for (status, word) in [(True, "True"), (False, "False"), (Unknown, "Unknown")] {
                let labels = [kind, name, namespace, ("status", word), ("type", Conditions::READY)];
                gauge.encode_family(&labels)?.encode_gauge(&i64::from(sample.ready == status))?;
            }
        }
        Ok(())
    }

    fn each(
        &self,
        page: &mut DescriptorEncoder,
        name: &str,
        help: &str,
        value: impl Fn(&Sample) -> Option<usize>,
    ) -> fmt::Result {
        let mut gauge = page.encode_descriptor(name, help, None, Gauge)?;
        self.0.iter().filter_map(|it| Some((&it.subject, value(it)?))).try_for_each(
            |(subject, value)| gauge.encode_family(subject)?.encode_gauge(&(value as i64)),
        )
    }
}
