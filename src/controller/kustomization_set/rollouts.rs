//! The rollouts of a set, and what each would make of its members.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use crate::api::kustomization_set::clusters::Cluster;
use crate::api::kustomization_set::members::{Member, members};
use crate::api::kustomization_set::stages::{NamedTemplate, Rollout, Staged};
use crate::api::kustomization_set::{Spec, Status};
use crate::delivery::OwnerObject;
use crate::manifest::Meta;
use crate::rollout::stages::Progress;
use crate::source::SourceRef;

/// A member under one template.
struct Filled {
    manifest: Result<Value, String>,
    source: Option<SourceRef>,
}

pub struct Rollouts {
    all: Vec<Rollout>,
    /// That of the spec comes first. Each has its members by their names.
    templates: Vec<(NamedTemplate, HashMap<String, Filled>)>,
    newest: Option<String>,
}

impl Rollouts {
    /// `present` are the members under the template of `spec`.
    pub fn new(
        set: &Meta,
        spec: &Spec,
        status: &Status,
        clusters: &[Cluster],
        present: &[Member],
    ) -> Self {
        let fill = |Member { name, manifest, .. }| {
            let source = manifest.as_ref().ok().and_then(|it| OwnerObject::decode(it)?.source());
            (name, Filled { manifest, source })
        };
        let own = NamedTemplate::of(&spec.template);
        let earlier = status.templates.iter().filter(|it| it.name != own.name).map(|it| {
            let spec = Spec { template: it.template.clone(), ..spec.clone() };
            (it.clone(), members(set, &spec, clusters).into_iter().flatten().map(fill).collect())
        });
        let templates = [(own.clone(), present.iter().cloned().map(fill).collect())]
            .into_iter()
            .chain(earlier)
            .collect();
        Self { all: status.rollouts.clone(), templates, newest: None }
    }

    /// Those that the template of the spec names.
    pub fn sources(&self) -> impl Iterator<Item = &SourceRef> {
        self.templates
            .iter()
            .take(1)
            .flat_map(|(_, members)| members.values())
            .filter_map(|it| it.source.as_ref())
    }

    pub fn add_newest(&mut self, revisions: BTreeMap<String, String>) {
        let template = self.templates.first().map(|(it, _)| it.name.clone());
        let newest = Rollout::new(template.unwrap_or_default(), revisions);
        self.all.retain(|it| it.name != newest.name);
        self.newest = Some(newest.name.clone());
        self.all.push(newest);
    }

    pub fn newest(&self) -> Option<&str> {
        self.newest.as_deref()
    }

    /// The member's manifest under the template of a rollout, and the revision that goes with it.
    pub fn of(&self, member: &Member, rollout: &str) -> Result<(&Value, &String), String> {
        let lost = || format!("the set's status lacks the rollout {rollout}");
        let rollout = self.all.iter().find(|it| it.name == rollout).ok_or_else(lost)?;
        let members = self.templates.iter().find(|(it, _)| it.name == rollout.template);
        let Filled { manifest, source } =
            members.and_then(|(_, all)| all.get(&member.name)).ok_or_else(lost)?;
        let (manifest, source) =
            (manifest.as_ref()?, source.as_ref().map(ToString::to_string).unwrap_or_default());
        let revision = rollout.revisions.get(&source);
        Ok((
            manifest,
            revision.ok_or_else(|| format!("{source} has no revision that the set may use"))?,
        ))
    }

    /// The same, as one manifest.
    pub fn manifest(&self, member: &Member, rollout: &str) -> Result<Value, String> {
        let (manifest, revision) = self.of(member, rollout)?;
        let staged =
            Staged { name: member.stage.clone().unwrap_or_default(), revision: revision.clone() };
        let mut manifest = manifest.clone();
        json_patch::merge(&mut manifest, &Staged::patch(Some(&staged), Some(rollout)));
        Ok(manifest)
    }

    /// `status` with the stages, and with no more than they refer to.
    pub fn store(&self, stages: Vec<Progress>, status: &Status) -> Status {
        let is_used =
            |it: &&Rollout| stages.iter().flat_map(Progress::rollouts).any(|name| *name == it.name);
        let mut rollouts = Vec::from_iter(self.all.iter().filter(is_used).cloned());
        rollouts.sort_by(|a, b| a.name.cmp(&b.name));
        // The server may have tidied one that it has stored.
        let all = status.templates.iter().chain(self.templates.iter().map(|(it, _)| it));
        let mut templates = Vec::from_iter(
            all.filter(|it| rollouts.iter().any(|one| one.template == it.name)).cloned(),
        );
        templates.sort_by(|a, b| a.name.cmp(&b.name));
        templates.dedup_by(|a, b| a.name == b.name);
        Status { stages, rollouts, templates, ..status.clone() }
    }
}
