//! `--webhook-listen`. A webhook only annotates objects, so any replica may answer it.

mod push;
mod receiver;

use std::io::ErrorKind::AddrInUse;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use axum::Router;
use axum::extract::Request;
use axum::routing::post;
use chrono::Utc;
use http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde_json::json;

use super::{Options, References};
use crate::api::{REQUESTED_AT, Receiver, SourceKind};
use crate::cluster::store::Store;
use crate::cluster::{Address, Cache, Client, Error, Filter};
use crate::manifest::{NamespacedName, ObjectId};
use crate::net::server;
use crate::notification::receiver::PATH_PREFIX;
use crate::source::Secret;

const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// Another holdfast on this machine may have the port.
const BIND_AGAIN: Duration = Duration::from_millis(500);

/// With a line for whoever reads the sender's log of deliveries.
type Answer = (StatusCode, String);

struct Webhooks {
    client: Client,
    is_confined: bool,
    receivers: Store<Receiver>,
    subscribers: Cache<push::Subscriber>,
    secrets: References,
}

/// Runs until it fails or is dropped.
pub async fn serve(client: &Client, options: &Options) -> anyhow::Result<()> {
    let Some(listen) = options.webhook_listen else { return std::future::pending().await };
    let client = client.unfenced();
    let webhooks = Arc::new(Webhooks {
        is_confined: options.no_cross_namespace_refs,
        receivers: Store::start(&client, Filter::default()),
        subscribers: Cache::start(
            &client,
            &SourceKind::GitRepository.into(),
            Filter::default(),
            push::Subscriber::of,
        ),
        secrets: References::secrets(&client),
        client,
    });
    // A forge may be given any path.
    let router = Router::new().fallback_service(post(move |request| webhooks.answer(request)));
    let (address, _serving) =
        bind(listen, router).await.with_context(|| format!("--webhook-listen {listen}"))?;
    tracing::info!(%address, "taking webhooks");
    std::future::pending().await
}

async fn bind(
    listen: SocketAddr,
    router: Router,
) -> std::io::Result<(SocketAddr, server::Serving)> {
    let mut has_told = false;
    loop {
        match server::serve(listen, router.clone()).await {
            Err(error) if error.kind() == AddrInUse && !has_told => {
                tracing::warn!("--webhook-listen {listen} is in use: waiting for it");
            }
            Err(error) if error.kind() == AddrInUse => {}
            bound => return bound,
        }
        has_told = true;
        tokio::time::sleep(BIND_AGAIN).await;
    }
}

impl Webhooks {
    async fn answer(self: Arc<Self>, request: Request) -> Answer {
        let ((head, body), _) =
            (request.into_parts(), tokio::time::timeout(BODY_TIMEOUT, self.listed()).await);
        let path = head.uri.path();
        let is_of_receiver = path
            .strip_prefix(PATH_PREFIX)
            .is_some_and(|rest| rest.len() == 64 && hex::decode(rest).is_ok());
        let most_mib = if is_of_receiver { 3 } else { 2 };
        let body =
            match tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, most_mib << 20).collect())
                .await
            {
                Ok(Ok(body)) => body.to_bytes(),
                Ok(Err(error)) if error.is::<LengthLimitError>() => {
                    return (
                        StatusCode::PAYLOAD_TOO_LARGE,
                        format!("the body is larger than {most_mib} MiB"),
                    );
                }
                _ => return (StatusCode::BAD_REQUEST, "the body did not arrive whole".into()),
            };
        if is_of_receiver && let Some(answer) = self.for_receiver(path, &head.headers, &body).await
        {
            return answer;
        }
        match self.for_subscribers(&head.headers, &body).await {
            status if !status.is_success() && path.starts_with(PATH_PREFIX) => {
                (StatusCode::NOT_FOUND, "no Receiver has this path".into())
            }
            status => (status, String::new()),
        }
    }

    async fn listed(&self) {
        let _ = tokio::join!(self.receivers.health(), self.subscribers.health());
    }

    async fn secret(&self, place: &NamespacedName) -> Option<Secret> {
        let reader = ObjectId::new("", "Webhook", "", "");
        let data = self.secrets.read(place, &reader, Box::new(|| ()), None).await.ok()??;
        Some(Secret { name: place.name.to_string(), data })
    }

    async fn request_reconcile(&self, address: &Address) -> Result<(), Error> {
        let patch = json!({"metadata": {"annotations": {REQUESTED_AT: Utc::now().to_rfc3339()}}});
        self.client.patch(address, &patch).await.map(drop)
    }
}
