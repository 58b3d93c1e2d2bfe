//! The state of each object at the time of one scrape.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType::Gauge;

use super::Subject;
use crate::api::sync_policy::WAITING;
use crate::api::{ConditionStatus, Conditions, Kind, KustomizationSet};
use crate::changeset::OwnerKind;
use crate::cluster::events::Involved;
use crate::delivery::reason::APPROVAL_NEEDED;
use crate::notification::Health;
use crate::rollout::Pin;
use crate::rollout::stages::{Phase, Progress};

#[derive(Debug)]
pub struct Sample {
    subject: Subject,
    ready: ConditionStatus,
    paused: bool,
    /// It is at work, and a warning about that work still holds.
    is_busy: bool,
    counts: Option<ObjectCounts>,
    /// `None` for a kind that has no approvals, or no pins.
    awaits_approval: Option<bool>,
    is_pinned: Option<bool>,
    is_rolled_back: bool,
    stages: Vec<Progress>,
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
        let sample = Self::judged(
            object,
            ready.map_or(ConditionStatus::Unknown, |ready| ready.status),
            paused,
        );
        let can_wait = OwnerKind::ALL.iter().any(|it| it.name() == sample.subject.kind)
            || sample.subject.kind == KustomizationSet::KIND;
        let awaits_approval = can_wait
            .then(|| conditions.get(WAITING).is_some_and(|it| it.reason == APPROVAL_NEEDED));
        Self { awaits_approval, ..sample }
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
            awaits_approval: None,
            is_pinned: None,
            is_rolled_back: false,
            stages: Vec::new(),
        }
    }

    pub(super) fn into_health(self) -> (Subject, Health) {
        let (held, drifted) = self.counts.map_or((0, 0), |it| (it.held, it.drifted));
        let is_ready = self.ready == ConditionStatus::True && !self.is_busy;
        (
            self.subject,
            Health {
                is_ready,
                holds_deletions: held > 0,
                has_drift: drifted > 0,
                is_rolled_back: self.is_rolled_back,
            },
        )
    }

    pub fn busy(self, is_busy: bool) -> Self {
        Self { is_busy, ..self }
    }

    pub fn pinned(self, pin: Option<&Pin>) -> Self {
        Self {
            is_pinned: Some(pin.is_some()),
            is_rolled_back: pin.is_some_and(Pin::is_automatic),
            ..self
        }
    }

    pub fn in_stages(self, stages: &[Progress]) -> Self {
        Self { stages: stages.into(), ..self }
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
        self.stages(&mut page)?;
        self.each(
            &mut page,
            "holdfast_pinned",
            "Whether it is held at an earlier revision.",
            |it| it.is_pinned.map(usize::from),
        )?;
        self.each(
            &mut page,
            "holdfast_awaiting_approval",
            "Whether a change waits for holdfast approve.",
            |it| it.awaits_approval.map(usize::from),
        )?;
        self.each(&mut page, "holdfast_managed_objects", "Objects in the inventory.", |it| {
            Some(it.counts.as_ref()?.managed)
        })?;
        self.each(
            &mut page,
            "holdfast_held_deletions",
            "Deletions that are held until a person acts.",
            |it| Some(it.counts.as_ref()?.held),
        )?;
        self.each(
            &mut page,
            "holdfast_drifted_objects",
            "Objects that still differ from Git.",
            |it| Some(it.counts.as_ref()?.drifted),
        )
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

    fn stages(&self, page: &mut DescriptorEncoder) -> fmt::Result {
        let all = || {
            self.0.iter().flat_map(|it| it.stages.iter().map(|stage| (it.subject.labels(), stage)))
        };
        let help = "The targets of a stage, by their state at its revision.";
        let mut gauge = page.encode_descriptor("holdfast_stage_targets", help, None, Gauge)?;
        for ([kind, name, namespace], Progress { name: stage, targets, healthy, failed, .. }) in
            all()
        {
            let pending = targets.saturating_sub(*healthy).saturating_sub(*failed);
            for (state, count) in [("healthy", *healthy), ("failed", *failed), ("pending", pending)]
            {
                let labels = [kind, name, namespace, ("stage", stage), ("state", state)];
                gauge.encode_family(&labels)?.encode_gauge(&count)?;
            }
        }
        let help = "Whether failures have halted the rollout in a stage.";
        let mut gauge = page.encode_descriptor("holdfast_stage_halted", help, None, Gauge)?;
        all().try_for_each(|([kind, name, namespace], stage)| {
            let labels = [kind, name, namespace, ("stage", &stage.name)];
            gauge.encode_family(&labels)?.encode_gauge(&i64::from(stage.phase == Phase::Halted))
        })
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
