//! Unfinished migrations. A command's is in no record until a controller has seen it.

use chrono::Utc;

use crate::api::{Kustomization, Object};
use crate::cluster::Client;
use crate::migrate::{self, Driver, Progress};
use crate::sync::record::{Note, NoteState};

/// Those of this cluster, where they may be listed.
pub struct Migrations(pub Option<Vec<Progress>>);

impl Migrations {
    pub async fn read(client: &Client) -> Self {
        Self(Progress::list(client).await.ok())
    }

    /// A record's notes, with those on migrations brought up to date.
    pub fn refresh(&self, object: &Object<Kustomization>, mut notes: Vec<Note>) -> Vec<Note> {
        let Some(all) = self.0.as_ref().filter(|_| migrate::kubeconfig_of(object).is_none()) else {
            return notes;
        };
        if object.pause(Utc::now()).is_some() {
            notes.retain(|note| note.state != NoteState::Migrating);
        }
        for progress in all.iter().filter(|progress| progress.to == object.meta.key()) {
            let id = migrate::release_id(&progress.subject.release);
            // The controller's own note says what its migration waits for.
            if progress.driver == Driver::Command || notes.iter().all(|note| note.object != id) {
                notes.retain(|note| note.object != id);
                notes.extend(progress.note());
            }
        }
        notes
    }
}
