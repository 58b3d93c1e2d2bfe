//! The record: what upstream's status has no room for, kept in a Secret beside its owner.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::Utc;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ClusterId;
use super::drift::Marks;
use crate::changeset::deletion::Approvals;
use crate::changeset::hooks::Pass;
use crate::changeset::{APPROVE_PRUNE, Inventory, Live, Owner, OwnerKind, Permit, Protection};
use crate::cluster::secret::{pack, secret_data, unpack};
use crate::cluster::{Address, Client, Error, Mode, Resource};
use crate::manifest::{Meta, NamespacedName, ObjectId};

/// Every record has this label, and its format's version as the value.
pub const LABEL: &str = "holdfast.dev/record";
pub const FORMAT: u32 = 1;
/// The oldest format that this release reads.
pub const OLDEST_FORMAT: u32 = 1;
/// The release that brought each format. It reads the one before, and rewrites those records.
pub const FORMAT_HISTORY: &[(u32, &str)] = &[(1, "0.1.0")];

const KEY: &str = "record.json.gz";

/// An empty record is not stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    /// The cluster that the inventory describes, if that is another one.
    pub target: Option<ClusterId>,
    /// Each keep or pause that Git asked for and that never reached its object.
    #[serde(with = "as_pairs")]
    pub remembered: BTreeMap<ObjectId, Protection>,
    #[serde(flatten)]
    pub approvals: Approvals,
    /// The value that approves the fields which a migration would remove.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub migration_approval: Option<String>,
    /// The manifests that the server has accepted, where drift is to be left alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<Marks>,
    pub notes: Vec<Note>,
    /// The notes in the state `waiting`, apart since release 0.1.0 would take them for damage.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting: Vec<Note>,
    /// Only for a build that has hooks.
    pub hooks: Option<Pass>,
    /// What `holdfast apply` manages under a name that no Kustomization has, in Flux's entries.
    pub inventory: Vec<(String, String)>,
}

const LEFT_BY_MIGRATION: &str = "Helm release";

/// Something that a user should know about one object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub object: ObjectId,
    pub state: NoteState,
    pub reason: String,
    pub advice: String,
    /// It has left the inventory, so nothing keeps this note true.
    #[serde(default, rename = "released")]
    pub is_unmanaged: bool,
    /// The digest that approves the deletion of this object alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NoteState {
    HookFailed,
    HookRunning,
    Held,
    Migrating,
    OwnedElsewhere,
    Contested,
    Drifted,
    Paused,
    Moving,
    Waiting,
    Shared,
    Kept,
    LeftBehind,
}

impl Note {
    pub fn new(object: ObjectId, state: NoteState, reason: String, advice: String) -> Self {
        Self { object, state, reason, advice, is_unmanaged: false, approval: None }
    }

    pub fn left_by_migration(object: ObjectId, release: &NamespacedName) -> Self {
        let reason =
            format!("{LEFT_BY_MIGRATION} {release} had it and Git does not, so nothing manages it");
        let advice = "delete it by hand if it is not needed, or put it into Git".into();
        Self { is_unmanaged: true, ..Self::new(object, NoteState::LeftBehind, reason, advice) }
    }

    /// Its object never had our labels.
    pub fn is_left_by_migration(&self) -> bool {
        self.is_unmanaged && self.reason.starts_with(LEFT_BY_MIGRATION)
    }

    pub fn with_reason(&self) -> String {
        format!("{}: {}", self.object, self.reason)
    }

    pub fn with_advice(&self) -> String {
        format!("{}; {}", self.with_reason(), self.advice)
    }
}

impl std::fmt::Display for NoteState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// A record as it was read, with what a write must be conditional on.
#[derive(Clone, Debug, Default)]
pub struct Stored {
    pub record: Arc<Record>,
    /// That of the Secret, if there is one.
    meta: Option<Box<Meta>>,
}

pub fn address(Owner { kind, key }: &Owner) -> Address {
    Resource::SECRET.at(&key.namespace, &format!("{}{}", prefix(*kind), key.name))
}

fn prefix(kind: OwnerKind) -> &'static str {
    match kind {
        OwnerKind::Kustomization => "holdfast-record-",
        OwnerKind::HelmRelease => "holdfast-helmrelease-record-",
    }
}

impl Record {
    /// Bar those about an object that has one.
    pub fn add_notes(&mut self, notes: impl Iterator<Item = Note>) {
        for note in notes {
            if self.notes.iter().all(|known| known.object != note.object) {
                self.notes.push(note);
            }
        }
    }

    /// What `holdfast apply` manages under this name. A Kustomization inherits it from its namesake.
    pub fn own_inventory(&self) -> Result<Inventory, Error> {
        let entries = self.inventory.iter().map(|(id, version)| (id.as_str(), version.as_str()));
        Inventory::parse(entries).map_err(Error::Invalid)
    }

    /// The objects that are still in the inventory and have left Git.
    pub fn leaving(&self) -> impl Iterator<Item = &Note> {
        let notes = self.notes_in(NoteState::Held).chain(self.notes_in(NoteState::Moving));
        notes.chain(&self.waiting)
    }

    pub fn notes_in(&self, state: NoteState) -> impl Iterator<Item = &Note> {
        self.notes.iter().filter(move |note| note.state == state)
    }
}

impl Stored {
    pub async fn read(client: &Client, owner: &Owner) -> Result<Self, Error> {
        client
            .get(&address(owner))
            .await?
            .map_or_else(|| Ok(Self::default()), |secret| Self::decode(&secret))
    }

    pub fn decode(secret: &Value) -> Result<Self, Error> {
        let text = |field: &str| secret["metadata"][field].as_str().unwrap_or_default().to_owned();
        let refuse = |why: &str| {
            Error::Invalid(format!(
                "the record in Secret {}/{} {why}",
                text("namespace"),
                text("name")
            ))
        };
        match secret["metadata"]["labels"][LABEL].as_str().and_then(|format| format.parse().ok()) {
            Some(OLDEST_FORMAT..=FORMAT) => {}
            Some(format) => {
                return Err(refuse(&format!(
                    "has format {format}, and this holdfast reads {OLDEST_FORMAT} to {FORMAT}: run a release that reads it"
                )));
            }
            None => {
                return Err(refuse(&format!(
                    "lacks the label {LABEL}: rename that Secret if it is not holdfast's"
                )));
            }
        }
        let packed = secret_data(secret).remove(KEY).unwrap_or_default();
        let damaged =
            || refuse("is damaged: restore it, or delete it to go on without what it remembered");
        Ok(Self {
            record: unpack(&packed).ok_or_else(damaged)?,
            meta: Some(Box::new(Meta::deserialize(&secret["metadata"])?)),
        })
    }

    pub fn is_same_version(&self, other: &Self) -> bool {
        self.version() == other.version()
    }

    fn version(&self) -> Option<&str> {
        self.meta.as_ref().map(|meta| meta.resource_version.as_str())
    }

    /// The record, and whose it is.
    pub fn with_owner(&self) -> Option<(Owner, Arc<Record>)> {
        let meta = self.meta.as_ref()?;
        OwnerKind::ALL.into_iter().find_map(|kind| {
            let key = NamespacedName::new(&meta.namespace, meta.name.strip_prefix(prefix(kind))?);
            Some((Owner { kind, key }, self.record.clone()))
        })
    }

    /// A name that has no Kustomization has its approval on the Secret.
    pub fn approval(&self) -> Option<&str> {
        self.meta.as_ref()?.annotation(APPROVE_PRUNE)
    }

    /// Stores `record` in place of this one, and conflicts if someone else has done so first.
    /// Returns the Secret as it is now.
    pub async fn replace(
        &self,
        client: &Client,
        owner: &Owner,
        record: &Record,
    ) -> Result<Option<Value>, Error> {
        let address = address(owner);
        if *record == Record::default() {
            let Some(meta) = self.meta.as_deref() else { return Ok(None) };
            // One that someone has marked to be kept is emptied instead.
            if let Ok(permit) = Permit::unless_protected(&Live::from(meta), Utc::now()) {
                return client.delete(&address, &permit).await.map(|_| None);
            }
        }
        let Meta { mut labels, mut annotations, .. } =
            self.meta.as_deref().cloned().unwrap_or_default();
        labels.insert(LABEL.into(), FORMAT.to_string());
        // kubectl's copy of the Secret would double it.
        annotations.retain(|key, _| key != APPROVE_PRUNE && !key.starts_with("kubectl."));
        // It has no owner reference: the garbage collector must not take it before the finalizer has run.
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "type": LABEL,
            "metadata": {
                "name": address.name, "labels": labels, "annotations": annotations,
                "resourceVersion": self.version(),
            },
            "data": {KEY: BASE64_STANDARD.encode(pack(record)?)},
        });
        match self.meta {
            Some(_) => client.replace(&address, &secret).await.map(Some),
            None => client
                .create(&address.resource, &address.namespace, &secret, Mode::Write)
                .await
                .map(Some),
        }
    }
}

/// A map whose keys are no strings, as a list of pairs.
mod as_pairs {
    use super::*;

    type Map = BTreeMap<ObjectId, Protection>;

    pub fn serialize<S: serde::Serializer>(map: &Map, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(map)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Map, D::Error> {
        Ok(Vec::<(ObjectId, Protection)>::deserialize(deserializer)?.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Released holdfasts have stored this, so it must never be edited to suit the code.
    const FORMAT_1: &str = r#"{
        "target": {"server": "edge:6443", "uid": "c1"},
        "remembered": [[
            {"group": "", "kind": "ConfigMap", "namespace": "shop", "name": "a"},
            {"keep": true, "ignore": false, "pause": {"until": "2026-01-01T00:00:00Z", "reason": "why"}}
        ]],
        "approval": "0011223344556677",
        "approved": ["u1"],
        "notes": [{
            "object": {"group": "apps", "kind": "Deployment", "namespace": "shop", "name": "b"},
            "state": "left-behind", "reason": "why", "advice": "what", "released": true
        }],
        "hooks": null,
        "inventory": [["shop_a__ConfigMap", "v1"]]
    }"#;

    fn secret(format: &str, json: &str) -> Value {
        let packed = pack(&serde_json::from_str::<Value>(json).unwrap()).unwrap();
        json!({"metadata": {"labels": {LABEL: format}}, "data": {KEY: BASE64_STANDARD.encode(packed)}})
    }

    #[test]
    fn a_record_of_format_1_opens_whole() {
        let record = Stored::decode(&secret("1", FORMAT_1)).unwrap().record;
        assert_eq!(json!(*record), serde_json::from_str::<Value>(FORMAT_1).unwrap());
    }

    #[test]
    fn a_newer_or_damaged_record_is_refused() {
        for (format, json, cause) in [("2", "{}", "format 2"), ("1", r#"{"notes": 1}"#, "damaged")]
        {
            let error = Stored::decode(&secret(format, json)).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
