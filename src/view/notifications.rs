//! The rows of Alerts, Providers and Receivers. The first two have no status, so they are checked here.

use std::sync::Arc;

use futures::FutureExt;
use serde_json::Value;

use super::View;
use super::readiness::Readiness;
use crate::api::{Alert, Kind, Object, Provider, Receiver};
use crate::cluster::secret::secret_data;
use crate::cluster::{Client, Error, Filter, Resource};
use crate::manifest::NamespacedName;
use crate::notification::{INVALID, Matcher, Settings, Target};
use crate::sync::concurrently;

pub struct Notification {
    pub resource: Resource,
    pub readiness: Readiness,
}

pub fn kinds() -> [Resource; 3] {
    [Resource::of::<Alert>(), Resource::of::<Provider>(), Resource::of::<Receiver>()]
}

impl View<'_> {
    /// A viewer who may not list them is not warned, since most need not.
    pub async fn notifications(&self, namespace: &str) -> Vec<Notification> {
        let filter = &Filter::default().within(namespace);
        let list = async |resource: Resource| {
            let all = self.client.list(&resource, filter).await.unwrap_or_default();
            Vec::from_iter(all.into_iter().map(|object| (resource.clone(), object)))
        };
        let all = futures::future::join_all(kinds().map(list)).await.concat();
        let mut rows = concurrently(Vec::from_iter(
            all.iter().map(|(resource, it)| self.notification(resource, it)),
        ))
        .await;
        rows.sort_by_key(|it| (it.resource.kind.clone(), it.readiness.key()));
        rows
    }

    /// What the viewer may not read is taken to be in order.
    pub async fn notification(&self, resource: &Resource, object: &Value) -> Notification {
        let mut readiness = Readiness::of(object);
        let fault = match &*resource.kind {
            Alert::KIND => self.fault_of_alert(object).await,
            Provider::KIND => target(self.client, object).await.ok().and_then(Result::err),
            _ => {
                // Its message has the secret path.
                readiness.message =
                    if readiness.ready { "ready".into() } else { readiness.message };
                return Notification { resource: resource.clone(), readiness };
            }
        };
        readiness.judge(
            fault.is_none(),
            fault.as_ref().map_or("Succeeded", |_| INVALID),
            fault.unwrap_or("ready".into()),
        );
        Notification { resource: resource.clone(), readiness }
    }

    async fn fault_of_alert(&self, object: &Value) -> Option<String> {
        let matcher = match Matcher::new(&Arc::new(Object::decode(object).ok()?), false) {
            Ok(matcher) => matcher,
            Err(why) => return Some(why),
        };
        let provider =
            self.client.get_metadata(&Resource::of::<Provider>().named(&matcher.provider)).await;
        matcher.fault(!matches!(provider, Ok(None)))
    }
}

/// A Provider with its Secrets, read with the caller's rights.
pub async fn target(client: &Client, provider: &Value) -> Result<Result<Target, String>, Error> {
    let settings = match Settings::new(&Arc::new(Object::decode(provider)?)) {
        Ok(settings) => Arc::new(settings),
        Err(why) => return Ok(Err(why)),
    };
    let read = |place: NamespacedName| {
        async move {
            Ok(client
                .get(&Resource::SECRET.named(&place))
                .await?
                .map(|it| Arc::new(secret_data(&it))))
        }
        .boxed()
    };
    Target::read(&settings, &read).await
}
