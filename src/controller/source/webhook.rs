//! A signed push from GitHub, GitLab or Gitea brings a poll forward, and can do nothing else.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use aws_lc_rs::{constant_time, hmac};
use axum::Router;
use axum::extract::Request;
use axum::routing::post;
use http::{HeaderMap, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::Deserialize;

use super::Sources;
use crate::api::SourceKind;
use crate::api::source::Spec;
use crate::controller::runtime::Priority;
use crate::manifest::{NamespacedName, ObjectId};
use crate::net::server::{self, Serving};
use crate::net::{Access, Remote};
use crate::source::{Secret, SourceRef};

/// On a GitRepository: the Secret whose `token` signs its pushes.
const SECRET_ANNOTATION: &str = "holdfast.dev/webhook-secret";
const LARGEST_BODY: usize = 2 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Push {
    repository: Names,
    /// GitLab's word for a repository.
    project: Names,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Names {
    full_name: Option<String>,
    path_with_namespace: Option<String>,
    clone_url: Option<String>,
    ssh_url: Option<String>,
    git_http_url: Option<String>,
    git_ssh_url: Option<String>,
}

impl Sources {
    pub(super) async fn take_webhooks(self: &Arc<Self>) -> anyhow::Result<Option<Serving>> {
        let Some(listen) = self.context.options.webhook_listen else { return Ok(None) };
        let sources = self.clone();
        // A forge may be given any path.
        let router = Router::new().fallback_service(post(move |request| sources.receive(request)));
        let (address, task) = server::serve(listen, router)
            .await
            .with_context(|| format!("--webhook-listen {listen}"))?;
        tracing::info!(%address, "taking webhooks");
        Ok(Some(task))
    }

    async fn receive(self: Arc<Self>, request: Request) -> StatusCode {
        let (head, body) = request.into_parts();
        let body =
            match tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, LARGEST_BODY).collect())
                .await
            {
                Ok(Ok(body)) => body.to_bytes(),
                Ok(Err(error)) if error.is::<LengthLimitError>() => {
                    return StatusCode::PAYLOAD_TOO_LARGE;
                }
                _ => return StatusCode::BAD_REQUEST,
            };
        let Some(pushed) = pushed_paths(&body) else { return StatusCode::BAD_REQUEST };
        // An unknown repository gets the answer of a wrong signature, so that it tells nothing.
        let mut status = StatusCode::UNAUTHORIZED;
        for (secret, repositories) in self.subscribers(&pushed) {
            if self
                .token(&secret)
                .await
                .is_some_and(|token| is_signed(&head.headers, &body, &token))
            {
                repositories.iter().for_each(|key| self.queue.wake(key, Priority::Urgent));
                status = StatusCode::ACCEPTED;
            }
        }
        status
    }

    /// The GitRepositories at one of these paths, by the Secret that must have signed.
    fn subscribers(&self, pushed: &[String]) -> HashMap<NamespacedName, Vec<SourceRef>> {
        let mut subscribers = HashMap::<_, Vec<_>>::new();
        for repository in self.stores.of(SourceKind::GitRepository).all() {
            if let (Some(secret), Ok(Spec::Git(spec))) =
                (repository.meta.annotation(SECRET_ANNOTATION), &repository.spec)
                && path_of(&spec.url).is_some_and(|path| pushed.contains(&path))
            {
                let secret = NamespacedName::new(&repository.meta.namespace, secret);
                subscribers.entry(secret).or_default().push(SourceRef::of(&repository));
            }
        }
        subscribers
    }

    async fn token(&self, place: &NamespacedName) -> Option<String> {
        let reader = ObjectId::new("", "Webhook", "", "");
        let data =
            self.context.secrets.read(place, &reader, Box::new(|| ()), None).await.ok()??;
        Secret { name: place.name.to_string(), data }.text("token")
    }
}

/// The host is left out: the signature proves the sender, whom a cluster may know by another name.
fn path_of(url: &str) -> Option<String> {
    Remote::new(url, Access::default()).ok().map(|remote| remote.path())
}

/// GitHub sends its JSON as the field of a form, unless it is told otherwise.
fn pushed_paths(body: &[u8]) -> Option<Vec<String>> {
    let push: Push = serde_json::from_slice(body).ok().or_else(|| {
        let (_, payload) = url::form_urlencoded::parse(body).find(|(key, _)| key == "payload")?;
        serde_json::from_str(&payload).ok()
    })?;
    let paths = [push.repository, push.project].into_iter().flat_map(|names| {
        let urls = [names.clone_url, names.ssh_url, names.git_http_url, names.git_ssh_url];
        let plain = names.full_name.or(names.path_with_namespace).map(|name| name.to_lowercase());
        urls.into_iter().flatten().filter_map(|url| path_of(&url)).chain(plain)
    });
    Some(paths.collect())
}

fn is_signed(headers: &HeaderMap, body: &[u8], token: &str) -> bool {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let github = header("x-hub-signature-256").and_then(|value| value.strip_prefix("sha256="));
    match github.or(header("x-gitea-signature")) {
        Some(signature) => hex::decode(signature).is_ok_and(|signature| {
            hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, token.as_bytes()), body, &signature)
                .is_ok()
        }),
        // GitLab signs nothing: it sends the token itself.
        None => header("x-gitlab-token").is_some_and(|sent| {
            constant_time::verify_slices_are_equal(sent.as_bytes(), token.as_bytes()).is_ok()
        }),
    }
}
