//! An owner's history, in a Secret beside it. Kubernetes deletes that along with its owner.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::Commit;
use crate::changeset::{Owner, OwnerKind};
use crate::cluster::secret::{pack, secret_data, unpack};
use crate::cluster::{Address, Client, Error, Mode, Resource};
use crate::delivery::OwnerObject;
use crate::delivery::findings::Findings;
use crate::delivery::reason::{SUCCEEDED, UNHEALTHY};
use crate::helm::record::name_by_values;
use crate::manifest::Meta;
use crate::rollout::History;
use crate::rollout::history::{Attempt, Outcome};

/// Every history has this label, and its format's version as the value.
const LABEL: &str = "holdfast.dev/history";
const FORMAT: &str = "1";
const ATTEMPTS: &str = "history.json.gz";
const PREVIEW: &str = "preview.json.gz";
/// With the names in the history, and once more as approved deletions, it fits a Secret when packed.
pub const MOST_PREVIEW_BYTES: usize = 400 << 10;

#[derive(Clone, Default, PartialEq)]
pub struct StoredHistory {
    pub history: History,
    /// That of the history's review.
    pub preview: Option<Findings>,
    /// That of the Secret, if there is one.
    meta: Option<Meta>,
}

fn address(Owner { kind, key }: &Owner) -> Address {
    let prefix = match kind {
        OwnerKind::Kustomization => "holdfast-history",
        OwnerKind::HelmRelease => "holdfast-helmrelease-history",
    };
    Resource::SECRET.at(&key.namespace, &format!("{prefix}-{}", key.name))
}

impl StoredHistory {
    /// Where none is stored, it is what the status tells, which Flux may have written.
    pub async fn read(client: &Client, object: &OwnerObject) -> Result<Self, Error> {
        match client.get(&address(&object.owner())).await? {
            Some(secret) => Self::decode(&secret),
            None => Ok(Self { history: Self::in_status(object), ..Self::default() }),
        }
    }

    pub fn in_status(object: &OwnerObject) -> History {
        History { attempts: in_status(object), ..History::default() }
    }

    fn decode(secret: &Value) -> Result<Self, Error> {
        let (meta, data) = (Meta::deserialize(&secret["metadata"])?, secret_data(secret));
        let refuse =
            |why: &str| Error::Invalid(format!("the history in Secret {} {why}", meta.key()));
        match meta.label(LABEL) {
            Some(FORMAT) => {}
            Some(other) => {
                return Err(refuse(&format!(
                    "has format {other}, and this holdfast reads {FORMAT}: run a release that reads it"
                )));
            }
            None => {
                return Err(refuse(&format!(
                    "lacks the label {LABEL}: rename that Secret if it is not holdfast's"
                )));
            }
        }
        let history = data.get(ATTEMPTS).and_then(|it| unpack::<History>(it));
        let mut history =
            history.ok_or_else(|| refuse("is damaged: delete it to begin a new one"))?;
        let preview = data.get(PREVIEW).and_then(|it| unpack(it));
        history.review.take_if(|_| preview.is_none());
        Ok(Self { history, preview, meta: Some(meta) })
    }

    /// It conflicts if someone else has written since this was read.
    pub(super) async fn write(&self, client: &Client, object: &OwnerObject) -> Result<(), Error> {
        let (address, resource) = (address(&object.owner()), Resource::from(object.kind()));
        let Meta { mut labels, annotations, resource_version, .. } =
            self.meta.clone().unwrap_or_default();
        labels.insert(LABEL.into(), FORMAT.into());
        let Meta { name, uid, .. } = object.meta();
        let mut secret = json!({
            "apiVersion": "v1", "kind": "Secret", "type": LABEL,
            "metadata": {
                "name": address.name, "labels": labels, "annotations": annotations, "resourceVersion": resource_version,
                "ownerReferences": [{"apiVersion": resource.api_version(), "kind": resource.kind, "name": name, "uid": uid}],
            },
            "data": {ATTEMPTS: BASE64_STANDARD.encode(pack(&self.history)?)},
        });
        if let Some(preview) = self.preview.as_ref().filter(|_| self.history.review.is_some()) {
            secret["data"][PREVIEW] = BASE64_STANDARD.encode(pack(preview)?).into();
        }
        match self.meta {
            Some(_) => client.replace(&address, &secret).await.map(drop),
            None => client
                .create(&address.resource, &address.namespace, &secret, Mode::Write)
                .await
                .map(drop),
        }
    }
}

fn in_status(object: &OwnerObject) -> Vec<Attempt> {
    let mut attempts: Vec<_> = match object {
        OwnerObject::Kustomization(object) => {
            let attempt = |it: &crate::api::kustomization::Snapshot| {
                let (subject, author) = Commit::in_metadata(it.metadata.as_ref())
                    .map(|it| (it.subject, it.author))
                    .unzip();
                Some(Attempt {
                    revision: it.metadata.as_ref()?.get("revision")?.clone(),
                    build: Some(it.digest.clone()),
                    started: it.first_reconciled,
                    outcome: match it.last_reconciled_status.as_str() {
                        SUCCEEDED => Outcome::Succeeded,
                        UNHEALTHY => Outcome::Unhealthy,
                        _ => Outcome::Failed,
                    },
                    subject,
                    author,
                    ..Attempt::default()
                })
            };
            object.status.history.iter().flatten().filter_map(attempt).collect()
        }
        OwnerObject::HelmRelease(object) => {
            let attempt = |it: &crate::api::helm_release::Snapshot| {
                let outcome = match it.status.as_str() {
                    "deployed" | "superseded" => Outcome::Succeeded,
                    "failed" => Outcome::Failed,
                    _ => return None,
                };
                let revision = name_by_values(&it.chart_version, &it.config_digest);
                Some(Attempt {
                    build: Some(revision.clone()),
                    revision,
                    started: it.last_deployed,
                    outcome,
                    ..Attempt::default()
                })
            };
            object.status.history.iter().flatten().filter_map(attempt).collect()
        }
    };
    attempts.dedup_by(|a, b| a.build == b.build);
    attempts
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Released holdfasts store these, so they must never be edited to suit the code.
    const FORMAT_1: [&str; 2] = [
        r#"{
        "attempts": [{
            "revision": "main@sha1:bb", "subject": "Raise the limit", "author": "Platform team", "build": "sha256:0b",
            "previous": "main@sha1:aa", "started": "2026-01-01T00:00:00Z", "ended": "2026-01-01T00:00:09Z",
            "outcome": "Unhealthy", "message": "why", "unhealthySince": "2026-01-01T00:01:00Z", "hasRunHooks": true,
            "approvedBy": "admin", "pin": "pinned", "isRolledBack": true, "counts": {"created": 1, "changed": 0, "deleted": 0},
            "objects": [["created", {"group": "", "kind": "ConfigMap", "namespace": "shop", "name": "a"}]]
        }],
        "review": {
            "change": "0011", "digest": "2233", "revision": "main@sha1:cc", "summary": "1 to prune",
            "deletions": [{"group": "", "kind": "ConfigMap", "namespace": "shop", "name": "a"}]
        },
        "approvedDeletions": [{"group": "", "kind": "ConfigMap", "namespace": "shop", "name": "b"}]
    }"#,
        r#"{
        "changes": [{"object": "ConfigMap/shop/a", "action": "prune", "reason": null, "diff": "-data: {}\n"}],
        "hooks": [], "warnings": ["a"], "errors": ["b"]
    }"#,
    ];

    fn decode(format: &str, texts: [&str; 2]) -> Result<StoredHistory, Error> {
        let [attempts, preview] = texts.map(|it| {
            BASE64_STANDARD.encode(pack(&serde_json::from_str::<Value>(it).unwrap()).unwrap())
        });
        StoredHistory::decode(
            &json!({"metadata": {"labels": {LABEL: format}}, "data": {ATTEMPTS: attempts, PREVIEW: preview}}),
        )
    }

    #[test]
    fn a_history_of_format_1_opens_whole() {
        let StoredHistory { history, preview, .. } = decode("1", FORMAT_1).unwrap();
        assert_eq!(
            [json!(history), json!(preview)],
            FORMAT_1.map(|it| serde_json::from_str::<Value>(it).unwrap())
        );
    }

    #[test]
    fn a_newer_or_damaged_history_is_refused() {
        for (format, text, cause) in
            [("2", "{}", "format 2"), ("1", r#"{"attempts": 1}"#, "damaged")]
        {
            let error = decode(format, [text, "{}"]).err().unwrap().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
