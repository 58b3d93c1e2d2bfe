//! A signed push from GitHub, GitLab or Gitea, for the GitRepositories that subscribe by annotation.

use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::Value;

use super::Webhooks;
use crate::api::SourceKind;
use crate::cluster::Resource;
use crate::manifest::{NamespacedName, text};
use crate::net::{Access, Remote};
use crate::notification::receiver::{is_signature, is_token, payload};

/// On a GitRepository: the Secret whose `token` signs its pushes.
const SECRET_ANNOTATION: &str = "holdfast.dev/webhook-secret";

pub struct Subscriber {
    key: NamespacedName,
    secret: NamespacedName,
    path: String,
}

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

impl Subscriber {
    pub fn of(repository: &Value) -> Option<Self> {
        let (meta, url) = (&repository["metadata"], text(&repository["spec"]["url"]));
        let here = |name: &str| NamespacedName::new(text(&meta["namespace"]), name);
        let secret = here(meta["annotations"][SECRET_ANNOTATION].as_str()?);
        Some(Self { key: here(text(&meta["name"])), secret, path: path_of(url)? })
    }
}

impl Webhooks {
    pub(super) async fn for_subscribers(&self, headers: &HeaderMap, body: &[u8]) -> StatusCode {
        let Some(pushed) = pushed_paths(body) else { return StatusCode::BAD_REQUEST };
        // An unknown repository gets the answer of a wrong signature, so that it tells nothing.
        let mut status = StatusCode::UNAUTHORIZED;
        for subscriber in self.subscribers.all().iter().filter(|it| pushed.contains(&it.path)) {
            let token = self.secret(&subscriber.secret).await.and_then(|it| it.text("token"));
            if token.is_some_and(|token| is_signed(headers, body, token.as_bytes())) {
                let address = Resource::from(SourceKind::GitRepository).named(&subscriber.key);
                status = match self.request_reconcile(&address).await {
                    Ok(()) if !status.is_server_error() => StatusCode::ACCEPTED,
                    _ => StatusCode::SERVICE_UNAVAILABLE,
                };
            }
        }
        status
    }
}

/// The host is left out: the signature proves the sender, whom a cluster may know by another name.
fn path_of(url: &str) -> Option<String> {
    Remote::new(url, Access::default()).ok().map(|remote| remote.path())
}

fn pushed_paths(body: &[u8]) -> Option<Vec<String>> {
    let push = Push::deserialize(payload(body)).ok()?;
    let paths = [push.repository, push.project].into_iter().flat_map(|names| {
        let urls = [names.clone_url, names.ssh_url, names.git_http_url, names.git_ssh_url];
        let plain = names.full_name.or(names.path_with_namespace).map(|name| name.to_lowercase());
        urls.into_iter().flatten().filter_map(|url| path_of(&url)).chain(plain)
    });
    Some(paths.collect())
}

fn is_signed(headers: &HeaderMap, body: &[u8], token: &[u8]) -> bool {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    match header("x-hub-signature-256").or(header("x-gitea-signature")) {
        Some(signature) => is_signature(signature, body, token),
        // GitLab signs nothing: it sends the token itself.
        None => header("x-gitlab-token").is_some_and(|sent| is_token(sent, token)),
    }
}
