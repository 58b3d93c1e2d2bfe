//! What the other owners want, found by building them, whatever they are waiting for.
//! This gathers, and [`crate::changeset::peers`] decides.

mod claims;
mod dependants;
mod doubt;
mod expand;
mod family;
mod found;
mod identity;
mod inputs;
mod rights;
mod shared;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
pub use claims::Handover;
use found::{Found, Output, without_leaving};
use futures::FutureExt;
use futures::future::BoxFuture;
pub use shared::SharedPeers;

use super::run::{Prepared, Run};
use super::session::Baseline;
use super::{Age, Environment, OwnerObject, Session};
use crate::changeset::apply::Claim;
use crate::changeset::peers::{Doubt, Evidence, PeerSet};
use crate::changeset::{Hold, Owner};
use crate::cluster::{Address, Error};
use crate::manifest::{Digest, ObjectId};
use crate::source::Artifact;
use crate::sync::{self, Record, Report};

/// For this long, all that a new revision prunes shares one list and one poll of each source.
const SHARED_FOR: Duration = Duration::from_secs(10);

/// The other owners, as one run sees them.
pub struct Peers<'a> {
    run: Run<'a>,
    prepared: &'a Prepared,
    baseline: Option<Baseline>,
    /// When we applied the last revision that had nothing left to delete.
    previous_revision_at: Option<DateTime<Utc>>,
    awaits_dependants: bool,
    /// Whether a change to an input may still be expected to come by itself.
    awaits_inputs: bool,
    /// The owners that the labels of our objects name. `None` for one that has no say.
    claimants: tokio::sync::Mutex<HashMap<Owner, Option<claims::Claimant>>>,
    known: OnceLock<Arc<shared::Known>>,
}

impl sync::Peers for Peers<'_> {
    fn claim<'a>(
        &'a self,
        owner: &'a Owner,
        id: &'a ObjectId,
    ) -> BoxFuture<'a, Result<Claim, Error>> {
        self.find_claim(owner, id).boxed()
    }

    fn gather<'a>(&'a self, objects: &'a [Address]) -> BoxFuture<'a, Result<PeerSet, Error>> {
        self.gather_all(objects).boxed()
    }

    fn version<'a>(&'a self, peer: &'a Owner) -> BoxFuture<'a, Option<Digest>> {
        async move {
            // `flux reconcile` asks everything afresh.
            if self.run.delivery.requested.is_some() {
                return None;
            }
            self.env().wake_on_change(peer, self.us());
            let object = self.env().owner(peer).await.ok()??;
            let artifact = self.env().artifact(&object.source()?).await.ok()?;
            Some(version(&object, &artifact))
        }
        .boxed()
    }

    fn would_prune<'a>(
        &'a self,
        owner: &'a Owner,
        id: &'a ObjectId,
    ) -> BoxFuture<'a, Result<bool, Error>> {
        self.lists_unprotected(owner, id).boxed()
    }
}

impl<'a> Peers<'a> {
    pub(super) fn new(
        run: Run<'a>,
        prepared: &'a Prepared,
        record: &Record,
        session: &Session,
    ) -> Self {
        let by_status = match &run.delivery.object {
            // The status has moved on from the revision that had the objects.
            Some(_) if record.leaving().next().is_some() => None,
            Some(object) => object.status().history.first().map(|it| it.last_reconciled),
            None => Some(Utc::now()),
        };
        let may_wait = |since: Option<Instant>| {
            run.is_controller() && since.map(|it| it.elapsed()) < Some(run.delivery.timeout)
        };
        Self {
            run,
            prepared,
            baseline: session.baseline.clone(),
            previous_revision_at: session.baseline.as_ref().map(|it| it.since).or(by_status),
            awaits_dependants: may_wait(session.awaits_dependant_since),
            awaits_inputs: may_wait(session.awaits_input_since),
            claimants: Default::default(),
            known: OnceLock::new(),
        }
    }

    /// Counts the time that deletions wait for another owner, which must not stop them for ever.
    pub(super) fn follow_up(&self, report: &mut Report, session: &mut Session) {
        let for_dependant = report.holds().any(|hold| matches!(hold, Hold::AfterDependant(_)));
        let for_input = report.holds().filter_map(Hold::doubt).any(|doubt| {
            matches!(doubt, Doubt::PendingInput { .. } | Doubt::PendingTemplate { .. })
        });
        for (waits, since) in [
            (for_dependant, &mut session.awaits_dependant_since),
            (for_input, &mut session.awaits_input_since),
        ] {
            if waits {
                let waited = since.get_or_insert_with(Instant::now).elapsed();
                let left = self.run.delivery.timeout.checked_sub(waited);
                let left = left.and_then(|left| TimeDelta::from_std(left).ok());
                report.due_at(left.and_then(|left| Utc::now().checked_add_signed(left)));
            } else if report.is_complete() {
                *since = None;
            }
        }
    }

    fn env(&self) -> &'a dyn Environment {
        self.run.env
    }

    fn us(&self) -> &'a Owner {
        &self.run.delivery.owner
    }

    /// When we were deleted, if we were.
    fn deleted_at(&self) -> Option<DateTime<Utc>> {
        self.run.delivery.object.as_ref()?.meta().deletion_timestamp
    }

    /// Whatever was done before the cause of this prune must be seen. Where that is a new
    /// revision, it is enough to look once after its fetch.
    fn since(&self) -> Instant {
        let (Some(artifact), Some(object)) = (&self.prepared.artifact, &self.run.delivery.object)
        else {
            return Instant::now();
        };
        let status = object.status();
        let is_new = status.attempted_revision != Some(&artifact.revision)
            && status.is_observed
            && !status.is_requested
            && self.run.delivery.pin.is_none()
            && self.run.delivery.stage.is_none();
        if is_new && artifact.fetched.elapsed() < SHARED_FOR {
            artifact.fetched
        } else {
            Instant::now()
        }
    }

    async fn gather_all(&self, objects: &[Address]) -> Result<PeerSet, Error> {
        let since = self.since();
        let owners = match self.env().owners(since).await {
            Ok(owners) => owners,
            Err(error) => return Ok(Doubt::Unlisted(error.to_string()).into()),
        };
        let mut found = self.expand(&owners, Age { spec: since, revision: Some(since) }).await?;
        let pending = self.pending_inputs(&found, &owners).await?;
        found.extend(self.render_again(&pending.touched, &found).await?);

        let mut set = PeerSet::default();
        let ids = Vec::from_iter(objects.iter().map(Address::id));
        let has_a_say = |peer: &&Arc<Found>| {
            ids.iter().any(|id| peer.mentions(id)) && !peer.object.meta().is_terminating()
        };
        for peer in Vec::from_iter(found.iter().filter(has_a_say)) {
            let first = set.peers.len();
            for evidence in peer.wants() {
                set.peers.extend(self.weigh(evidence, &peer.object, objects).await?);
            }
            set.peers
                .extend(self.pending_rights(peer, &set.peers[first..], objects, &found).await?);
        }
        set.peers.extend(self.names_without_object(&owners, objects).await?);
        let leaving: HashSet<_> =
            ids.into_iter().filter(|id| set.objection(id).is_none()).collect();
        let family = family::Family::new(&found, &leaving);
        for (index, peer) in found.iter().enumerate() {
            let doubt =
                self.doubt(peer, &family, &found).or_else(|| pending.of_peers.get(&index).cloned());
            let Some(doubt) = doubt.filter(|_| !family.goes(peer)) else { continue };
            // One that applies our own spec or variables casts doubt on our build, whatever its rights.
            let subject = self.holds_our_input(peer).await?;
            set.peers.extend(match subject {
                true => Some(Evidence::Unknown(doubt).into()),
                false => self.weigh(Evidence::Unknown(doubt), &peer.object, objects).await?,
            });
        }
        set.peers.extend(pending.ours.iter().cloned().map(|doubt| Evidence::Unknown(doubt).into()));
        set.peers.extend(self.our_next_build(&pending).await?.map(Into::into));
        set.dependant = self.awaits_dependants.then(|| self.dependant(&found, &family)).flatten();
        set.versions = versions(&set, &found);
        self.subscribe(&set, &found).await?;
        Ok(set)
    }

    /// Has each owner that holds a deletion wake us when it changes, or has since it was looked at.
    async fn subscribe(&self, set: &PeerSet, found: &[Arc<Found>]) -> Result<(), Error> {
        let awaited =
            set.peers.iter().filter_map(|peer| peer.evidence.owner()).chain(&set.dependant);
        for owner in awaited.filter(|_| self.run.is_controller()).collect::<HashSet<_>>() {
            self.env().wake_on_change(owner, self.us());
            let seen =
                found.iter().map(|it| &it.object).find(|it| it.is_live() && it.owner() == *owner);
            let written = |object: &OwnerObject| object.meta().resource_version.clone();
            if owner != self.us()
                && self.env().owner(owner).await?.as_ref().map(written) != seen.map(written)
            {
                self.env().waker(self.us())();
            }
        }
        Ok(())
    }

    /// The names that only `holdfast apply` uses.
    async fn names_without_object(
        &self,
        owners: &super::Owners,
        objects: &[Address],
    ) -> Result<Vec<crate::changeset::peers::Peer>, Error> {
        let mut peers = Vec::new();
        for (owner, record) in owners.records.iter().filter(|(owner, _)| owner != self.us()) {
            let evidence = Evidence::Record(
                owner.clone(),
                without_leaving(record.own_inventory().unwrap_or_default(), record),
            );
            if objects.iter().any(|object| evidence.concerns(&object.id()))
                && self.is_our_cluster(record.target.as_ref()).await?
            {
                peers.push(evidence.into());
            }
        }
        Ok(peers)
    }
}

fn version(object: &OwnerObject, artifact: &Artifact) -> Digest {
    Digest::of_parts([object.meta().resource_version.as_str(), &artifact.revision])
}

/// Of those in the set that are there under their live spec alone.
fn versions(set: &PeerSet, found: &[Arc<Found>]) -> HashMap<Owner, Digest> {
    let named: HashSet<_> = set.peers.iter().filter_map(|peer| peer.evidence.owner()).collect();
    let mut all = HashMap::new();
    for peer in found.iter().filter(|it| !named.is_empty() && named.contains(&it.object.owner())) {
        let Found { object, source, .. } = &**peer;
        let artifact = source.as_ref().and_then(|it| it.artifact.as_ref());
        let one = artifact.filter(|_| object.is_live()).map(|it| version(object, it));
        all.entry(object.owner()).and_modify(|it| *it = None).or_insert(one);
    }
    all.into_iter().filter_map(|(owner, version)| Some((owner, version?))).collect()
}
