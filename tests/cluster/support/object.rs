//! Handles to live objects.

use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use super::{Api, SHARD_LABEL, eventually, text};

/// Names an object, whether or not it exists. Every read asks the server.
#[derive(Clone)]
pub struct Object {
    pub(super) api: Api,
    pub path: String,
}

/// An object whose UID has been noted.
pub struct Pinned {
    object: Object,
    uid: String,
}

/// The condition of that type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

/// Whether the status describes the current spec, and has that condition with that status.
fn reports(object: &Value, kind: &str, status: &str) -> bool {
    let condition = condition(object, kind);
    let observed = condition.get("observedGeneration");
    condition["status"] == status
        && observed.is_none_or(|it| *it == object["metadata"]["generation"])
}

impl Object {
    #[track_caller]
    pub fn find(&self) -> Option<Value> {
        match self.api.request("GET", &self.path, None) {
            Err(refusal) if refusal.code == 404 => None,
            answer => Some(answer.unwrap()),
        }
    }

    #[track_caller]
    pub fn get(&self) -> Value {
        self.api.request("GET", &self.path, None).unwrap()
    }

    #[track_caller]
    pub fn exists(&self) -> bool {
        self.find().is_some()
    }

    /// Notes the UID of the object, which must exist.
    #[track_caller]
    pub fn pin(&self) -> Pinned {
        Pinned { object: self.clone(), uid: text(&self.get()["metadata"]["uid"]).into() }
    }

    /// A JSON merge patch, as `kubectl patch` sends it.
    #[track_caller]
    pub fn patch(&self, patch: Value) -> Value {
        self.patch_as("kubectl-patch", patch)
    }

    #[track_caller]
    pub fn patch_as(&self, manager: &str, patch: Value) -> Value {
        let path = format!("{}?fieldManager={manager}", self.path);
        self.api.request("PATCH", &path, Some(("merge-patch+json", &patch))).unwrap()
    }

    /// Merges into the status, as a kubelet or another controller would.
    #[track_caller]
    pub fn patch_status(&self, status: Value) -> Value {
        let (path, patch) = (format!("{}/status", self.path), json!({"status": status}));
        self.api.request("PATCH", &path, Some(("merge-patch+json", &patch))).unwrap()
    }

    /// Sets an annotation, or removes it when given `Value::Null`.
    #[track_caller]
    pub fn annotate(&self, key: &str, value: impl Into<Value>) {
        self.patch_as(
            "kubectl-annotate",
            json!({"metadata": {"annotations": {key: value.into()}}}),
        );
    }

    /// Asks for the deletion, and does not wait for it.
    #[track_caller]
    pub fn delete(&self) {
        self.api.request("DELETE", &self.path, None).unwrap();
    }

    #[track_caller]
    pub fn drop_finalizers(&self) {
        self.patch(json!({"metadata": {"finalizers": null}}));
    }

    /// Puts one of holdfast's own kinds in a shard that nothing serves, or with null takes it back.
    #[track_caller]
    pub fn set_shard(&self, shard: Value) {
        self.patch(json!({"metadata": {"labels": {SHARD_LABEL: shard}}}));
    }

    #[track_caller]
    pub fn wait_terminating(&self) {
        self.wait("be terminating", |it| it["metadata"]["deletionTimestamp"].is_string());
    }

    #[track_caller]
    pub fn wait_owner(&self, name: &str) {
        self.wait_field("/metadata/labels/kustomize.toolkit.fluxcd.io~1name", name);
    }

    /// Waits until the object exists and passes `test`.
    #[track_caller]
    pub fn wait(&self, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{} to {what}", self.path), || {
            let object = self.api.request("GET", &self.path, None).map_err(|it| it.message)?;
            if test(&object) { Ok(object) } else { Err(describe(object)) }
        })
    }

    #[track_caller]
    pub fn wait_exists(&self) -> Value {
        self.wait("exist", |_| true)
    }

    /// Waits until the field at a JSON pointer has a value.
    #[track_caller]
    pub fn wait_field(&self, pointer: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        self.wait(&format!("have {pointer} = {value}"), |object| {
            *object.pointer(pointer).unwrap_or(&Value::Null) == value
        })
    }

    #[track_caller]
    pub fn wait_gone(&self) {
        eventually(&format!("{} to go", self.path), || {
            self.find().map(describe).map_or(Ok(()), Err)
        });
    }

    /// Waits for a condition of the current generation, and returns its message.
    #[track_caller]
    pub fn wait_condition(&self, kind: &str, status: &str) -> String {
        let object = self.wait(&format!("be {kind}={status}"), |it| reports(it, kind, status));
        text(&condition(&object, kind)["message"]).into()
    }

    /// Waits until the message of a condition has all of `parts`, and returns it.
    #[track_caller]
    pub fn wait_message(&self, kind: &str, parts: &[&str]) -> String {
        let message = |it: &Value| text(&condition(it, kind)["message"]).to_owned();
        let has_all = |it: &Value| parts.iter().all(|part| message(it).contains(part));
        message(&self.wait(&format!("have {kind} with {parts:?}"), has_all))
    }

    #[track_caller]
    pub fn wait_without(&self, kind: &str) {
        self.wait(&format!("lose {kind}"), |it| condition(it, kind).is_null());
    }

    #[track_caller]
    pub fn wait_ready(&self) -> Value {
        self.wait("be Ready", |object| reports(object, "Ready", "True"))
    }

    /// Waits for `Ready=False` with a reason, and returns the message.
    #[track_caller]
    pub fn wait_failed(&self, reason: &str) -> String {
        let object = self.wait(&format!("fail with {reason}"), |object| {
            reports(object, "Ready", "False") && condition(object, "Ready")["reason"] == reason
        });
        text(&condition(&object, "Ready")["message"]).into()
    }

    /// Waits for `Ready=False`, whatever the reason, with a message that has all of `parts`.
    #[track_caller]
    pub fn wait_error(&self, parts: &[&str]) -> Value {
        self.wait(&format!("fail with a message that has {parts:?}"), |object| {
            let message = text(&condition(object, "Ready")["message"]);
            reports(object, "Ready", "False") && parts.iter().all(|part| message.contains(part))
        })
    }

    /// Waits until a Kustomization is Ready at a revision.
    #[track_caller]
    pub fn wait_applied(&self, revision: &str) -> Value {
        self.wait(&format!("be Ready at {revision}"), |object| {
            reports(object, "Ready", "True") && object["status"]["lastAppliedRevision"] == revision
        })
    }

    /// Asks for a reconcile as `flux reconcile` does, and returns the request's token.
    #[track_caller]
    pub fn request_reconcile(&self) -> String {
        static REQUESTS: AtomicU64 = AtomicU64::new(0);
        let token = format!("request-{}", REQUESTS.fetch_add(1, Ordering::Relaxed));
        self.annotate("reconcile.fluxcd.io/requestedAt", token.as_str());
        token
    }

    /// Waits for one whole reconcile that begins now: the way to show that nothing happens.
    #[track_caller]
    pub fn reconcile(&self) -> Value {
        self.wait_field("/status/lastHandledReconcileAt", self.request_reconcile())
    }

    /// The ids in a Kustomization's inventory, sorted.
    #[track_caller]
    pub fn inventory(&self) -> Vec<String> {
        let object = self.get();
        let entries = object["status"]["inventory"]["entries"].as_array().into_iter().flatten();
        let mut ids: Vec<String> = entries.map(|entry| text(&entry["id"]).into()).collect();
        ids.sort();
        ids
    }

    /// An entry leaves a moment after its object has gone.
    #[track_caller]
    pub fn wait_inventory(&self, ids: Vec<String>) {
        eventually(&format!("the inventory {ids:?}"), || match self.inventory() {
            found if found == ids => Ok(()),
            found => Err(format!("{found:?}")),
        })
    }

    /// The name of the Kustomization that the object's labels give as its owner, or "".
    #[track_caller]
    pub fn owner(&self) -> String {
        text(&self.get()["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"]).into()
    }

    /// The Events about this namespaced object.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        let meta = self.get()["metadata"].take();
        let mut events = self.api.list("Event", text(&meta["namespace"]));
        events.retain(|event| event["involvedObject"]["uid"] == meta["uid"]);
        events
    }

    /// Waits for a `Normal` or `Warning` Event whose message has all of `parts`.
    #[track_caller]
    pub fn wait_event(&self, kind: &str, parts: &[&str]) -> Value {
        eventually(&format!("a {kind} Event with {parts:?} about {}", self.path), || {
            let events = self.events();
            let found = events.iter().find(|event| {
                event["type"] == kind && parts.iter().all(|it| text(&event["message"]).contains(it))
            });
            let line = |event: &Value| format!("{} {}\n", event["type"], event["message"]);
            found.cloned().ok_or_else(|| events.iter().map(line).collect())
        })
    }
}

impl Pinned {
    /// The object is the same one, and is not being deleted. Returns it.
    #[track_caller]
    pub fn assert_survives(&self) -> Value {
        let Some(object) = self.find() else { panic!("{} was deleted", self.path) };
        assert_eq!(object["metadata"]["uid"], self.uid, "{} was recreated", self.path);
        assert!(object["metadata"]["deletionTimestamp"].is_null(), "{} is terminating", self.path);
        object
    }

    /// Another object has its name now. Returns that one.
    #[track_caller]
    pub fn assert_recreated(&self) -> Value {
        let object = self.get();
        assert_ne!(object["metadata"]["uid"], self.uid, "{} was not recreated", self.path);
        object
    }

    /// The object is gone, or only finalizers hold it.
    #[track_caller]
    pub fn assert_deleted(&self) {
        let stays = self.find().is_some_and(|it| it["metadata"]["deletionTimestamp"].is_null());
        assert!(!stays, "{} was not deleted", self.path);
    }
}

impl Deref for Pinned {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.object
    }
}

fn describe(mut object: Value) -> String {
    object["metadata"]["managedFields"].take();
    object.to_string()
}
