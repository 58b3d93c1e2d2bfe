//! Reading what the deletion rule needs to know of the objects that have left Git.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::observe::rescope;
use super::{Engine, Failure, Phase, Run, concurrently};
use crate::changeset::deletion::{self, Candidate, Facts, Trigger, Verdict};
use crate::changeset::peers::PeerSet;
use crate::changeset::{Action, Protection, refusal};
use crate::cluster::{Address, Catalog, Error, Filter, Resource};
use crate::manifest::ObjectId;

/// All that one prune is decided on.
pub(super) struct Gathered {
    pub facts: Facts,
    pub peers: PeerSet,
    pub catalog: Arc<Catalog>,
}

impl Run<'_> {
    pub(super) fn candidate_ids(&self) -> Vec<ObjectId> {
        if self.is_partial {
            return Vec::new();
        }
        let wanted: HashSet<_> = self.items.iter().map(|item| &item.desired.id).collect();
        self.report.state.inventory.ids().filter(|id| !wanted.contains(id)).cloned().collect()
    }

    /// `None` if no object has left Git. An object that cannot be read is reported as a failure.
    pub(super) async fn gather(&mut self, trigger: Trigger) -> Result<Option<Gathered>, Error> {
        if self.candidate_ids().is_empty() {
            let approvals = &mut self.report.state.record.approvals;
            *approvals = approvals.at_rest(self.engine.policy.approval.as_ref());
            return Ok(None);
        }
        // A stale catalog would take a version that is no longer served for an object that is gone.
        let catalog = self.engine.connection.client.fresh_catalog().await?;
        rescope(&mut self.report.state.inventory, &catalog);
        let facts = Facts {
            trigger,
            candidates: self.read_candidates(&catalog).await?,
            wanted_uids: self
                .items
                .iter()
                .filter_map(|it| Some(it.live.as_ref()?.uid.clone()))
                .collect(),
            approvals: self.report.state.record.approvals.clone(),
        };
        let mut gathered = Gathered { facts, peers: PeerSet::default(), catalog };
        gathered.peers = self.gather_peers(&gathered).await?;
        self.remember_markers_of_peers(&mut gathered);
        // After the peers, who may be slow: what is created after the listing is not seen.
        self.read_contents(&mut gathered).await?;
        let Gathered { facts, peers, .. } = &gathered;
        let verdicts = deletion::decide(facts, peers, &self.engine.policy).verdicts;
        let takes_contents = |(one, verdict): (&Candidate, Verdict)| {
            !one.contents.objects.is_empty() && verdict.in_the_end() == Action::Delete
        };
        if facts.candidates.iter().zip(verdicts).any(takes_contents) {
            gathered.peers = self.gather_peers(&gathered).await?;
        }
        Ok(Some(gathered))
    }

    /// A paused object is never written, so it never gets the pause that came with its move.
    fn remember_markers_of_peers(&mut self, Gathered { facts, peers, .. }: &mut Gathered) {
        for one in &mut facts.candidates {
            let theirs = peers.protection(&one.id);
            if one.live.as_ref().is_some_and(|live| !live.markers.protection.covers(&theirs)) {
                one.remembered = one.remembered.with(&theirs);
                self.report.state.record.remembered.insert(one.id.clone(), one.remembered.clone());
            }
        }
    }

    async fn read_candidates(&mut self, catalog: &Catalog) -> Result<Vec<Candidate>, Error> {
        let (engine, record) = (self.engine, &self.report.state.record);
        let read = |id: ObjectId| async move {
            let remembered = record.remembered.get(&id).cloned().unwrap_or_default();
            let read = engine.read_candidate(&id, remembered, catalog).await;
            read.map_err(|error| Failure::of(&id, Phase::Prune, &error))
        };
        let mut candidates = Vec::new();
        for result in concurrently(self.candidate_ids().into_iter().map(read)).await {
            match result {
                Ok(one) => candidates.push(one),
                Err(failure) => self.report.failures.push(failure),
            }
        }
        candidates.sort_by(|a, b| a.id.cmp(&b.id));
        let unserved = candidates.iter().filter(|one| one.is_unserved);
        let groups: BTreeSet<_> = unserved.map(|one| one.id.group.clone()).collect();
        for group in groups {
            let defined = engine.defined_kinds(&group).await?;
            for one in candidates.iter_mut().filter(|one| one.id.group == group) {
                one.is_unserved &=
                    defined.as_ref().is_none_or(|all| all.contains(one.id.kind.as_str()));
            }
        }
        Ok(candidates)
    }

    /// Only a run that is about to delete asks them.
    async fn gather_peers(
        &self,
        Gathered { facts, catalog, .. }: &Gathered,
    ) -> Result<PeerSet, Error> {
        let open = facts.candidates.iter().filter(|one| self.engine.is_unguarded(one, facts));
        let ids =
            open.flat_map(|one| one.contents.objects.iter().map(|it| &it.id).chain([&one.id]));
        let ids: BTreeSet<_> = ids.collect();
        let addresses: Vec<_> = ids.into_iter().flat_map(|id| locate(id, catalog)).collect();
        match addresses.is_empty() {
            true => Ok(PeerSet::default()),
            false => self.engine.peers.gather(&addresses).await,
        }
    }

    pub(super) async fn read_contents(&self, gathered: &mut Gathered) -> Result<(), Error> {
        let Gathered { facts, peers, catalog } = gathered;
        let remembered = &self.report.state.record.remembered;
        for index in 0..facts.candidates.len() {
            let one = &facts.candidates[index];
            if !self.engine.is_unguarded(one, facts)
                || deletion::wanted_by_peer(one, peers).is_some()
            {
                continue;
            }
            let mut contents =
                super::contents(&self.engine.connection.client, one, catalog).await?;
            for inside in &mut contents.objects {
                if let Some(in_git) = remembered.get(&inside.id) {
                    inside.protection = inside.protection.with(in_git);
                }
            }
            facts.candidates[index].contents = contents;
        }
        Ok(())
    }
}

impl Engine<'_> {
    fn is_unguarded(&self, candidate: &Candidate, facts: &Facts) -> bool {
        matches!(deletion::guard(candidate, &facts.wanted_uids, &self.policy), Verdict::Delete(_))
    }

    pub(super) async fn read_candidate(
        &self,
        id: &ObjectId,
        remembered: Protection,
        catalog: &Catalog,
    ) -> Result<Candidate, Error> {
        let answer = async { self.connection.client.read(&locate(id, catalog)?).await }.await;
        let is_unserved = !refusal::is_built_in(id)
            && answer
                .as_ref()
                .is_err_and(|it| matches!(it, Error::UnknownKind(_)) || it.is_unserved());
        let object = match answer {
            Err(Error::UnknownKind(_) | Error::InvalidName(_)) => None,
            Err(error) if error.is_not_found() => None,
            // Nothing is deleted, so an object that cannot be read need not stay in the inventory.
            Err(error) if !self.policy.prune && !error.is_transient() => None,
            answer => Some(answer?),
        };
        let mut candidate = Candidate::of(self.policy.owner.kind, id.clone(), object.as_ref());
        (candidate.is_unserved, candidate.remembered) = (is_unserved, remembered);
        if let Some(live) = candidate.live.as_ref().filter(|it| it.is_owned_by(&self.policy.owner))
        {
            // Its target namespace may have changed since.
            let ours = self.policy.release.as_ref().map(|it| &it.name.name);
            if live.helm_release.as_ref().map(|it| &it.name) != ours {
                candidate.helm_release = self.installed_release(live).await?;
            }
        } else if let Some(owner) = candidate.live.as_ref().and_then(|it| it.owners().next())
            && candidate.remembered != Protection::default()
            && self.peers.would_prune(owner, id).await?
        {
            candidate.unaware_owner = Some(owner.clone());
        }
        Ok(candidate)
    }

    /// The kinds of a group that have a CRD. `None` where CRDs may not be read.
    async fn defined_kinds(&self, group: &str) -> Result<Option<HashSet<String>>, Error> {
        // A tenant's own account would never learn that a CRD has gone.
        let client = &self.connection.cluster.client;
        let read = async {
            let mut kinds = HashSet::new();
            for crd in client.list(&Resource::CRD, &Filter::default().metadata()).await? {
                let name = crd["metadata"]["name"].as_str().unwrap_or_default();
                if name.split_once('.').is_some_and(|(_, of)| of == group) {
                    let crd = client.get(&Resource::CRD.at("", name)).await?.unwrap_or_default();
                    kinds.extend(crd["spec"]["names"]["kind"].as_str().map(String::from));
                }
            }
            Ok::<_, Error>(kinds)
        };
        match read.await {
            Err(error) if !error.is_transient() => Ok(None),
            kinds => kinds.map(Some),
        }
    }
}

/// Any version of its kind reaches an object.
pub(super) fn locate(id: &ObjectId, catalog: &Catalog) -> Result<Address, Error> {
    Ok(catalog.find(&id.group, &id.kind, None)?.at(&id.namespace, &id.name))
}
