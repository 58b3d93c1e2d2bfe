//! A valid change that the server refuses only because of who owns which field.

use serde_json::Value;

use super::Engine;
use super::item::Item;
use super::write::is_overriding;
use crate::changeset::{body, managers, refusal};
use crate::cluster::Error;

pub(super) struct Unblocking {
    /// Changes `managedFields` alone, so that the apply goes through.
    pub patch: Value,
    /// The object after that apply, by a dry run.
    pub after: Value,
}

impl Engine<'_> {
    /// `None` unless a dry run proves that the change is valid.
    pub(super) async fn unblocking(
        &self,
        item: &Item,
        refused: &Error,
    ) -> Result<Option<Unblocking>, Error> {
        let is_old = refusal::is_about_an_older_version(&refused.to_string());

        if item.live.is_none() || !is_overriding(item) || !(is_old || refused.is_about_fields()) {
            return Ok(None);
        }
        let live = self.read_whole(item).await?;
        let causes = refused.refusal().into_iter().flat_map(|it| &it.details.causes);
        let fields = causes.map(|cause| cause.field.as_str());
        let mut paths =
            refusal::blocking_defaults(&item.desired.id, fields, &item.desired.value(), &live);
        let ignored = self.ignored.paths(&item.desired);
        paths.retain(|path| !ignored.iter().any(|it| path.starts_with(it) || it.starts_with(path)));
        let patch = match is_old {
            true => managers::in_its_version(&live),
            false => (!paths.is_empty())
                .then(|| managers::take_over(&live, self.policy.owner.kind, &paths)),
        };
        let Some(patch) = patch else { return Ok(None) };
        let mut wanted = self.estimate(item, Some(&live));
        paths.iter().for_each(|path| body::remove(&mut wanted, path));
        match self.try_change(item, &live, wanted).await {
            Err(error) if !error.is_transient() => Ok(None),
            after => Ok(Some(Unblocking { patch, after: after? })),
        }
    }
}
