//! A request to the path of a Receiver.

use chrono::Utc;
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use super::{Answer, Webhooks};
use crate::api::alert::ObjectRef;
use crate::api::{Conditions, Object, Receiver};
use crate::cluster::Filter;
use crate::manifest::{LabelSelector, NamespacedName, is_object_name, text};
use crate::notification::receiver::{Rules, path, payload};

/// Each kind that a Receiver can name is in one of these, under `fluxcd.io`.
const GROUPS: [&str; 5] =
    ["source.toolkit", "kustomize.toolkit", "helm.toolkit", "image.toolkit", "source.extensions"];

impl Webhooks {
    /// `None` if no Receiver has that path.
    pub(super) async fn for_receiver(
        &self,
        asked: &str,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Option<Answer> {
        let mut all = self.receivers.all();
        all.retain(|it| it.status.webhook_path.as_deref() == Some(asked));
        let mut unready = None;
        for receiver in &all {
            // A status can be forged, and can be behind its Secret.
            match self.token(receiver).await {
                Some(token) if path(&token, &receiver.meta.key()) == asked => {
                    let answer = self.take(receiver, headers, body, &token).await;
                    if !answer.0.is_success() {
                        tracing::warn!(object = %receiver.id(), "a webhook got {}: {}", answer.0, answer.1);
                    }
                    return Some(answer);
                }
                Some(_) => {}
                None => {
                    unready = Some((
                        StatusCode::SERVICE_UNAVAILABLE,
                        "the Receiver's token cannot be read".into(),
                    ))
                }
            }
        }
        unready
    }

    async fn token(&self, Object { meta, spec, .. }: &Object<Receiver>) -> Option<Vec<u8>> {
        let place =
            NamespacedName::new(&meta.namespace, &spec.as_ref().ok()?.secret_ref.as_ref()?.name);
        self.secret(&place).await?.data.get("token").cloned()
    }

    async fn take(
        &self,
        receiver: &Object<Receiver>,
        headers: &HeaderMap,
        body: &[u8],
        token: &[u8],
    ) -> Answer {
        let is_ready = receiver.status.conditions.is_true(Conditions::READY)
            && receiver.pause(Utc::now()).is_none();
        let spec = receiver.spec.as_ref().ok().filter(|_| is_ready);
        let Some((spec, rules)) = spec.and_then(|spec| Some((spec, Rules::new(spec).ok()?))) else {
            return (
                StatusCode::SERVICE_UNAVAILABLE,
                "the Receiver is suspended, or not ready".into(),
            );
        };
        if let Err(why) = rules.admit(headers, body, token) {
            return (StatusCode::BAD_REQUEST, why);
        }
        let request = Some(payload(body)).filter(|it| !it.is_null()).unwrap_or(json!({}));
        let mut failures = Vec::new();
        for (index, resource) in spec.resources.iter().enumerate() {
            let chooses = |object: &Value| rules.chooses(index, &request, object);
            let asked = self.reconcile(&resource.object, &receiver.meta.namespace, &chooses).await;
            failures.extend(asked.err().map(|why| format!("spec.resources[{index}]: {why}")));
        }
        (
            if failures.is_empty() { StatusCode::OK } else { StatusCode::INTERNAL_SERVER_ERROR },
            failures.join("\n"),
        )
    }

    /// One object that fails keeps no other from being reconciled.
    async fn reconcile(
        &self,
        named: &ObjectRef,
        own_namespace: &str,
        chooses: &(dyn Fn(&Value) -> Result<bool, String> + Sync),
    ) -> Result<(), String> {
        let (ObjectRef { kind, name, match_labels, .. }, namespace) =
            (named, named.namespace(own_namespace, self.is_confined)?);
        let catalog = self.client.catalog().await.map_err(|it| it.to_string())?;
        let resource = GROUPS
            .iter()
            .find_map(|group| catalog.find(&format!("{group}.fluxcd.io"), kind, None).ok());
        let resource = resource.ok_or_else(|| format!("the cluster serves no {kind}"))?;
        let (filter, labels) = match (name.as_str(), match_labels) {
            ("*", Some(labels)) => (Filter::default(), LabelSelector::equal_to(labels)),
            ("*", None) => return Err("the name * needs matchLabels".into()),
            _ if is_object_name(name) => (Filter::named(name), LabelSelector::default()),
            _ => return Err("its name is not valid".into()),
        };
        let mut objects = self
            .client
            .list(resource, &filter.within(namespace).metadata())
            .await
            .map_err(|it| it.to_string())?;
        let mut outcome = match objects.is_empty() && name != "*" {
            true => Err(format!("{kind}/{namespace}/{name} does not exist")),
            false => Ok(()),
        };
        objects.retain(|it| labels.matches(|key| it["metadata"]["labels"][key].as_str()));
        for object in objects {
            let address = resource.at(namespace, text(&object["metadata"]["name"]));
            let shown = json!({"apiVersion": resource.api_version(), "kind": kind, "metadata": object["metadata"]});
            let asked = match chooses(&shown) {
                Ok(true) => self.request_reconcile(&address).await.map_err(|it| it.to_string()),
                passed_over => passed_over.map(drop),
            };
            outcome = outcome.and(asked.map_err(|why| format!("{}: {why}", address.id())));
        }
        outcome
    }
}
